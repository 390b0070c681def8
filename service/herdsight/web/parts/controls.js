// @ts-nocheck
// Buttons, forms and dialogs that wait for their work, and say what went wrong.

import { fill, h } from "../dom.js";

let toastTimer;
const tried = async (work, ...values) => work(...values);

export function toast(text, { problem = false, undo = /** @type {?Function} */ (null) } = {}) {
  const element = document.querySelector("#toast");
  fill(element, text, undo && button("Undo", undo)).classList.toggle("problem", problem);
  element.hidePopover();
  element.showPopover();
  if (undo) holdStill(element.lastChild, () => {});
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.hidePopover(), problem || undo ? 10000 : 4000);
}

export const attempt = (work) =>
  tried(work).catch((error) => toast(error.message, { problem: true }));

export function button(label, work, classes = "") {
  async function onclick() {
    element.disabled = true;
    await attempt(work);
    element.disabled = false;
  }
  const element = h(`button.${classes}`, { type: "button", onclick }, label);
  return element;
}

/** What has just appeared under the finger takes no tap, so a double tap acts once. */
export async function holdStill(element, work) {
  element.holds = (element.holds ?? 0) + 1;
  element.inert = true;
  try {
    return await work();
  } finally {
    setTimeout(() => (element.inert = --element.holds > 0), 600);
  }
}

export const link = (label, href, classes = "") => h(`a.button.${classes}`, { href }, label);
export const heading = (title, ...actions) => h(".row", h("h1.grow", title), actions);
export const card = (title, ...content) => h("section.card", h("h2", title), content);
export const empty = (title, text, ...actions) =>
  h(".card.empty", h("h2", title), h("p.quiet", text), h(".row", actions));
export const figures = (entries) =>
  h(".figures", entries.map(([value, label, tone = ""]) => h(".card", h(`b.${tone}`, value), h("small", label))));

export function table(header, rows) {
  const line = (tag, cells) => h("tr", cells.map((cell) => h(tag, cell)));
  return h(".scrolls", h("table", h("thead", line("th", header)), h("tbody", rows.map((row) => line("td", row)))));
}

export function field(label, name, { hint, ...properties } = {}) {
  const input = h("input", { name, autocomplete: "off", ...properties });
  return properties.type === "checkbox" ? h("label", input, label) : h("label.grow", label, input, hint && h("small", hint));
}

export function choice(label, name, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("label.grow", label, h("select", { name }, options.map(option)));
}

/** Empty fields are null. */
export const valuesOf = (element) =>
  Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, value || null]));

/** `submit` gets the values, and those that the form had at first or when last saved. It returns false if it saved nothing. */
export function form(submit, ...content) {
  const problem = h("p.bad", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    const sender = element.querySelector("[type=submit]");
    if (sender.disabled) return;
    sender.disabled = true;
    fill(problem);
    const values = valuesOf(element);
    await tried(submit, values, savedValues).then((isSaved) => isSaved === false || (savedValues = values), (error) => fill(problem, error.message));
    sender.disabled = false;
  }
  const element = h("form.stack", { onsubmit }, content, problem);
  let savedValues = valuesOf(element);
  return element;
}

export const submit = (label, classes = "primary") => h(`button.${classes}`, { type: "submit" }, label);

/** Stays open, with the cause, if `work` fails. */
export function dialog(title, content, verb, work) {
  const buttons = h(".row", verb && submit(verb), button(verb ? "Cancel" : "Close", () => element.close()));
  const body = form((...values) => tried(work, ...values).then(() => element.close()), content, buttons);
  const element = h("dialog", { onclose: () => element.remove() }, h("h2", title), body);
  document.body.append(element);
  element.showModal();
  return element;
}

export function filePicker(label, hint, properties, take) {
  const give = (files) => files.length && attempt(() => take([...files]));
  const onchange = () => (give(input.files), (input.value = ""));
  const input = h("input", { type: "file", hidden: true, onchange, ...properties });
  const hover = (over) => (event) => (event.preventDefault(), area.classList.toggle("over", over));
  const ondrop = (event) => (hover(false)(event), give(event.dataTransfer.files));
  const events = { ondragover: hover(true), ondragleave: hover(false), ondrop };
  const area = h(".card.drop", events, input, button(label, () => input.click(), "primary"), h("small", hint));
  return area;
}

/** Fills `holder` from a paged list, and gives the button that fetches more. */
export async function paged(holder, fetchPage, render) {
  let cursor;
  const more = button("Show more", load);
  async function load() {
    const page = await fetchPage(cursor);
    holder.append(...page.items.map(render));
    more.hidden = !(cursor = page.next);
  }
  await load();
  return more;
}
