// Protects a user's edits: only edited fields are sent, and unsaved ones block navigation.

/** @typedef {Record<string, unknown>} Fields */

/** @type {(values: Fields, initialValues: Fields) => Fields} */
export const selectEdited = (values, initialValues) =>
  Object.fromEntries(
    Object.entries(values).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(initialValues[name]),
    ),
  );

/**
 * Throws if another item has `name`, ignoring case.
 * @param {string} noun
 * @param {string} name
 * @param {{ id: number, name: string }[]} items
 * @param {?number=} ownId
 */
export function requireUniqueName(noun, name, items, ownId) {
  const key = name.trim().toLowerCase();
  if (items.some((item) => item.id !== ownId && item.name.toLowerCase() === key)) {
    throw new Error(`Another ${noun} is called ${name.trim()}. Choose another name.`);
  }
}

/**
 * Keeps `dialog` open against Back, Escape and reloading while `hasEdits()` is true.
 * @param {HTMLDialogElement} dialog
 * @param {() => boolean} hasEdits
 * @param {() => void} onBlocked
 */
export function guardUnsavedEdits(dialog, hasEdits, onBlocked) {
  const controller = new AbortController();
  const block = (/** @type {Event} */ event) => {
    if (!dialog.open || !hasEdits()) return;
    event.preventDefault();
    onBlocked();
  };
  dialog.addEventListener("cancel", block);
  dialog.addEventListener("close", () => controller.abort());
  for (const type of ["beforeunload", "beforenavigate"]) {
    addEventListener(type, block, { signal: controller.signal });
  }
}
