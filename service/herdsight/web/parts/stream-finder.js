// Finds a camera's or recorder's streams from its address and login.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { image } from "./pictures.js";

/** @typedef {{name: string, url: string, width: number, height: number, picture: string}} Found */

/**
 * @param {HTMLElement} holder Where the streams are shown.
 * @param {{url: string | null, username: string | null, password: string | null}} device
 * @param {?number} stream A saved camera, whose stored password is used on its own host.
 * @param {(url: string) => void} choose
 */
export async function findStreams(holder, device, stream, choose) {
  if (!device.url) throw new Error("Type the camera's address first.");
  fill(holder, h("p.quiet", "Looking for streams. On a recorder this can take two minutes."));
  /** @type {{streams: Found[], cause: string | null}} */
  const { streams, cause } = await post("streams/find", device, { stream }).finally(() =>
    fill(holder),
  );
  const tiles = streams.map(({ name, url, width, height, picture }, chosen) => {
    const onclick = () => {
      for (const [number, tile] of tiles.entries()) tile.ariaPressed = String(number === chosen);
      choose(url);
    };
    const caption = h("div", name, h("small", `${width} × ${height}`));
    return h("button.tile", { type: "button", onclick }, image(picture), caption);
  });
  const advice = "Tap a stream, then save. A sub-stream is lighter work, if the coats show in it.";
  fill(
    holder,
    cause && h("p.notice.bad", `${tiles.length ? "There may be more" : "None found"}: ${cause}.`),
    tiles.length > 0 && [h("p.notice.good", advice), h(".tiles", tiles)],
  );
  if (tiles.length === 1) tiles[0].click();
  holder.scrollIntoView({ block: "nearest" });
}
