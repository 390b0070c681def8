// What the Live page says about detectors.

import { get, list, post } from "../api.js";
import { fill, h } from "../dom.js";
import { percent } from "../format.js";
import { button, link } from "./controls.js";

/**
 * @typedef {object} Scope
 * @property {number | null} id
 * @property {AbortSignal} signal
 * @property {() => Promise<void>} reload
 * @property {(milliseconds: number, work: () => Promise<unknown>) => Promise<void>} every
 */

/** Empty unless the stand-in serves. @param {Scope} scope */
export function standInNotice(scope) {
  const holder = h("aside");
  let shown = "";
  let standingIn = true;
  async function refresh() {
    if (!standingIn) return;
    const status = await get("detectors/default");
    standingIn = status.stand_in;
    if (shown === JSON.stringify(status)) return;
    const arrived = shown && h("p.notice.good", "The fast detector is serving now.");
    shown = JSON.stringify(status);
    const fetchIt = () => post("detectors/default/fetch").then(refresh);
    const notice = h(
      ".notice.warn.stack",
      "A slow stand-in is finding the cows, because the fast detector could not be downloaded.",
      status.error && h("details", h("summary", "It failed again. Why?"), h("small", status.error)),
      status.fetching
        ? h("small", "Fetching it. This can take a few minutes.")
        : h(".row.writes", button("Fetch it again", fetchIt)),
    );
    fill(holder, standingIn ? notice : arrived);
  }
  scope.every(3000, refresh);
  return holder;
}

/** What to say of a camera that misses cows, and the link's label. @param {number} streamId */
async function advice(streamId) {
  const status = await get(`streams/${streamId}/teaching`);
  if (!status.suggested) return null;
  const [[job], stream] = await Promise.all([
    list("jobs", { kind: "detector", stream: streamId, limit: 1 }),
    get(`streams/${streamId}`),
  ]);
  if (job?.state === "running") return [`It is being taught: ${percent(job.progress)}.`, "Show"];
  if (job?.result && job.result.detector !== stream.detector) {
    return ["It misses cows. Its new detector is not in use.", "Compare"];
  }
  const { detector_missed: missed, teacher_found: found } = status;
  return [`This camera missed ${missed} of ${found} cows in a check.`, "Teach it"];
}

/** Empty unless the camera misses many cows. @param {Scope} scope @param {number} streamId */
export function teachingSuggestion(scope, streamId) {
  const holder = h("aside.writes");
  scope.every(60_000, async () => {
    const [text, label] = (await advice(streamId)) ?? [];
    const page = `#/detector/${streamId}`;
    fill(holder, text && h(".notice.warn.row", h(".grow", text), link(label, page)));
  });
  return holder;
}
