// What has been decided, each with its undo.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { button, card, paged, toast } from "./controls.js";

/**
 * @typedef {{ id: number, summary: string, undone: boolean, created_at: string }} Decision
 * @typedef {() => unknown} Refresh
 */

const sentence = (/** @type {Decision} */ { summary }) =>
  `${summary[0].toUpperCase()}${summary.slice(1)}.`;

/** @type {(id: number, refresh: Refresh) => Promise<void>} */
export async function undo(id, refresh) {
  const decision = await post(`review/decisions/${id}/undo`);
  await refresh();
  toast(`Undone: ${decision.summary}.`);
}

/** @type {(decision: Decision, refresh: Refresh) => void} */
export const announce = (decision, refresh) =>
  toast(sentence(decision), { undo: () => undo(decision.id, refresh) });

/** @param {Refresh} refresh */
export async function recentDecisions(refresh) {
  const rows = h(".stack");
  const row = (/** @type {Decision} */ decision) =>
    h(
      ".row",
      h(
        ".grow",
        h(decision.undone ? "s" : "span", sentence(decision)),
        h("small", moment(decision.created_at)),
      ),
      decision.undone
        ? h("small", "undone")
        : button("Undo", () => undo(decision.id, refresh), "writes"),
    );
  const page = (/** @type {number=} */ cursor) => get("review/decisions", { cursor, limit: 8 });
  const more = await paged(rows, page, row);
  return rows.children.length > 0 && card("Recent decisions", rows, more);
}
