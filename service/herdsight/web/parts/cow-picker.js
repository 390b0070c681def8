// Says which cow is meant. Typed text never becomes a cow until the user has been asked.

import { list } from "../api.js";
import { fill, h } from "../dom.js";
import { cowName } from "../format.js";
import { attempt, button, field } from "./controls.js";

/**
 * @typedef {{ id: number, tag: string, name: ?string, eid?: ?string, national_id?: ?string,
 *   left?: boolean }} Cow
 * @typedef {{ animal: number } | { tag: string, new: true }} Who As the API takes it.
 */

const SUGGESTED = 5;
const plain = (/** @type {?string=} */ text) => (text ?? "").replace(/[\s.]/g, "").toLowerCase();

/** @type {(cow: Cow, text: string) => boolean} */
const isCalled = (cow, text) =>
  [cow.tag, cow.name, cowName(cow), cow.eid, cow.national_id].map(plain).includes(plain(text));

/**
 * The best matches first, and whether a cow in the herd wears the text as her tag.
 * @param {string} text
 * @param {number=} except
 */
async function search(text, except) {
  /** @type {Cow[][]} */
  const [wearers, alike] = await Promise.all([
    list("gallery", { tag: text }),
    list("gallery", { search: text, limit: 200 }),
  ]);
  const rank = (/** @type {Cow} */ cow) => (isCalled(cow, text) ? 0 : 2) + (cow.left ? 1 : 0);
  const others = alike.filter((cow) => cow.id !== wearers[0]?.id).sort((a, b) => rank(a) - rank(b));
  const cows = [...wearers, ...others].filter((cow) => cow.id !== except).slice(0, SUGGESTED);
  return { cows, taken: wearers.length > 0 };
}

/** @type {(cow: Cow, pick: (cow: Cow) => void) => HTMLElement} */
function cowButton(cow, pick) {
  const details = [cow.left && "has left", cow.eid, cow.national_id].filter(Boolean).join(" · ");
  return button([cowName(cow), h("small", details)], () => pick(cow));
}

/**
 * Gives null if the question is closed without an answer.
 * @param {string} text
 * @param {{ cows: Cow[], taken: boolean }} found
 * @param {boolean} mayAdd
 * @returns {Promise<?Who>}
 */
function ask(text, { cows, taken }, mayAdd) {
  return new Promise((resolve) => {
    const answer = (/** @type {?Who} */ who) => {
      resolve(who);
      question.remove();
    };
    const choices = cows.map((cow) => cowButton(cow, () => answer({ animal: cow.id })));
    const add = button(`Add a new cow with the tag ${text}`, () =>
      answer({ tag: text, new: true }),
    );
    const back = button("Go back", () => question.close());
    const question = h(
      "dialog",
      { onclose: () => answer(null) },
      h("h2", cows.length ? "Which cow do you mean?" : `No cow is known as ${text}`),
      h(".choices", choices),
      h(".row", mayAdd && !taken && add, back),
    );
    document.body.append(question);
    question.showModal();
    // Enter alone may agree to an exact match, but never to a guess or to a new cow.
    (cows.length && isCalled(cows[0], text) ? choices[0] : back).focus();
  });
}

/**
 * @param {string} label
 * @param {{ chosen?: ?Cow, mayAdd?: boolean, except?: number }} options
 * @returns {{ element: HTMLElement, who: () => Promise<Who> }}
 */
export function cowPicker(label, { chosen = null, mayAdd = true, except } = {}) {
  const suggestions = h(".choices");
  const typed = field(label, "cow", {
    hint: undefined,
    value: chosen ? cowName(chosen) : "",
    placeholder: "Tag, name or id",
    required: true,
    maxLength: 200,
    oninput: () => attempt(suggest),
  });
  const input = typed.querySelector("input");

  function pick(/** @type {Cow} */ cow) {
    chosen = cow;
    input.value = cowName(cow);
    fill(suggestions);
  }

  async function suggest() {
    const text = input.value.trim();
    chosen = null;
    const cows = text ? (await search(text, except)).cows : [];
    if (chosen || text !== input.value.trim()) return;
    fill(
      suggestions,
      cows.map((cow) => cowButton(cow, pick)),
    );
  }

  async function who() {
    if (chosen) return { animal: chosen.id };
    const text = input.value.trim();
    const answer = text && (await ask(text, await search(text, except), mayAdd));
    if (!answer) throw new Error("Say which cow she is.");
    return answer;
  }

  return { element: h(".stack.grow", typed, suggestions), who };
}
