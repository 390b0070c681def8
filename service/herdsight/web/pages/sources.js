// Recordings and tag reads on their way in, and what has been learned of the cameras' layout.

import { get, list, post, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { requireUniqueName } from "../edits.js";
import { count, duration } from "../format.js";
import {
  button,
  card,
  choice,
  dialog,
  field,
  filePicker,
  heading,
  toast,
  valuesOf,
} from "../parts/controls.js";
import { confirmRemoval, renderImports } from "../parts/imports.js";
import { showReadPreview } from "../parts/read-preview.js";
import { renderUpload, renderUploadOptions } from "../parts/uploads.js";

/**
 * @typedef {{ id: number, name: string }} Named
 * @typedef {{ id: number | null, reload: () => unknown, every: (ms: number, work: () => unknown) => unknown }} Scope
 * @typedef {import("../parts/uploads.js").Upload} Upload
 * @typedef {{ state: string, sighting: ?number, offset: ?number }} Read
 * @typedef {{ from_id: number, to_id: number, kind: string, seconds: ?number }} Link
 */

const NOTABLE_SECONDS = 10;

/** @param {HTMLElement} label */
const valueIn = (label) => /** @type {HTMLInputElement} */ (label.querySelector("[name]")).value;

/** @type {(scope: Scope, camera: Named, refreshImports: () => unknown) => Promise<HTMLElement>} */
async function recordings(scope, camera, refreshImports) {
  const options = h("form.stack", { onsubmit: () => false }, renderUploadOptions());
  const [rows, sending] = [h(".stack"), h("p.notice.quiet")];
  let rendered = "";
  async function refresh() {
    /** @type {Upload[]} */
    const uploads = await list("recordings");
    if (rendered === JSON.stringify(uploads)) return;
    rendered = JSON.stringify(uploads);
    fill(
      rows,
      uploads.filter((one) => one.stream === camera.id).map((one) => renderUpload(one, refresh)),
    );
    await refreshImports();
  }
  /** @param {File[]} files */
  async function send(files) {
    fill(sending, `Sending ${count(files.length, "file")}. Keep this page open.`);
    const fields = { stream: camera.id, files, ...valuesOf(options) };
    await upload("recordings", fields).finally(() => fill(sending));
    await refresh();
  }
  await scope.every(2000, refresh);
  const hint = "Videos, or the photos of a time-lapse. Their visits go into the records.";
  const picker = filePicker("Choose recordings", hint, { multiple: true }, send);
  return card("Recordings", h(".stack.writes", options, picker, sending), rows);
}

/**
 * @param {Read[]} passes The latest first.
 * @param {{ id: number, name: string }=} latestImport
 */
async function renderPairing(passes, latestImport) {
  if (!passes.length) return null;
  const paired = passes.filter((read) => read.sighting);
  const isFile = latestImport && latestImport.name !== "JSON";
  const counts = isFile && (await get(`imports/${latestImport.id}/pairing`));
  if (counts?.pending || passes.some((read) => read.state === "new")) return h("p", "Pairing…");
  const total = counts ? counts.paired + counts.unpaired : 0;
  const summary = total
    ? `${counts.paired} of the ${count(total, "new read")} in ${latestImport?.name}`
    : `${paired.length} of the last ${count(passes.length, "read")}`;
  const ahead = paired[0]?.offset ?? 0;
  const clock = `The reader's clock is about ${Math.round(Math.abs(ahead))} seconds ${ahead > 0 ? "ahead of" : "behind"} the camera's, which is allowed for.`;
  const waiting =
    "A read is paired once this camera has seen the cow pass twice. If none is after two milkings, check the farm's time zone, and that the camera was watching at those times.";
  return [
    h("p", `Paired with a visit: ${summary}.`),
    Math.abs(ahead) >= NOTABLE_SECONDS && h("small", clock),
    !paired.length && h("small", waiting),
  ];
}

/** @type {(scope: Scope, camera: Named) => Promise<HTMLElement>} */
async function tagReads(scope, camera) {
  const path = `streams/${camera.id}/reads`;
  /** @type {[(Named & { ignore: boolean })[], Read[]]} */
  const [zones, latest] = await Promise.all([list(`streams/${camera.id}/zones`), list(path)]);
  const places = zones.filter((one) => !one.ignore).map((one) => [one.id, one.name]);
  const zone = choice("The reader stands in", "zone", [["", "The whole picture"], ...places]);
  const preview = h(".stack");
  /** @param {import("../parts/read-preview.js").ReadReport} report */
  async function announceImport(report) {
    const strangers = report.unknown_eids.length;
    const offered = strangers
      ? ` Review offers ${count(strangers, "unknown tag")} for adding to the herd.`
      : "";
    await scope.reload();
    toast(`${count(report.added, "new read")}, and ${report.already_there} sent before.${offered}`);
  }
  /** @param {File[]} files */
  const send = ([file]) =>
    showReadPreview(preview, path, file, () => valueIn(zone), announceImport);
  const withdraw = () => confirmRemoval("Take out what this reader taught?", path, scope.reload);
  const pairing = h(".stack", { role: "status" });
  await scope.every(2000, async () => {
    const query = { kind: "reads", stream: camera.id, limit: 1 };
    const [reads, [latestImport]] = await Promise.all([list(path), list("imports", query)]);
    const passes = reads.filter((/** @type {Read} */ read) => read.state !== "double");
    fill(pairing, await renderPairing(passes, latestImport));
  });
  const hint = "A table from the parlour, with an electronic id and a time in each row.";
  return card(
    "Tag reads",
    pairing,
    h(".stack.writes", h(".row", zone), filePicker("Choose a table", hint, {}, send), preview),
    latest.length > 0 && h(".row.writes", button("Take out what it taught", withdraw, "danger")),
  );
}

/** @type {(cameras: Named[], camera: Named) => Promise<HTMLElement>} */
async function layout(cameras, camera) {
  const names = new Map(cameras.map((one) => [one.id, one.name]));
  /** @type {Link[]} */
  const links = await list("links");
  const lines = links.flatMap(({ from_id: from, to_id: to, kind, seconds }) => {
    if (kind === "overlaps" && from === camera.id) return `It overlaps ${names.get(to)}.`;
    if (kind !== "leads_to" || ![from, to].includes(camera.id)) return [];
    return `Cows walk from ${names.get(from)} to ${names.get(to)} in about ${duration(Math.max(seconds ?? 0, 0))}.`;
  });
  const none = h("p.quiet", "None is known yet. They are learned from the cows' visits.");
  return card("Neighbouring cameras", lines.length ? lines.map((line) => h("p", line)) : none);
}

/** @param {Scope} scope */
export async function sources(scope) {
  /** @type {Named[]} */
  const cameras = await list("streams");
  const camera = cameras.find((one) => one.id === scope.id) ?? cameras[0];
  const open = (/** @type {number | string} */ id) => location.assign(`#/sources/${id}`);
  const add = () =>
    dialog(
      "A camera that is known only from its recordings",
      field("Name", "name"),
      "Add",
      async (/** @type {Named} */ { name }) => {
        requireUniqueName("camera", name ?? "", cameras);
        open((await post("streams", { name: name ?? "", enabled: false })).id);
      },
    );
  const top = heading("Recordings and tag reads", button("Add a recorded camera", add, "writes"));
  if (!camera) return [top, h("p.quiet", "Add the camera that made the recordings first.")];
  const chosen = choice(
    "Camera",
    "camera",
    cameras.map((one) => [one.id, one.name]),
    camera.id,
  );
  chosen.onchange = () => open(valueIn(chosen));
  const imports = h("div");
  const refreshImports = async () =>
    fill(imports, await renderImports({ stream: camera.id }, scope.reload));
  const cards = [
    recordings(scope, camera, refreshImports),
    tagReads(scope, camera),
    layout(cameras, camera),
  ];
  return [top, h(".row", chosen), h(".grid", await Promise.all(cards)), imports];
}
