// Where a cow is now, or was last.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { moment, placeName } from "../format.js";
import { card } from "./controls.js";
import { image } from "./pictures.js";

/** @type {(scope: { every: (ms: number, work: () => unknown) => unknown }, cowId: number) => Promise<HTMLElement>} */
export async function whereabouts(scope, cowId) {
  const holder = h("div");
  let shown = "";
  await scope.every(5000, async () => {
    const last = await get(`gallery/${cowId}/whereabouts`);
    holder.hidden = !last;
    const now = JSON.stringify(last && [last.sighting, last.zone, last.now]);
    if (!last || now === shown) return;
    shown = now;
    const place = placeName({ stream: last.stream.name, zone: last.zone?.name });
    const picture = last.picture && h(".tiles", h(".tile", image(last.picture.slice(1))));
    const when = last.now ? place : `${place}, ${moment(last.time)}`;
    fill(holder, card(last.now ? "She is here now" : "Last seen", h("p", when), picture));
  });
  return holder;
}
