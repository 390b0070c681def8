// What a farmer should act on: changed behaviour, cameras that are down, and missing cows.

import { get, list } from "../api.js";
import { h } from "../dom.js";
import { count, cowName, farm, moment, since } from "../format.js";
import { renderAttentionItems } from "./behavior.js";
import { card, link } from "./controls.js";

/**
 * @typedef {{ id: number, tag: string, name: ?string }} Cow
 * @typedef {{ animal: Cow, status: string, last_seen: string, last_stream: string }} CowsDay
 * @typedef {{ start: string, reviewed: boolean, likely: ?Cow }} Visit
 * @typedef {{ id: number, name: string, state: string, last_error: ?string }} Stream
 */

const COWS_SHOWN = 20;
const VISITS_COUNTED = 1000;

/**
 * A camera without a URL that has never sent a frame is not down: it may only post sightings.
 * @type {(stream: Stream, lastWatched: Record<number, string>) => boolean}
 */
export const isDown = ({ id, state, last_error }, lastWatched) =>
  !["running", "disabled"].includes(state) &&
  (state !== "connecting" || Boolean(last_error)) &&
  (state !== "waiting" || id in lastWatched);

/** @param {string=} lastPicture */
export const downSince = (lastPicture) =>
  lastPicture ? `Down since ${since(lastPicture)}` : "No picture yet";

/** @type {(tone: string, text: unknown[], note: unknown, action: unknown) => HTMLElement} */
const notice = (tone, text, note, action) =>
  h(`.notice.row.${tone}`, h(".grow", text, h("small", note)), action);

async function cameraNotices() {
  const [streams, summary] = await Promise.all([list("streams"), get("summary")]);
  const down = streams.filter((/** @type {Stream} */ one) => isDown(one, summary.last_watched));
  return down.map((/** @type {Stream} */ { id, name, last_error }) => {
    const text = [h("b", `Camera ${name}: `), downSince(summary.last_watched[id])];
    return notice("bad", text, last_error, link("Check it", `#/camera/${id}`, "writes"));
  });
}

/** @type {(cow: CowsDay, unknown: Visit[]) => HTMLElement} */
function missingNotice({ animal, last_seen, last_stream }, unknown) {
  const later = unknown.filter(
    (one) => !one.reviewed && Date.parse(one.start) > Date.parse(last_seen),
  );
  const likely = later.find((one) => one.likely?.id === animal.id);
  const visits = `${unknown.length < VISITS_COUNTED ? "" : "at least "}${count(later.length, "visit")}`;
  const doubt = likely
    ? `She may only be unrecognised: a visit at ${moment(likely.start)} was probably hers.`
    : later.length
      ? `She may only be unrecognised: ${visits} since then got no name.`
      : "No unknown cow has been seen since.";
  return notice(
    later.length ? "warn" : "bad",
    [h("a", { href: `#/cow/${animal.id}` }, h("b", cowName(animal))), " is missing"],
    `Last seen ${moment(last_seen)}, ${last_stream}. ${doubt}`,
    later.length > 0 && link("Review", "#/review", "writes"),
  );
}

/** @param {{ cows: CowsDay[], end: string }} report */
async function cowNotices({ cows, end }) {
  const missing = cows.filter((cow) => cow.status === "missing");
  if (!missing.length) return [];
  const earliest = missing.map((cow) => cow.last_seen).sort()[0];
  const query = { unknown: true, since: earliest, until: end, limit: VISITS_COUNTED };
  const unknown = await list("sightings", query);
  const more = missing.length - COWS_SHOWN;
  return [
    ...missing.slice(0, COWS_SHOWN).map((cow) => missingNotice(cow, unknown)),
    h(
      "small",
      more > 0 && `And ${more} more, in the list below. `,
      `Missing means not named in ${count(/** @type {any} */ (farm).missing_hours, "hour")} of watching.`,
    ),
  ];
}

/** @type {(report: { cows: CowsDay[], end: string }, isToday: boolean, refresh: () => unknown) => Promise<unknown>} */
export async function attention(report, isToday, refresh) {
  const notices = (
    await Promise.all([
      isToday ? renderAttentionItems(refresh) : [],
      isToday ? cameraNotices() : [],
      cowNotices(report),
    ])
  ).flat();
  if (notices.length) return card(isToday ? "Needs attention" : "Missing that day", notices);
  return (
    isToday &&
    h("p.notice.good", "Nothing needs attention: no camera is down, and no cow is missing.")
  );
}
