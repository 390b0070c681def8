// Lists imports, and takes one out after showing what that removes.

import { get, remove } from "../api.js";
import { h } from "../dom.js";
import { count, formatExactTime, moment } from "../format.js";
import { button, card, dialog, paged, toast } from "./controls.js";

/**
 * @typedef {{ id: number, kind: string, name: ?string, start: ?string, count: number, created_at: string }} Import
 * @typedef {Record<string, number>} Removal
 */

const PAGE_SIZE = 10;
/** @type {Record<string, string>} */
const COUNTED_NOUNS = { reads: "read", recording: "file", herd_list: "cow" };
const REMOVED_NOUNS = {
  reads: "read",
  sightings: "visit",
  names: "name",
  photos: "photo",
  animals: "cow",
};

/** @param {Removal} removal */
function describeRemoval(removal) {
  const removed = Object.entries(REMOVED_NOUNS)
    .filter(([key]) => removal[key])
    .map(([key, noun]) => count(removal[key], noun));
  return [
    `This removes ${new Intl.ListFormat("en").format(removed) || "nothing but the entry"}.`,
    removal.shortened && `It shortens ${count(removal.shortened, "visit")}.`,
    removal.restored_animals &&
      `It restores the details of ${count(removal.restored_animals, "cow")}.`,
    removal.kept_animals && `It keeps ${count(removal.kept_animals, "cow")} with photos or edits.`,
    "It cannot be undone, but the file can be sent again.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @type {(title: string, path: string, onRemoved: () => unknown) => Promise<void>} */
export async function confirmRemoval(title, path, onRemoved) {
  const preview = await remove(`${path}?apply=false`);
  dialog(title, h("p", describeRemoval(preview)), "Take out", async () => {
    await remove(path);
    await onRemoved();
    toast("It has been taken out.");
  });
}

/**
 * @param {{ kind?: string, stream?: number }} filter
 * @param {() => unknown} onRemoved
 */
export async function renderImports(filter, onRemoved) {
  /** @param {Import} item */
  function renderRow(item) {
    const name = item.name ?? "An import";
    const start = item.start ? ` from ${formatExactTime(item.start)}` : "";
    const details = `${count(item.count, COUNTED_NOUNS[item.kind])}${start}, taken in ${moment(item.created_at)}`;
    const confirm = () => confirmRemoval(`Take out ${name}?`, `imports/${item.id}`, onRemoved);
    return h(".row", h(".grow", name, h("small", details)), button("Take out", confirm, "writes"));
  }
  const rows = h(".stack");
  const fetchPage = (/** @type {number=} */ cursor) =>
    get("imports", { ...filter, cursor, limit: PAGE_SIZE });
  const moreButton = await paged(rows, fetchPage, renderRow);
  return rows.childElementCount ? card("Taken in earlier", rows, moreButton) : null;
}
