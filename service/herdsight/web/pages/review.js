// @ts-nocheck
import { get, list, post } from "../api.js";
import { fill, h } from "../dom.js";
import { count, cowName, moment } from "../format.js";
import { button, card, dialog, empty, form, heading, holdStill, submit, toast } from "../parts/controls.js";
import { cowPicker } from "../parts/cow-picker.js";
import { recentDecisions, undo } from "../parts/decisions.js";
import { cropUrl, image } from "../parts/pictures.js";
import { unknownEids } from "../parts/reads.js";

const REASONS = {
  link: (cow) => `Another camera saw ${cow} on her way here. This may be a side of her that has no photo yet.`,
  read: (cow) => `The tag of ${cow} was read at about that time.`,
};

function keyed(key, element) {
  element.append(h("kbd", { ariaHidden: "true" }, key.toUpperCase()));
  element.dataset.key = key;
  return element;
}

function question(group, decide, skip) {
  const hers = new Set(group.sightings.map((seen) => seen.id));
  const answer = (verb, fields) => {
    if (!hers.size) throw new Error("Leave at least one picture in.");
    return decide(verb, { sightings: [...hers], ...(verb === "name" && { excluded: group.sightings.map((seen) => seen.id).filter((id) => !hers.has(id)) }), ...(verb === "name" && group.eid && { eid: group.eid }), ...fields });
  };
  function crop(seen) {
    const onclick = () => (tile.ariaPressed = String(!hers.delete(seen.id) && Boolean(hers.add(seen.id))));
    const tile = h("button.tile", { onclick, ariaPressed: "true" }, image(`sightings/${seen.id}/snapshot`),
      h("div", h("small", `${moment(seen.start)}, ${seen.stream.name}`)));
    return tile;
  }
  const candidate = (cow, place) => {
    const tile = button([image(cropUrl(cow.id, cow.photo_id)), h("div", cow.probability > 0.5 ? `probably ${cowName(cow)}` : cowName(cow))], () => answer("name", { animal: cow.id }), "tile");
    tile.lastChild.append(h("kbd", { ariaHidden: "true" }, place + 1));
    tile.dataset.key = place + 1;
    return tile;
  };
  // A tag that no cow has is most likely a new cow's, so far-fetched candidates would only mislead.
  const offered = group.candidates.filter((cow) => !group.eid || cow.probability > 0.5).slice(0, 3);
  const picker = cowPicker(offered.length ? "Another or a new cow" : "Cow");
  picker.element.querySelector("input").dataset.key = "t";
  const large = (src, caption) => h("figure", h(".picture", image(src)), h("small", caption));
  const enlarge = () => dialog("Pictures", [
    group.sightings.filter((seen) => hers.has(seen.id)).slice(0, 6).map((seen) => large(`sightings/${seen.id}/snapshot`, `${moment(seen.start)}, ${seen.stream.name}`)),
    offered.map((cow) => large(cropUrl(cow.id, cow.photo_id), `Enrolled as ${cowName(cow)}`)),
  ]).scrollTo(0, 0);
  return h(".grid.question",
    h("section.card", h(".row", h("h2.grow", `One cow, ${count(hers.size, "visit")}`), keyed("e", button("Enlarge", enlarge))),
      h(".tiles.crops", group.sightings.map(crop)), hers.size > 1 && h("small", "Tap a picture that is not her to leave it out.")),
    h("section.card.writes", h("h2", "Who is she?"),
      group.eid && h("small", `Her tag was read as ${group.eid}, which the cow you name will get.`),
      group.eid && !offered.length && h(".row", button("She is a new cow", () => answer("name", { tag: group.eid }))),
      offered[0]?.probability > 0.5 && group.suggested_by in REASONS && h("small", REASONS[group.suggested_by](cowName(offered[0]))),
      offered.length > 0 && h(".tiles.candidates", offered.map(candidate)),
      form(async () => answer("name", await picker.who()), picker.element,
        h(".row", submit("Name her"), keyed("d", button("Dismiss", () => answer("dismiss"))), keyed("s", button("Skip", skip))))));
}

export async function review(scope) {
  const holder = h(".stack"), history = h(".stack"), both = h(".stack", holder, history);
  let skipped = 0, waiting = true;

  async function next() {
    const page = await get("review/groups", { cursor: skipped, limit: 1 });
    if (!page.items.length && skipped) return ((skipped = 0), next());
    waiting = !page.items.length;
    fill(holder, waiting
      ? empty("Nothing to review", "Cows that a camera cannot name gather here, the most useful question first.")
      : question(page.items[0], decide, () => holdStill(both, () => (skipped++, next()))));
  }

  const refresh = () => holdStill(both, async () => {
    const [decisions, recent, eids] = await Promise.all([list("review/decisions", { limit: 20 }), recentDecisions(refresh), unknownEids(refresh), next()]);
    const last = decisions.find((decision) => !decision.undone && ["name", "dismiss"].includes(decision.kind));
    const undoLast = () => holdStill(both, () => undo(last.id, refresh));
    fill(history, last && h(".row.writes", h("small.grow", `Last answer: ${last.summary}.`), keyed("u", button("Undo", undoLast))), eids, recent);
  });
  // A sighting that is gone was merged or deleted, which also makes the question stale.
  const isAnswered = (id) => get(`sightings/${id}`).then((sighting) => sighting.reviewed, (error) => Boolean(error.cause));
  const decide = (verb, body) => holdStill(both, async () => {
    if ((await Promise.all([body.sightings[0], body.sightings.at(-1)].map(isAnswered))).includes(true)) {
      toast("That question was answered elsewhere, so your answer was not saved.", { problem: true });
    } else await post(`review/${verb}`, body);
    await refresh();
  });

  addEventListener("keydown", (event) => {
    if (both.inert || document.querySelector("dialog") || event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const control = document.querySelector(`main [data-key="${CSS.escape(event.key.toLowerCase())}"]`);
    if (!control?.checkVisibility()) return;
    event.preventDefault();
    control.matches("input") ? control.focus() : control.click();
  }, { signal: scope.signal });

  await refresh();
  let first = true;
  scope.every(3000, async () => (waiting && !first ? next() : (first = false)));
  return [heading("Review"), both];
}
