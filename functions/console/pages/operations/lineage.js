/** The id of the key that this one goes back to by replacement. Budgets and runs are kept by it. */
export function firstKey(id, keys) {
  const earlier = keys.find((key) => key.id === id)?.replaces;
  return earlier ? firstKey(earlier, keys) : id;
}
