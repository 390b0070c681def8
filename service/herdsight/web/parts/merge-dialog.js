// Merges one cow into another, and first shows the details that the merge would drop.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { cowName } from "../format.js";
import { dialog, table } from "./controls.js";
import { cowPicker } from "./cow-picker.js";
import { announce } from "./decisions.js";

/** @typedef {{ id: number, tag: string, name: ?string } & Record<string, unknown>} Cow */

const LABELS = { name: "Name", birth_date: "Born", sex: "Sex", group: "Group", notes: "Notes" };

/** @type {(cow: Cow, reload: () => unknown) => void} */
export function openMergeDialog(cow, reload) {
  const picker = cowPicker("She is the same cow as", { mayAdd: false, except: cow.id });
  const text = "Her photos and visits pass to the other cow, whose tag stays.";

  async function mergeInto(/** @type {Cow} */ target) {
    announce(await post("review/merge", { animal: cow.id, into: target.id }), reload);
    location.hash = `#/cow/${target.id}`;
  }

  dialog("Merge", [h("p", text), picker.element], "Merge", async () => {
    const { animal } = /** @type {{ animal: number }} */ (await picker.who());
    const [source, target] = await Promise.all([cow.id, animal].map((id) => get(`gallery/${id}`)));
    const conflicts = Object.entries(LABELS)
      .filter(([name]) => source[name] && target[name] && source[name] !== target[name])
      .map(([name, label]) => [label, target[name], h("s", source[name])]);
    if (!conflicts.length) return mergeInto(target);
    const rows = [["Tag", target.tag, h("s", source.tag)], ...conflicts];
    const content = table(["", "Stays", "Is dropped"], rows);
    dialog(`Keep the details of ${cowName(target)}?`, content, "Merge", () => mergeInto(target));
  });
}
