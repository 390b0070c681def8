// What the tag readers have brought: cows who are not in the herd, and the score of each day.

import { list, post } from "../api.js";
import { h } from "../dom.js";
import { count, moment, percent } from "../format.js";
import { button, card, table, toast } from "./controls.js";
import { image } from "./pictures.js";

/**
 * @typedef {{ eid: string, reads: number, last_read: string, sightings: number[] }} UnknownEid
 * @typedef {{ day: string, right: number, wrong: number, unnamed: number }} ScoredDay
 */

const SHOWN = 12;

/** @param {() => unknown} refresh */
export async function unknownEids(refresh) {
  /** @type {UnknownEid[]} */
  const unknown = await list("reads/unknown");
  /** @param {UnknownEid[]} cows */
  async function add(cows) {
    const { added } = await post("reads/unknown", { eids: cows.map((one) => one.eid) });
    await refresh();
    toast(
      `Added ${count(added, "cow")}. Each has her electronic id as her tag, until you edit it.`,
    );
  }
  /** @param {UnknownEid} one */
  const tile = (one) =>
    h(
      ".tile",
      one.sightings.length
        ? image(`sightings/${one.sightings[0]}/snapshot`)
        : h("small", "no picture yet"),
      h(
        "div",
        one.eid,
        h("small", `${count(one.reads, "read")}, last ${moment(one.last_read)}`),
        button("Add her", () => add([one]), "writes"),
      ),
    );
  if (!unknown.length) return null;
  return card(
    `${count(unknown.length, "tag")} that no cow has`,
    h(
      "small",
      "A reader has read these. If they are cows of your herd list, import the list with its electronic ids instead.",
    ),
    h(".tiles", unknown.slice(0, SHOWN).map(tile)),
    unknown.length > 1 &&
      h(
        ".row.writes",
        button(`Add all ${unknown.length} as new cows`, () => add(unknown)),
      ),
  );
}

export async function dailyAccuracy() {
  /** @type {ScoredDay[]} */
  const days = await list("reads/accuracy", { days: 14 });
  /** @param {ScoredDay} scored */
  function row({ day, right, wrong, unnamed }) {
    const visits = right + wrong + unnamed;
    return [day, visits, percent(right / visits), wrong ? h("span.bad", wrong) : 0];
  }
  if (!days.length) return null;
  return card(
    "Checked against the tag reader",
    table(["Day", "Visits", "Named right", "Named wrong"], days.reverse().map(row)),
    h(
      "small",
      "Each visit is scored by the name that it had before its read was used. Those of a cow who had no photos yet are left out.",
    ),
  );
}
