// Unsaved edits. They last as long as the browser's tab, through reloads and an expired session, and end with Log out.

/** @typedef {Partial<Entry> & { content: string }} Fields An entry that is new has no version. */
/** @typedef {{ base: Fields, edit: Fields }} Draft What the editor was opened with, and what it holds now. */

/** @param {Kind} kind @param {string} name Empty for a new one. */
export function draftOf(kind, name) {
  const key = `draft/${kind}/${name}`;
  return {
    /** @returns {Draft | null} */
    read: () => JSON.parse(sessionStorage.getItem(key) ?? "null"),
    /** @param {Draft} draft */
    keep: (draft) => sessionStorage.setItem(key, JSON.stringify(draft)),
    drop: () => sessionStorage.removeItem(key),
  };
}
