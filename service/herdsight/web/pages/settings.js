// @ts-nocheck
import { get, list, patch, post, remove } from "../api.js";
import { h } from "../dom.js";
import { selectEdited } from "../edits.js";
import { count, farm, moment } from "../format.js";
import { button, card, choice, dialog, field, form, heading, submit, toast } from "../parts/controls.js";

function copyable(label, value, verb) {
  const input = h("input", { readOnly: true, value, onfocus: () => input.select() });
  // navigator.clipboard is absent on plain HTTP, which is how a farm's network serves this page.
  const copy = button(verb, () => (input.select(), (copy.textContent = document.execCommand("copy") ? "Copied" : "Copy it by hand")));
  return h(".row", h("label.grow", label, input), copy);
}

const showOnce = (title, secret, ...more) => dialog(title, [h("p", "Copy it now: it is not shown again."), copyable(title, secret, "Copy"), more]);

const entry = (title, note, verb, warning, work) => h(".row", h(".grow", title, h("small", note)),
  button(verb, () => dialog(`${verb} ${title}?`, h("p", warning), verb, work), "danger.writes"));

function farmCard() {
  const here = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = [...new Set([farm.timezone, here, ...Intl.supportedValuesOf("timeZone")])];
  const save = async (values, savedValues) => (Object.assign(farm, await patch("farm", selectEdited(values, savedValues))), toast("Saved."));
  return card("Farm", form(save, h("fieldset.stack", { disabled: document.body.classList.contains("read-only") },
    choice("Time zone", "timezone", zones.map((zone) => [zone, zone === here ? `${zone} (this device)` : zone]), farm.timezone),
    field("A cow is missing after this many hours", "missing_hours", {
      type: "number", required: true, min: 0.001, max: 240, step: "any", value: farm.missing_hours, hint: "Hours in which her camera was down do not count.",
    })),
    h(".row.writes", submit("Save"))));
}

function picturesCard({ megabytes, max_megabytes: room, max_days: days, oldest, oldest_unknown: unknown }) {
  return card("Pictures of visits",
    h("p", oldest ? `They reach back to ${moment(oldest)}${unknown ? `, and those of unknown cows to ${moment(unknown)}` : ""}.` : "None are stored."),
    h("p.quiet", `They take ${Math.round(megabytes)} of ${room} MB, and are kept for up to ${count(days, "day")} of running. When room is short, those for review and the newest stay, and then one of each cow a day.`));
}

function keysCard({ reload }, keys) {
  const add = () => dialog("New key", [field("Who or what is it for?", "name", { required: true }), field("It may only read", "reads", { type: "checkbox" })], "Make key", async ({ name, reads }) => {
    const made = await post("keys", { name, read_only: Boolean(reads) });
    await reload();
    const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
    showOnce("The new key", made.key, copyable("Sign-in link", new URL(`#key=${encodeURIComponent(made.key)}`, location.href).href, "Copy link"),
      local && h("small", `For another device, put this computer's network address in place of ${location.hostname}.`));
  });
  return card("Keys", h("p.quiet", "Give each person and program its own."),
    keys.map((key) => entry(key.name, `${key.read_only ? "Reads only" : "Reads and changes"}, since ${moment(key.created_at)}`, "Revoke",
      "Whoever uses it is shut out at once.", () => remove(`keys/${key.id}`).then(reload))),
    h(".row.writes", button("New key", add)));
}

function eventsCard({ reload }, destinations) {
  const add = () => dialog("Send events to", [
    field("Address", "url", { required: true, placeholder: "mqtt://192.168.1.5 or https://…", hint: "An MQTT broker, such as Home Assistant's, a webhook, or a phone: ntfys://ntfy.sh/your-topic." }),
    h(".row", field("Broker's username", "username"), field("Broker's password", "password", { type: "password", autocomplete: "new-password" })),
  ], "Add", async (values) => {
    const made = await post("destinations", values);
    await reload();
    if (made.secret) showOnce("The webhook's signing secret", made.secret);
  });
  const state = (to) => to.last_error ? h("span.bad", `${to.last_error}; ${count(to.waiting, "event")} waiting`) : `${count(to.waiting, "event")} waiting`;
  return card("Events", h("p.quiet", "Tell a phone or other systems when a cow needs a look, is seen, is missing or enters a zone, and when a camera is down."),
    destinations.map((to) => entry(to.url, state(to), "Remove", "Events that still wait for it are dropped.", () => remove(`destinations/${to.id}`).then(reload))),
    h(".row.writes", button("Add a broker or webhook", add)));
}

export async function settings(scope) {
  const [keys, destinations, reach] = await Promise.all([list("keys"), list("destinations"), get("sightings/snapshots")]);
  return [
    heading("Settings", h("a.button", { href: "docs" }, "API"), button("Sign out", () => remove("session").then(() => location.reload()))),
    h(".grid", h(".stack", farmCard(), picturesCard(reach)), h(".stack", eventsCard(scope, destinations), keysCard(scope, keys))),
  ];
}
