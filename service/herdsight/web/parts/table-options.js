// What a person can state about a table: the order of its dates, its encoding and its lines.

import { h } from "../dom.js";
import { choice } from "./controls.js";

const DATE_ORDERS = [
  ["", "From the file"],
  ["day first", "Day first"],
  ["month first", "Month first"],
  ["year first", "Year first"],
];
const ENCODINGS = [
  ["", "As is usual here"],
  ["windows-1252", "Western European"],
  ["windows-1250", "Central European"],
  ["windows-1251", "Cyrillic"],
  ["windows-1253", "Greek"],
  ["windows-1254", "Turkish"],
  ["windows-1257", "Baltic"],
];

export const renderDateOrder = () => choice("Dates such as 03/04/2021", "date_order", DATE_ORDERS);
export const renderEncoding = () => choice("Letters of a CSV", "encoding", ENCODINGS);

/**
 * A checkbox that overrules whether a line is read.
 * @param {number} line
 * @param {boolean} checked
 * @param {(line: number, isRead: boolean) => unknown} onToggle
 */
export function renderLineToggle(line, checked, onToggle) {
  const onchange = () => onToggle(line, !checked);
  return h("label", h("input", { type: "checkbox", checked, onchange }), `${line}`);
}
