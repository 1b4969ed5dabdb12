import { api, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { confirm, notice } from "../lib/parts.js";
import { forgetAll } from "../lib/remembered.js";

const SECRET = { type: "password", autocomplete: "current-password" };
const FORMS = {
  key: {
    hint: "Use the server's CORTEX_API_KEY, or a key that its operator made for you.",
    fields: { key: ["API key", SECRET] },
  },
  token: {
    hint: "Use the access token that you were given.",
    fields: { token: ["Access token", SECRET] },
  },
  password: {
    hint: "Use the name and password that you were given.",
    fields: {
      username: ["Username", { autocomplete: "username", autocapitalize: "none" }],
      password: ["Password", SECRET],
    },
  },
};

/** Resolves to whether the person has signed out. */
export async function signOut(me) {
  const isThisBrowser = me.sign_in === "token" && me.user_id?.startsWith("browser-");
  const consequence =
    "An access token does not say who you are, so you will not find your chats and files " +
    "when you sign in again. Export any chat that you want to keep.";
  if (isThisBrowser && !(await confirm("Sign out?", consequence, "Sign out"))) return false;
  await api("/api/logout", { method: "POST" });
  forgetAll("draft.");
  return true;
}

export function signIn(me, done) {
  const closed = "This server lets no one in yet. Set CORTEX_API_KEY, restart it and reload.";
  const { hint, fields } = FORMS[me.sign_in] ?? { hint: closed };
  const refusal = h("div");
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await api("/api/login", { body: Object.fromEntries(new FormData(form)) });
      if ((await api("/api/config")).signed_in) return done();
      fill(
        refusal,
        notice("bad", "The browser did not keep the cookie. Allow cookies for this site."),
      );
    } catch (error) {
      fill(refusal, notice("bad", error.message));
    }
  };
  const inputs = Object.entries(fields ?? {}).map(([name, [label, attributes]]) =>
    h("label.field", label, h("input", { name, required: true, ...attributes })),
  );
  const form = h(
    "form",
    { onsubmit },
    h("img", { src: url("/console/logo.svg"), alt: "", width: 44, height: 44 }),
    h("div", h("h1", `Sign in to ${me.title}`), h("p.muted", hint)),
    inputs,
    refusal,
    fields && h("button.button.primary", "Sign in"),
  );
  return h("main.sign-in", form);
}
