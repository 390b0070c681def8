// Tiles of visits, and a dialog with those of one camera in a time range.

import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, cowName, moment } from "../format.js";
import { dialog, paged } from "./controls.js";
import { image } from "./pictures.js";

/**
 * @typedef {{ id: number, tag: string, name: ?string }} Cow
 * @typedef {{ id: number, animal: ?Cow, likely: ?Cow, stream: { name: string }, start: string,
 *   ongoing: boolean }} Sighting
 */

/** @type {(sighting: Sighting, hasSnapshot?: boolean) => HTMLElement} */
export function renderVisitTile(
  { id, animal, likely, stream, start, ongoing },
  hasSnapshot = true,
) {
  const snapshotUrl = `sightings/${id}/snapshot${ongoing ? "" : "?rank=0"}`;
  return h(
    "a.tile",
    { href: animal ? `#/cow/${animal.id}` : "#/review" },
    hasSnapshot ? image(snapshotUrl) : h("small", "earlier"),
    h(
      "div",
      h(animal ? "b" : "span.warn", likely ? `probably ${cowName(likely)}` : cowName(animal)),
      h("small", `${ongoing ? "now" : clock(start)}, ${stream.name}`),
    ),
  );
}

/** @type {(stream: number, since: string, until: string) => Promise<void>} */
export async function openVisitsDialog(stream, since, until) {
  const tiles = h(".tiles");
  const moreButton = await paged(
    tiles,
    (/** @type {number=} */ cursor) =>
      get("sightings", { stream, since, until, cursor, limit: 24 }),
    (/** @type {Sighting} */ sighting) => renderVisitTile(sighting),
  );
  dialog(`Visits from ${moment(since)}`, [tiles, moreButton]);
}
