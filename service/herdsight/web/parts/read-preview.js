// Shows how a table of tag reads is understood, before any read is stored.

import { upload } from "../api.js";
import { fill, h } from "../dom.js";
import { count, formatExactTime } from "../format.js";
import { attempt, button, choice, field, table, valuesOf } from "./controls.js";
import { renderDateOrder, renderEncoding } from "./table-options.js";

/**
 * @typedef {object} ReadReport
 * @property {number} added
 * @property {number} already_there
 * @property {string[]} unknown_eids
 * @property {string[]} headings
 * @property {Record<string, string>} columns
 * @property {{ line: number, eid: string, time: string }[]} rows
 * @property {{ line: number, text: string, reason: string }[]} skipped
 * @property {string[]} warnings
 */

const FIELD_LABELS = { eid: "Electronic id", date: "Date", time: "Time" };
const MAX_SKIPPED_SHOWN = 20;

/** @param {ReadReport} report */
function renderReport({ rows, skipped, warnings }) {
  const skippedRows = skipped
    .slice(0, MAX_SKIPPED_SHOWN)
    .map((row) => [row.line, row.text, row.reason]);
  return [
    warnings.map((warning) => h("p.notice.warn", `Note that ${warning}.`)),
    table(
      ["Line", "Electronic id", "Farm time"],
      rows.map((row) => [row.line, row.eid, formatExactTime(row.time)]),
    ),
    skipped.length > 0 && [
      h("b", `${count(skipped.length, "line")} skipped`),
      table(["Line", "Text", "Why"], skippedRows),
    ],
  ];
}

/**
 * @param {HTMLElement} container
 * @param {string} path The camera's reads route.
 * @param {File} file
 * @param {() => string} getZone
 * @param {(report: ReadReport) => unknown} onImported
 */
export function showReadPreview(container, path, file, getZone, onImported) {
  /** @type {Record<string, string | null>} */
  const chosenColumns = {};
  let latestRequest = 0;
  const result = h(".stack");
  const options = h(
    "form.row",
    { onchange: () => attempt(refresh), onsubmit: () => false },
    renderDateOrder(),
    renderEncoding(),
    field("Sheet, if there are several", "sheet"),
  );

  /** @type {(apply: boolean) => Promise<ReadReport>} */
  function sendTable(apply) {
    const columns = JSON.stringify(chosenColumns);
    return upload(path, { file, apply, columns, zone: getZone(), ...valuesOf(options) });
  }

  /** @type {(headings: string[], columns: Record<string, string | null>) => HTMLElement} */
  function renderColumns(headings, columns) {
    /** @param {{ target: HTMLSelectElement }} event */
    const onchange = ({ target }) => {
      chosenColumns[target.name] = target.value || null;
      attempt(refresh);
    };
    const offered = [["", "None"], ...headings.map((heading) => [heading, heading])];
    const choices = Object.entries(FIELD_LABELS).map(([name, label]) =>
      choice(label, name, offered, columns[name]),
    );
    return h(".row", { onchange }, choices);
  }

  async function refresh() {
    const request = ++latestRequest;
    const content = await sendTable(false).then(
      (report) => [
        renderColumns(report.headings, report.columns),
        renderReport(report),
        button(
          `Import ${count(report.added + report.already_there, "read")}`,
          async () => onImported(await sendTable(true)),
          "primary",
        ),
      ],
      (error) => [
        h("p.notice.bad", { role: "alert" }, error.message),
        error.cause?.headings?.length > 0 && renderColumns(error.cause.headings, chosenColumns),
      ],
    );
    if (request === latestRequest) fill(result, content);
  }

  fill(container, h("b", file.name), options, result);
  return refresh();
}
