// @ts-nocheck
// From the first camera to the first named cows, the next thing to do is always on show.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { link } from "./controls.js";

const FIRST_COWS = 5, DISMISSED = "next-step-dismissed";

function nextStep(farm) {
  if (farm.cows_with_photos >= FIRST_COWS || localStorage.getItem(DISMISSED)) return null;
  if (!farm.cameras && (farm.photos || ["#/identify", "#/enroll"].includes(location.hash))) {
    return ["Enroll your cows", `${count(farm.cows_with_photos, "cow")} with photos so far. A few photos of each are enough to start.`, "Enroll", "#/enroll"];
  }
  if (!farm.cameras) {
    return ["Step 1 of 3: add a camera", "Pick one that sees cows pass one at a time. Photos work too, under Herd.", "Add a camera", "#/camera"];
  }
  if (!farm.any_sighting) {
    return ["Step 2 of 3: collect cows", "Let the camera watch. Each cow that passes is kept for you to name.", "Watch", "#/live"];
  }
  const progress = `${farm.cows_with_photos} named so far. Each cow is learned within seconds of your answer.`;
  return ["Step 3 of 3: name your cows", progress, "Open Review", "#/review"];
}

export async function showNextStep() {
  const farm = await get("summary");
  const step = nextStep(farm);
  fill(document.querySelector("#warnings"), farm.warnings.join(". "));
  const holder = document.querySelector("#next-step");
  const shown = String([step, location.hash]);
  if (holder.dataset.shown === shown) return;
  holder.dataset.shown = shown;
  if (!step) return fill(holder);
  const [title, text, verb, href] = step;
  const onclick = () => (localStorage.setItem(DISMISSED, "yes"), fill(holder));
  const close = h("button.close", { onclick, ariaLabel: "Hide the set-up steps" }, "×");
  fill(holder, h(".notice.good.row", h(".grow", h("b", title), h("small", text)), location.hash !== href && link(verb, href, "primary"), close));
}
