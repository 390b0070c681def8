// @ts-nocheck
import { upload } from "../api.js";
import { fill, h } from "../dom.js";
import { cowName, percent } from "../format.js";
import { editBoxes } from "../parts/box-editor.js";
import { button, dialog, empty, filePicker, heading, holdStill } from "../parts/controls.js";
import { cowPicker } from "../parts/cow-picker.js";
import { undo } from "../parts/decisions.js";
import { PHOTOS, cropUrl, cutOut, image, namedBoxes, showView } from "../parts/pictures.js";

const REASONS = {
  empty_gallery: "Name her, and she is known from then on.",
  poor_crop: "She is too small, blurred or hidden in this photo to be sure.",
  no_match: "No cow's photos match her well enough. She may be new, or seen from a new side.",
  look_alike: "Another cow looks almost as much like her.",
  contested: "Another animal in this photo looks at least as much like that cow.",
  learning: "Some cows' photos are still being learned. Try again shortly.",
};

function unnamed({ candidates: [first], reason }) {
  if (!first) return reason === "learning" ? "Still learning the herd" : "No cow is enrolled yet";
  return first.probability > 0.5 && !["contested", "learning"].includes(reason) ? `Probably ${cowName(first)}` : "Not sure who this is";
}

function answerCard(file, view, found) {
  const actions = h(".row.writes");
  const keep = (who) => holdStill(actions, async () => {
    const cow = await upload("gallery", { ...who, images: file, box: JSON.stringify(found.box) });
    const said = cow.new_animal ? "Added a new cow, " : cow.added ? "Added to the photos of " : "Already among the photos of ";
    fill(actions, h("p.notice.good.grow", said, h("a", { href: `#/cow/${cow.id}` }, cowName(cow)), "."),
      cow.decision ? button("Undo", () => holdStill(actions, () => undo(cow.decision, offer))) : button("Back", offer));
  });
  function correct() {
    const picker = cowPicker("Cow");
    dialog("Who is she?", picker.element, "Add this photo", async () => keep(await picker.who()));
  }
  const nearest = found.candidates.slice(0, 3);
  const tile = (near) => h("a.tile", { href: `#/cow/${near.id}` }, image(cropUrl(near.id, near.photo_id)),
    h("div", cowName(near), h("small", `${percent(Math.min(near.probability, 0.99))} likely`)));
  const offered = found.animal ? [found.animal] : nearest;
  const offer = () => fill(actions,
    offered.map((cow) => button(`${found.animal ? "Yes, this" : "This"} is ${cowName(cow)}`, () => keep({ animal: cow.id }), found.animal ? "primary" : "")),
    button(nearest.length ? "Another cow…" : "Name her…", correct));
  offer();
  return h("section.card",
    found.animal ? h("h2.good", cowName(found.animal)) : h("h2.warn", unnamed(found)),
    found.reason && h("small", REASONS[found.reason]),
    h(`.coats.${found.box[2] - found.box[0] > found.box[3] - found.box[1] ? "wide" : ""}`, h(".tile", cutOut(view, found.box), h("div", h("b", "This photo"))), nearest.slice(0, 1).map(tile), actions, nearest.slice(1).map(tile)));
}

export function identify() {
  const result = h(".stack");
  async function ask(file, cropped, boxes = []) {
    fill(result, h("p.quiet", "Looking…"));
    const view = await upload("identify", { image: file, cropped, box: boxes.map((one) => JSON.stringify(one)) }, { picture: true }).finally(() => fill(result));
    const none = empty("No cow found", "Is it a close-up of one cow?", button("Use the whole photo", () => ask(file, true)));
    const redraw = () => editBoxes(view, view.detections.map((found) => found.box), { title: "Box each cow", verb: "Identify" }, (drawn) => {
      if (!drawn.length) throw new Error("Drag a box over a cow first.");
      return ask(file, false, drawn);
    });
    fill(result, h(".grid.answers",
      h(".stack", showView(h(".picture"), view, "", namedBoxes(view)), h(".row", button(view.detections.length ? "Change the boxes" : "Draw a box", redraw))),
      h(".stack", view.detections.length ? view.detections.map((found) => answerCard(file, view, found)) : none)));
  }
  return [heading("Identify"), filePicker("Take or choose a photo", "or drop one here", { accept: PHOTOS }, ([file]) => ask(file)), result];
}
