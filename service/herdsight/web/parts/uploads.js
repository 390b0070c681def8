// Uploaded recordings: their options, their results, and the files that are kept for a retry.

import { post, remove } from "../api.js";
import { h } from "../dom.js";
import { count, duration, formatExactTime, moment } from "../format.js";
import { button, choice, dialog, field } from "./controls.js";
import { renderDateOrder } from "./table-options.js";
import { openVisitsDialog } from "./visits.js";

/**
 * @typedef {{ source: string, reason: string }} Skipped
 * @typedef {{ source: string, start: string, end: string, time_source: string }} Recording
 * @typedef {{ already_there: number, seconds: number, sightings: number, recordings?: Recording[], skipped: Skipped[] }} Tally
 * @typedef {{ id: number, stream: number, names: string[], kept: string[], progress: number, result: ?Tally, error: ?string }} Upload
 */

const MAX_RECORDINGS_SHOWN = 10;
/** @type {Record<string, string>} */
const TIME_SOURCES = {
  name: "its name",
  start: "the start that you give",
  metadata: "its metadata, which can be the time of export",
};

export function renderUploadOptions() {
  const start = field("Starts at, if the file's name does not say", "start");
  Object.assign(start.querySelector("input"), { type: "datetime-local", step: 1 });
  const interval = field("Seconds between photos that hold no time", "interval");
  Object.assign(interval.querySelector("input"), { type: "number", min: 0.1, step: "any" });
  const replace = h(
    "label",
    h("input", { type: "checkbox", name: "replace" }),
    "Replace what is stored of these files and times",
  );
  const sources = [["", "the first of these"], ...Object.entries(TIME_SOURCES)];
  const timeSource = choice("A file's time comes from", "time_source", sources);
  const advanced = h(".stack", timeSource, renderDateOrder(), replace);
  return [start, interval, h("details", h("summary", "Correct a time"), advanced)];
}

/** @type {(stream: number, result: Tally) => unknown[]} */
function renderResult(stream, { recordings = [], ...result }) {
  const repeated = result.already_there
    ? ` ${count(result.already_there, "file")} had been taken in before.`
    : "";
  const times = recordings
    .flatMap((recording) => [recording.start, recording.end])
    .sort((a, b) => Date.parse(a) - Date.parse(b));
  const [start, end] = [times[0], times.at(-1)];
  /** @param {Recording} recording */
  const renderStart = ({ source, start, time_source }) =>
    h("small", `${source} starts ${formatExactTime(start)}, by ${TIME_SOURCES[time_source]}.`);
  return [
    start && end && recordings.length > 1 && h("small", `${moment(start)} to ${moment(end)}`),
    recordings.slice(0, MAX_RECORDINGS_SHOWN).map(renderStart),
    h("small", `${count(result.sightings, "visit")} in ${duration(result.seconds)}.${repeated}`),
    result.skipped.map((file) => h("small.warn", `Left out ${file.source}: ${file.reason}.`)),
    start &&
      end &&
      result.sightings > 0 &&
      button("See its visits", () => openVisitsDialog(stream, start, end)),
  ];
}

/** @type {(upload: Upload, onChange: () => unknown) => HTMLElement} */
function renderKeptFiles({ id, kept }, onChange) {
  const files = count(kept.length, "kept file");
  /** @param {Record<string, ?string>} values */
  async function retryUpload(values) {
    await post(`recordings/${id}/retry`, { ...values, replace: Boolean(values.replace) });
    await onChange();
  }
  async function deleteUpload() {
    await remove(`recordings/${id}`);
    await onChange();
  }
  const openRetry = () => dialog(`Try ${files} again`, renderUploadOptions(), "Try", retryUpload);
  const openDelete = () =>
    dialog(`Delete ${files}?`, h("p", kept.join(", ")), "Delete", deleteUpload);
  return h(
    ".row.writes",
    button("Try again", openRetry),
    button(`Delete ${files}`, openDelete, "danger"),
  );
}

/** @type {(upload: Upload, onChange: () => unknown) => HTMLElement} */
export function renderUpload(upload, onChange) {
  const { stream, names, kept, progress, result, error } = upload;
  return h(
    "div",
    h("b", names.length > 1 ? `${names[0]} and ${names.length - 1} more` : names[0]),
    error && h("small.bad", `It failed: ${error}.`),
    result ? renderResult(stream, result) : !error && h("progress", { value: progress }),
    kept.length > 0 && renderKeptFiles(upload, onChange),
  );
}
