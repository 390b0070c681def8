// @ts-nocheck
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { clock, count, cowName, duration, farm, folded, inOrder, placeName, today as farmsToday } from "../format.js";
import { attention } from "../parts/attention.js";
import { renderCameraBudgets } from "../parts/behavior.js";
import { attempt, button, card, dialog, field, figures, heading, table } from "../parts/controls.js";
import { timePlot } from "../parts/plot.js";

const ROWS_SHOWN = 100, REFRESH_MILLISECONDS = 10_000;
const TONES = { missing: "bad", unobserved: "warn", "not seen": "quiet", "never seen": "quiet", seen: "good" };
const cowLink = (cow) => h("a", { href: `#/cow/${cow.id}` }, cowName(cow));

function cameraHours(report, place) {
  const [start, end] = [new Date(report.start), new Date(report.end)];
  const share = (from, to) => `${(100 * (to - from)) / (end - start)}%`;
  const span = (kind, from, to) => h(`i.${kind}`, { style: { left: share(start, new Date(from)), width: share(new Date(from), new Date(to)) } });
  const gaps = place.unobserved.map(([from, to]) => `${clock(from)} to ${clock(to)}`);
  const hour = (time) => Number(new Date(time).toLocaleString("en", { hour: "numeric", hourCycle: "h23", timeZone: farm.timezone }));
  const hours = Array.from({ length: Math.round((end - start) / 36e5) }, (_, n) => +start + n * 36e5).filter((time) => hour(time) % 3 === 0);
  return h("div", place.stream,
    h(".hours", place.unobserved.map((gap) => span("down", ...gap)), Date.now() < end && span("", Math.max(Date.now(), start), end)),
    h(".ticks", hours.map((time) => h("span", { style: { left: share(start, time) } }, `${hour(time)}:00`))),
    h("small", gaps.length ? `Not watching: ${gaps.slice(-4).join(", ")}${gaps.length > 4 ? `, and ${count(gaps.length - 4, "earlier gap")}` : ""}` : "Watching throughout"));
}

const legend = (isToday) => h("small.row.legend",
  [["watching", "Watching"], ["down", "Not watching"], isToday && ["", "Still to come"]].filter(Boolean).map(([kind, text]) => h("span", h(".hours", h(`i.${kind}`)), text)));

function cowTable(report, text) {
  if (!report.cows.length) return h("p.quiet", "No cows yet. Once cows have names, their day shows here.");
  const plot = async (cow) => dialog(cowName(cow), await timePlot(cow.id, report.date));
  const where = (cow) => [
    (cow.status === "missing" || !cow.times.length) && h(`span.${TONES[cow.status]}`, cow.status === "unobserved" ? "not known: her camera was down" : cow.status),
    [...cow.times].sort((a, b) => a.place - b.place).map((at) => h("div", h("b", duration(at.seconds)), ` ${placeName(report.places[at.place])}`)),
  ];
  const row = (cow) => [cowLink(cow.animal), h(".row", h(".grow", where(cow)), cow.last_seen && button("Her days", () => plot(cow.animal)))];
  const cows = report.cows.filter((cow) => folded(text).split(" ").every((word) => folded(cowName(cow.animal)).includes(word)));
  const rank = (cow) => (cow.status === "missing" ? 0 : cow.times.length ? 1 : 2);
  cows.sort((a, b) => rank(a) - rank(b) || inOrder(a.animal.tag, b.animal.tag));
  return [table(["Cow", "Time seen"], cows.slice(0, ROWS_SHOWN).map(row)),
    cows.length > ROWS_SHOWN && h("small", `and ${cows.length - ROWS_SHOWN} more: find one above, or download the report.`)];
}

function totals(report) {
  const having = (status) => report.cows.filter((cow) => cow.status === status).length;
  return figures([
    [report.cows.filter((cow) => cow.times.length).length, `of ${count(report.cows.length, "cow")} seen`],
    [having("missing"), "missing", having("missing") ? "bad" : ""],
    having("unobserved") > 0 && [having("unobserved"), "not known, as a camera was down", "warn"],
    [report.unknown_visits, report.unknown_visits === 1 ? "visit by an unknown cow" : "visits by unknown cows"],
  ].filter(Boolean));
}

export async function today(scope) {
  const [top, cameras, cows] = [h(".stack"), h(".stack"), h(".stack")];
  const downloads = Object.entries({ xlsx: "Download report", csv: "CSV" }).map(([format, text]) => [format, h("a.button", { download: "" }, text)]);
  let chosen = null, report, asked = 0;
  const find = field("Find a cow", "find", { type: "search", oninput: () => showCows() });
  const showCows = () => fill(cows, cowTable(report, find.querySelector("input").value));
  async function show() {
    const turn = ++asked, date = chosen ?? farmsToday();
    const latest = await get("reports/daily", { date }), [notices, budgets] = await Promise.all([attention(latest, !chosen, show), renderCameraBudgets(latest)]);
    if (turn !== asked) return;
    report = latest;
    day.max = farmsToday();
    if (document.activeElement !== day) day.value = date;
    for (const [format, link] of downloads) link.href = `reports/daily?format=${format}&date=${date}`;
    fill(top, notices, totals(report), budgets);
    const bars = report.places.filter((place) => !place.zone).map((place) => cameraHours(report, place));
    fill(cameras, bars.length ? [bars, legend(!chosen)] : h("p.quiet", "None yet."));
    showCows();
  }
  const onchange = () => day.value && day.validity.valid && ((chosen = day.value === farmsToday() ? null : day.value), attempt(show));
  const day = h("input", { type: "date", ariaLabel: "Day", min: "2000-01-01", onchange });
  await show();
  let first = true;
  scope.every(REFRESH_MILLISECONDS, async () => (first ? (first = false) : chosen || show()));
  return [heading("Today", day), top, h(".grid", card("Cameras", cameras), card("Who was where", find, cows)), h(".row", downloads.map(([, link]) => link))];
}
