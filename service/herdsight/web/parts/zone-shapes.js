// Zones over a camera's picture, each with its name.

import { h, svg } from "../dom.js";

/** @typedef {{ name: string, ignore: boolean, points: number[][] }} Zone */

/** @param {Zone} zone */
function label({ name, points }) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, bottom] = [Math.min(Math.min(...xs), 0.85), Math.min(1 - Math.max(...ys), 0.9)];
  return h(
    "span.zone-name",
    { style: { left: `${100 * left}%`, bottom: `${100 * bottom}%` } },
    name,
  );
}

/** @type {(zones: Zone[], ...more: unknown[]) => unknown[]} */
export const zoneShapes = (zones, ...more) => [
  svg(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    zones.map((zone) =>
      svg("polygon", { points: zone.points.join(" "), class: zone.ignore ? "ignored" : "" }),
    ),
    more,
  ),
  zones.map(label),
];
