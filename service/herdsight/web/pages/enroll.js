// @ts-nocheck
import { get, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { cowName, count } from "../format.js";
import { editBoxes } from "../parts/box-editor.js";
import { button, field, filePicker, form, heading, submit, toast } from "../parts/controls.js";
import { cowPicker } from "../parts/cow-picker.js";
import { announce } from "../parts/decisions.js";
import { PHOTOS, box, showView } from "../parts/pictures.js";

/** One photo, and which of the animals in it is her. */
function pick(file, view, drop) {
  let boxes = view.detections.map((found) => found.box);
  const picture = h(".picture"), advice = h("small.grow");
  const chosen = { file, box: null };
  function choose(her) {
    chosen.box = her;
    showView(picture, view, "", boxes.map((one) => box(view, one, one === her ? "This cow" : "Her?", one === her, () => choose(one))));
    const whole = her && !boxes.includes(her);
    fill(advice, her ? (whole ? "The whole photo is her." : file.name) : h("span.warn", boxes.length ? "Several cows: tap the one to enroll." : "No cow was found."));
  }
  choose(boxes.length === 1 ? boxes[0] : null);
  const whole = !boxes.length && button("Use the whole photo", () => choose([0, 0, view.width, view.height]));
  const draw = () => editBoxes(view, chosen.box ? [chosen.box] : [], { title: "Box her", verb: "Use this box", single: true }, ([her]) => {
    boxes = [...view.detections.map((found) => found.box).filter((one) => one !== chosen.box && one !== her), her];
    choose(her);
  });
  chosen.element = h(".card", picture, h(".row", advice, whole, button("Draw a box", draw), button("Leave out", () => drop(chosen))));
  return chosen;
}

export async function enroll(scope) {
  const cow = scope.id && (await get(`gallery/${scope.id}`));
  const picks = new Set(), shown = h(".grid"), problems = h(".stack.notes");
  const drop = (chosen) => (picks.delete(chosen), chosen.element.remove());
  const picker = cowPicker("Cow", { chosen: cow });
  let looking = 0;

  async function add(files) {
    fill(problems);
    looking += files.length;
    for (const file of files) {
      const waiting = shown.appendChild(h("p.quiet", `Looking at ${file.name}…`));
      try {
        const chosen = pick(file, await upload("identify", { image: file }, { picture: true }), drop);
        picks.add(chosen);
        waiting.before(chosen.element);
      } catch (error) {
        problems.append(h("p.notice.bad", `${file.name}: ${error.message}`));
      }
      waiting.remove();
      looking--;
    }
  }

  async function save({ name }) {
    const all = [...picks];
    if (looking) throw new Error("Wait until every photo has been looked at.");
    if (!all.length) throw new Error("Choose some photos first.");
    if (all.some((one) => !one.box)) throw new Error("Pick her in each photo, or leave that photo out.");
    const who = await picker.who();
    const enrolled = await upload("gallery", { ...who, name, images: all.map((one) => one.file), box: all.map((one) => JSON.stringify(one.box)) });
    location.hash = `#/cow/${enrolled.id}`;
    const summary = `enrolled ${count(enrolled.added, "photo")} of ${cowName(enrolled)}${enrolled.new_animal ? " (a new cow)" : ""}`;
    if (!enrolled.decision) return toast("She already has these photos.");
    announce({ id: enrolled.decision, summary }, enrolled.new_animal ? () => (location.hash = "#/herd") : scope.reload);
  }

  return [heading("Enroll photos"), form(save,
    picker.element, !cow?.name && field("Name, if she has none yet", "name"),
    filePicker("Take or choose photos", "All of one cow, from the side that your cameras see.", { accept: PHOTOS, multiple: true }, add),
    problems, shown, h(".row", submit("Enroll")))];
}
