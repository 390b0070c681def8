// Teaching one camera its own detector, and choosing between that and the old one.

import { get, list, patch, post, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { percent, since } from "../format.js";
import { editBoxes } from "../parts/box-editor.js";
import { button, card, heading, holdStill, link, toast } from "../parts/controls.js";
import { box, image } from "../parts/pictures.js";

/** @typedef {import("../parts/box-editor.js").Box} Box */
/** @typedef {{id: number, taken_at: string, boxes: Box[] | null}} Frame Boxes are in shares. */
/** @typedef {{found: number, wrong: number, boxes: Record<string, Box[]>}} Findings */
/**
 * @typedef {object} Outcome
 * @property {string} detector
 * @property {{detector: string | null, detector_size: number | null}} previous
 * @property {number} night_frames
 * @property {number} cows
 * @property {Findings} old
 * @property {Findings} new
 */

const FRAMES_COMPARED = 6;
const FRAMES_AT_ONCE = 24;
const SHARES = { width: 1, height: 1 };

/** @type {(path: string, frame: Frame, boxes: Box[]) => HTMLElement} */
const boxedPicture = (path, frame, boxes) =>
  h(
    ".picture",
    image(`${path}/frames/${frame.id}`),
    boxes.map((one) => box(SHARES, one, "", true)),
  );

/**
 * Opens the editor on a person's boxes, or else on the teacher's.
 * @param {string} path @param {Frame} frame @param {AbortSignal} signal @param {() => void} onSaved
 */
async function correct(path, frame, signal, onSaved) {
  const picture = `${path}/frames/${frame.id}`;
  if (!frame.boxes) toast("Looking for the cows. This takes a few seconds.");
  const loaded = h("img", { src: picture });
  const [{ boxes }] = await Promise.all([
    frame.boxes ? frame : post(`${picture}/proposal`),
    loaded.decode(),
  ]);
  const view = { picture, width: loaded.naturalWidth, height: loaded.naturalHeight };
  const sides = [view.width, view.height, view.width, view.height];
  const inPixels = boxes.map((/** @type {Box} */ one) => one.map((share, n) => share * sides[n]));
  const options = { title: "Box every cow", verb: "Save boxes", signal };
  await editBoxes(view, inPixels, options, async (drawn) => {
    const shares = drawn.map((one) => one.map((pixel, n) => Math.min(pixel / sides[n], 1)));
    await patch(picture, { boxes: shares });
    frame.boxes = /** @type {Box[]} */ (shares);
    onSaved();
    toast("Saved. The next teaching learns these boxes.");
  });
}

/** @param {string} path @param {Frame[]} frames @param {AbortSignal} pageSignal */
function keptFrames(path, frames, pageSignal) {
  let latestRequest = new AbortController();
  /** Only the frame tapped last opens. @type {(frame: Frame, onSaved: () => void) => unknown} */
  function openFrame(frame, onSaved) {
    latestRequest.abort();
    latestRequest = new AbortController();
    return correct(path, frame, AbortSignal.any([pageSignal, latestRequest.signal]), onSaved);
  }
  /** @param {Frame} frame */
  function tile(frame) {
    const element = button("", () => openFrame(frame, draw), "tile.kept");
    const draw = () => {
      const caption = h("small", frame.boxes ? "Boxed by you" : since(frame.taken_at));
      fill(element, boxedPicture(path, frame, frame.boxes ?? []), h("div", caption));
    };
    draw();
    return element;
  }
  const [waiting, tiles] = [frames.toReversed(), h(".tiles")];
  const showMore = () => {
    tiles.append(...waiting.splice(0, FRAMES_AT_ONCE).map(tile));
    more.hidden = !waiting.length;
  };
  const more = button("Show more", showMore);
  showMore();
  const advice = "If the new detector still misses cows, box them in a few frames and teach again.";
  return h(".writes", card("Kept frames", h("p.quiet", advice), tiles, h(".row", more)));
}

/**
 * @param {string} path @param {Outcome} outcome @param {Frame[]} frames
 * @param {boolean} inUse @param {() => Promise<void>} reload
 */
function comparison(path, outcome, frames, inUse, reload) {
  const sides = /** @type {const} */ ([
    ["Old", outcome.old],
    ["New", outcome.new],
  ]);
  const score = (/** @type {Findings} */ { found, wrong }) => found - wrong;
  const better = score(outcome.new) > score(outcome.old);
  const heldOut = frames.filter((frame) => frame.id in outcome.new.boxes);
  const step = Math.ceil(heldOut.length / FRAMES_COMPARED);
  const titles = sides.map(([name, { found, wrong }]) =>
    h("div", h("h3", name), `${found} of ${outcome.cows} cows, and ${wrong} other boxes`),
  );
  const pictures = heldOut
    .filter((_, number) => number % step === 0)
    .map((frame) => sides.map(([, { boxes }]) => boxedPicture(path, frame, boxes[frame.id])));
  const own = { detector: outcome.detector, detector_size: null };
  const choose = () => patch(path, inUse ? outcome.previous : own).then(reload);
  const warning =
    "It has seen no night picture. If this camera has those, teach it again tomorrow.";
  return card(
    "Old and new, on frames that it did not learn from",
    h("p.quiet", "The counts go by the teacher's boxes, which can be wrong. Trust the pictures."),
    h(".side-by-side", titles, pictures),
    !better && h("p.notice.warn", "By these counts the new detector is no better than the old."),
    !outcome.night_frames && h("p.notice.warn", warning),
    h(
      ".row",
      h(".grow", `The camera is ${inUse ? "using" : "not using"} the new detector.`),
      inUse
        ? button("Go back to the old one", choose, "writes")
        : button("Use the new one", choose, better ? "writes.primary" : "writes"),
    ),
  );
}

/** @param {import("../parts/detector-notices.js").Scope} scope @param {string} path */
async function teaching(scope, path) {
  const holder = h(".stack");
  let shown = "";
  let running = false;
  async function refresh() {
    const query = { kind: "detector", stream: scope.id, limit: 1 };
    const [[job], status] = await Promise.all([list("jobs", query), get(`${path}/teaching`)]);
    if (running && job.state !== "running") return scope.reload();
    running = job?.state === "running";
    if (shown === JSON.stringify([job, status])) return;
    shown = JSON.stringify([job, status]);
    if (running) {
      const cancel = button("Stop", () => remove(`jobs/${job.id}`).then(refresh), "writes");
      const text = `${percent(job.progress)}: ${job.stage}. The cameras keep working.`;
      fill(holder, h("progress", { value: job.progress }), h("p", text), h(".row", cancel));
      return;
    }
    const start = () =>
      holdStill(holder, () => post("jobs", { kind: "detector", stream: scope.id }).then(refresh));
    const begin = job?.result
      ? button("Teach again", start)
      : button(job?.error ? "Go on teaching" : "Teach", start, "primary");
    const missed = `In a check, it missed ${status.detector_missed} of ${status.teacher_found} cows.`;
    fill(
      holder,
      h("p", `It has kept ${status.day_frames} frames by day and ${status.night_frames} by night.`),
      status.teacher_found > 0 && h(status.suggested ? "p.warn" : "p", missed),
      job?.error && h("p.notice.bad", `The last teaching did not finish: ${job.error}.`),
      status.ready
        ? h(".row.writes", begin)
        : h("p.notice.warn", "That is too few to learn from. Let it watch the cows for longer."),
    );
  }
  await scope.every(2000, refresh);
  const about =
    "A slow and careful teacher boxes the cows in this camera's own frames, and a fast detector learns from that. It can take hours, and goes on where it was stopped.";
  return card("Teach this camera to find cows", h("p.quiet", about), holder);
}

/** @param {import("../parts/detector-notices.js").Scope} scope */
export async function detector(scope) {
  const path = `streams/${scope.id}`;
  const [stream, frames, jobs] = await Promise.all([
    get(path),
    list(`${path}/frames`),
    list("jobs", { kind: "detector", stream: scope.id }),
  ]);
  const outcome = jobs.find((/** @type {{result: Outcome | null}} */ job) => job.result)?.result;
  const inUse = stream.detector === outcome?.detector;
  const cards = [
    await teaching(scope, path),
    outcome && comparison(path, outcome, frames, inUse, scope.reload),
  ];
  return [
    heading(stream.name, link("Set up", `#/camera/${scope.id}`, "writes")),
    ...(jobs[0]?.result ? cards.toReversed() : cards), // a fresh result comes first
    frames.length > 0 && keptFrames(path, frames, scope.signal),
  ];
}
