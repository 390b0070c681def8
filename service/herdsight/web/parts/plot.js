// @ts-nocheck
// A cow's time at one place, day by day, against her own usual.

import { list } from "../api.js";
import { fill, h, svg } from "../dom.js";
import { duration, placeName } from "../format.js";
import { choice } from "./controls.js";

const WIDTH = 340, LEFT = 44, TOP = 10, BASE = 120;
const keyOf = (place) => `${place.stream_id}/${place.zone_id}`;

function entry(day, key) {
  const number = day.places.findIndex((place) => keyOf(place) === key);
  const length = (Math.min(new Date(day.end), Date.now()) - new Date(day.start)) / 1000;
  const seconds = day.times.find((at) => at.place === number)?.seconds ?? 0;
  const watched = (day.places[number]?.observed_seconds ?? 0) / length;
  return { date: day.date, seconds, whole: watched >= 0.9, down: !watched && !seconds };
}

function chart(entries) {
  const past = entries.slice(0, -1).filter((one) => one.whole).map((one) => one.seconds).sort((a, b) => a - b);
  const usual = past.length ? (past[(past.length - 1) >> 1] + past[past.length >> 1]) / 2 : null;
  const most = Math.max(60, ...entries.map((one) => one.seconds));
  const y = (seconds) => BASE - ((BASE - TOP) * seconds) / most;
  const step = (WIDTH - LEFT) / entries.length;
  const level = (seconds, kind) => svg("line", { x1: LEFT, x2: WIDTH, y1: y(seconds), y2: y(seconds), class: kind });
  const bars = entries.map((one, place) => {
    const [x, top] = [LEFT + place * step, y(one.seconds)];
    const shape = { x: x + 2, y: top, width: step - 4, height: BASE - top, rx: 2, class: one.whole ? "bar" : "partial" };
    return [
      !one.down && svg("rect", shape, svg("title", {}, `${one.date}: ${duration(one.seconds)}`)),
      !one.down && svg("line", { x1: x + 2, x2: x + step - 2, y1: BASE, y2: BASE, class: "watched" }),
      svg("text", { x: x + step / 2, y: BASE + 13, "text-anchor": "middle", class: one.down ? "down" : "" }, String(Number(one.date.slice(8)))),
    ];
  });
  const scale = [0, most / 2, most].map((seconds) => [
    level(seconds, ""),
    svg("text", { x: LEFT - 4, y: y(seconds) + 3, "text-anchor": "end" }, most > 10800 ? `${(seconds / 3600).toFixed(1)} h` : `${+(seconds / 60).toPrecision(2)} min`),
  ]);
  const last = entries.at(-1);
  const sentence = `${last.down ? "Unobserved" : last.seconds ? duration(last.seconds) : "Not seen"} on ${last.date}. ` +
    (usual == null ? "No earlier day was watched in full." : usual ? `Her usual day (the dashed line) is ${duration(usual)}.` : "On most days she is not seen here.");
  return [
    svg("svg", { class: "plot", viewBox: [0, 0, WIDTH, BASE + 18], role: "img", "aria-label": sentence }, scale, bars, usual != null && level(usual, "usual")),
    h("p", sentence),
    h("small", "Amber: the camera was down for part of the day. A gap, with a pale date: it was not watching."),
  ];
}

export async function timePlot(cowId, date) {
  const days = await list(`gallery/${cowId}/days`, { date });
  const visited = new Map(days.flatMap((day) => day.times.map((at) => [keyOf(day.places[at.place]), day.places[at.place]])));
  if (!visited.size) return h("p.quiet", "No camera has seen her in these two weeks.");
  const places = [...visited].sort(([, a], [, b]) => !a.zone - !b.zone);
  const holder = h(".stack");
  const draw = (key) => fill(holder, chart(days.map((day) => entry(day, key))));
  const picker = choice("Time in", "place", places.map(([key, place]) => [key, placeName(place)]));
  picker.onchange = (event) => draw(event.target.value);
  return h(".stack", picker, draw(places[0][0]));
}
