// Preferences kept in this browser, where it allows that.

export function recall(name) {
  try {
    return localStorage.getItem(`cortex.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(`cortex.${name}`, value);
  } catch {
    // The choice still holds until the page is closed.
  }
}

export function forget(name) {
  forgetWhere((key) => key === `cortex.${name}`);
}

export function forgetAll(prefix) {
  forgetWhere((key) => key.startsWith(`cortex.${prefix}`));
}

function forgetWhere(matches) {
  try {
    for (const key of Object.keys(localStorage).filter(matches)) localStorage.removeItem(key);
  } catch {
    // Then nothing was kept.
  }
}
