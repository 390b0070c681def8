// @ts-nocheck
import { get, patch, post, remove } from "../api.js";
import { h } from "../dom.js";
import { selectEdited } from "../edits.js";
import { cowName, duration, moment, today } from "../format.js";
import { button, card, choice, dialog, field, heading, link, paged, table, toast } from "../parts/controls.js";
import { cowPicker } from "../parts/cow-picker.js";
import { announce } from "../parts/decisions.js";
import { openMergeDialog } from "../parts/merge-dialog.js";
import { cropUrl, image } from "../parts/pictures.js";
import { timePlot } from "../parts/plot.js";
import { renderAnimalBudgets } from "../parts/behavior.js";
import { whereabouts } from "../parts/whereabouts.js";

const DETAILS = [["group", "Group"], ["eid", "Electronic id"], ["national_id", "National id"], ["birth_date", "Born", "date"], ["notes", "Notes"]];

const decide = async (reload, verb, body) => {
  const decision = await post(`review/${verb}`, body);
  await reload();
  announce(decision, reload);
};

function actions({ reload }, cow) {
  const path = `gallery/${cow.id}`;
  async function change(fields) {
    const before = Object.fromEntries(Object.keys(fields).map((name) => [name, cow[name]]));
    await patch(path, fields).then(reload);
    toast("Saved.", { undo: () => patch(path, before).then(reload).then(() => toast("Undone.")) });
  }
  const edit = () => dialog("Edit", [
    field("Tag", "tag", { value: cow.tag, required: true }),
    [["name", "Name"], ...DETAILS].map(([name, label, type = "text"]) => field(label, name, { type, value: cow[name] ?? "" })),
    choice("Sex", "sex", [["", "Not given"], ["female", "Female"], ["male", "Male"]], cow.sex),
  ], "Save", (values, initialValues) => change(selectEdited(values, initialValues)));
  const leave = () => dialog("Mark as left", [
    h("p", "Her history stays. From that day she is no longer named or missed, and her tag is free for another."),
    field("Left on", "left_on", { type: "date", required: true, value: today() }),
  ], "Mark as left", change);
  const erase = () => dialog("Delete her for good?", h("p", "Her photos go too. This cannot be undone."), "Delete", async () => {
    await remove(path);
    location.hash = "#/herd";
  });
  return h(".row.writes",
    !cow.left && link("Add photos", `#/enroll/${cow.id}`, "primary"),
    button("Edit", edit), button("Merge", () => openMergeDialog(cow, reload)),
    cow.left_on ? button(cow.left ? "She is back" : "She stays", () => change({ left_on: null })) : button("Mark as left", leave),
    button("Delete", erase, "danger"));
}

async function photos({ reload }, cow) {
  const tiles = h(".tiles.crops");
  const tile = (photo) => {
    function move() {
      const picker = cowPicker("Cow", { except: cow.id });
      dialog("Who is in this photo?", [h("p", "Visits that were named from it go back to Review."), picker.element], "Move the photo",
        async () => decide(reload, "move", { photo: photo.id, ...(await picker.who()) }));
    }
    const onclick = () => dialog(moment(photo.taken_at ?? photo.created_at), [
      h(".picture", image(cropUrl(cow.id, photo.id))),
      h(".row.writes", button("This is another cow…", move), button("Remove", () => decide(reload, "remove", { photo: photo.id }), "danger")),
    ]).querySelector("form > .row:not(.writes) button").focus();
    return h("button.tile", { onclick, ariaLabel: `Photo ${photo.id}` }, image(cropUrl(cow.id, photo.id)));
  };
  const more = await paged(tiles, (cursor) => get(`gallery/${cow.id}/photos`, { cursor, limit: 24 }), tile);
  return card("Photos", cow.photo_count ? [tiles, more] : h("p.quiet", "None yet, so she cannot be named."));
}

async function timeline({ reload }, cow) {
  const visits = table(["When", "Where", "For", ""], []), body = visits.querySelector("tbody");
  function check(seen) {
    const picker = cowPicker("Cow", { chosen: cow }), sightings = [seen.id];
    dialog("Is this her?", [
      h(".picture", image(`sightings/${seen.id}/snapshot`, "The picture has expired.")),
      h("a", { href: `sightings/${seen.id}/frame`, target: "_blank" }, "See the whole frame"), picker.element,
      h(".row", button("She is none of mine", () => decide(reload, "dismiss", { sightings }))),
    ], "Confirm", async () => decide(reload, "name", { sightings, ...(await picker.who()) }));
  }
  const row = (seen) => h("tr", [
    moment(seen.start), seen.stream.name, seen.ongoing ? "still there" : duration((new Date(seen.end) - new Date(seen.start)) / 1000),
    seen.reviewed ? h("small", "confirmed") : button("Check", () => check(seen), "writes"),
  ].map((cell) => h("td", cell)));
  const more = await paged(body, (cursor) => get("sightings", { animal: cow.id, cursor, limit: 15 }), row);
  return card("Timeline", body.children.length ? [visits, more] : h("p.quiet", "No camera has named her yet."));
}

export async function cow(scope) {
  const her = await get(`gallery/${scope.id}`);
  const [coverage, pictures, plot, visits, where, budgets] = await Promise.all([
    get(`gallery/${her.id}/coverage`), photos(scope, her), timePlot(her.id), timeline(scope, her), whereabouts(scope, her.id), renderAnimalBudgets(her.id),
  ]);
  const facts = [...DETAILS, ["left_on", her.left ? "Left" : "Leaves"]].filter(([name]) => her[name]).map(([name, label]) => `${label} ${her[name]}`);
  const missing = coverage.missing.length ? h("ul", coverage.missing.map((view) => h("li", view))) : h("p.good", "None.");
  return [
    heading(cowName(her)), h("p.quiet", facts.join(" · ")), actions(scope, her),
    h(".grid", h(".stack", where, pictures, !her.left && card("Missing views", missing)), h(".stack", budgets, card("Her days", plot), visits)),
  ];
}
