// @ts-nocheck
// Pictures of cows, with boxes over them.

import { fill, h, svg } from "../dom.js";

export const PHOTOS = "image/*,.heic,.heif";
export const cropUrl = (cowId, photoId) => `gallery/${cowId}/photos/${photoId}/crop`;
export const image = (src, alt = "") => h("img", { loading: "lazy", src, alt, onerror: ({ target }) => alt || (target.style.visibility = "hidden") });

export function box({ width, height }, [x1, y1, x2, y2], text, named, onclick) {
  const [left, top] = [`${(100 * x1) / width}%`, `${(100 * y1) / height}%`];
  const style = { left, top, width: `${(100 * (x2 - x1)) / width}%`, height: `${(100 * (y2 - y1)) / height}%` };
  const properties = onclick ? { style, onclick, type: "button" } : { style };
  return h(`${onclick ? "button" : ""}.box.${named ? "named" : ""}`, properties, h("span", text));
}

export const namedBoxes = (view) =>
  view.detections.map((seen) => box(view, seen.box, seen.animal ? [seen.animal.tag, seen.animal.name && h("i", ` ${seen.animal.name}`)] : h("i", "unknown"), seen.animal));

/** Keeps the one img element, so that a live picture does not flicker. */
export function showView(holder, view, otherwise, ...overlays) {
  if (!view) return fill(holder, h("p", otherwise));
  const picture = holder.querySelector("img") ?? h("img", { alt: "What the camera sees" });
  picture.src = view.picture;
  return fill(holder, picture, overlays);
}

export function cutOut(view, [x1, y1, x2, y2]) {
  const whole = svg("image", { href: view.picture, width: view.width, height: view.height });
  const [width, height] = [x2 - x1, y2 - y1];
  const inner = svg("svg", { width, height, viewBox: [x1, y1, width, height] }, whole);
  return svg("svg", { viewBox: [0, 0, width, height] }, inner);
}
