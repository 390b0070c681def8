// @ts-nocheck
// Shows the page that the address names. A page is a function from its scope to its elements.

import { get, openSession } from "./api.js";
import { fill, h } from "./dom.js";
import { farm } from "./format.js";
import { startRouter } from "./navigation.js";
import { camera } from "./pages/camera.js";
import { cow } from "./pages/cow.js";
import { detector } from "./pages/detector.js";
import { enroll } from "./pages/enroll.js";
import { herd } from "./pages/herd.js";
import { identify } from "./pages/identify.js";
import { importList } from "./pages/import.js";
import { live } from "./pages/live.js";
import { model } from "./pages/model.js";
import { review } from "./pages/review.js";
import { settings } from "./pages/settings.js";
import { sources } from "./pages/sources.js";
import { today } from "./pages/today.js";
import { button, empty, toast } from "./parts/controls.js";
import { showNextStep } from "./parts/next-step.js";

const PAGES = { live, camera, detector, identify, herd, cow, enroll, import: importList, review, sources, today, model, settings };
const SECTIONS = { camera: "live", detector: "live", sources: "live", cow: "herd", enroll: "herd", import: "herd" };
const ONLY_CHANGE = ["camera", "detector", "enroll", "import"];
let leaving = new AbortController();

/** Runs `work` now and after each pause, until the page is left. A hidden tab asks for nothing. */
function repeat(signal, milliseconds, work) {
  async function turn() {
    if (signal.aborted) return;
    const failure = document.hidden ? null : await work().then(() => null, (error) => error);
    setTimeout(turn, failure ? 3000 : milliseconds);
  }
  return turn();
}

/** A sign-in link that is opened where another key is signed in. */
async function signInAnew(key) {
  history.replaceState(null, "", "#/live");
  const request = { method: "POST", headers: { Authorization: `Bearer ${key}` } };
  if (!(await fetch("session", request).then((reply) => reply.ok, () => false))) toast("That link's key is not right.", { problem: true });
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) await signInAnew(key);
  if (!location.hash.startsWith("#/")) history.replaceState(null, "", "#/live");
  const [, name, id] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a, .settings")) {
    link.ariaCurrent = link.hash === `#/${SECTIONS[name] ?? name}` ? "page" : null;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const scope = { signal, id: Number(id) || null, reload: show, every: (...task) => repeat(signal, ...task) };
  let content;
  try {
    const [session, preferences] = await Promise.all([openSession(), get("farm")]);
    Object.assign(farm, preferences);
    document.body.classList.toggle("read-only", session.read_only);
    if (!Object.hasOwn(PAGES, name)) throw new Error("There is no such page.");
    const page = session.read_only && ONLY_CHANGE.includes(name) ? () => empty("Your key is read-only", "This page is for making changes.") : PAGES[name];
    [content] = await Promise.all([page(scope), scope.every(5000, showNextStep)]);
  } catch (error) {
    content = empty("This page cannot be shown", h("span.bad", error.message), button("Try again", show));
  }
  if (signal.aborted) return;
  fill(document.querySelector("main"), content);
  document.title = `${document.querySelector("main h1")?.textContent ?? "Problem"} · herdsight`;
}

startRouter(show);
