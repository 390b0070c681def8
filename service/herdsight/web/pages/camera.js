// @ts-nocheck
import { get, list, patch, post, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { requireUniqueName, selectEdited } from "../edits.js";
import { renderCertificateNotice } from "../parts/certificate.js";
import { button, card, choice, dialog, field, form, heading, link, submit, valuesOf } from "../parts/controls.js";
import { showView } from "../parts/pictures.js";
import { findStreams } from "../parts/stream-finder.js";
import { zoneEditor } from "../parts/zones.js";

const SIZES = [["", "Usual"], ["640", "640: farther cows"], ["960", "960"], ["1280", "1280: very far cows, slow"]];
const TURNS = [["0", "Not at all"], ["90", "A quarter to the right"], ["180", "Upside down"], ["270", "A quarter to the left"]];

const hostOf = (url) => url?.toLowerCase().match(/:\/\/(?:[^/]*@)?(\[.*?\]|[^:/?]*)/)?.[1];

function asFields({ password, fps, enabled, detector_size: size, rotation, groups, ...rest }) {
  const numbers = { fps: Number(fps), detector_size: size && Number(size), rotation: Number(rotation) };
  return { ...rest, ...numbers, groups: groups?.split(",").map((group) => group.trim()).filter(Boolean) ?? [], enabled: Boolean(enabled), ...(password && { password }) };
}

export async function camera(scope) {
  const { id } = scope;
  const [stream, detectors] = await Promise.all([id ? get(`streams/${id}`) : { fps: 5, enabled: true }, list("detectors")]);
  const outcome = h(".stack", { role: "status" });
  const sizes = [...SIZES, ...(stream.detector_size && !SIZES.some(([size]) => size == stream.detector_size) ? [[`${stream.detector_size}`, stream.detector_size]] : [])];

  async function tryIt() {
    if (hostAlone()) return find();
    fill(outcome, h("p.quiet", "Trying…"));
    const { url, username, password, rotation } = asFields(valuesOf(editor));
    const tried = await post("streams/test", { url, username, password, rotation }, { stream: id }).finally(() => fill(outcome));
    if (!tried.ok && isHomePage()) return find();
    fill(outcome, tried.ok
      ? [h("p.notice.good", `It works: ${tried.width} × ${tried.height} pixels.`), showView(h(".picture"), tried)]
      : h("p.notice.bad", `It does not work: ${tried.cause}.`));
    outcome.scrollIntoView({ block: "nearest" });
  }

  function find() {
    const { url, username, password } = valuesOf(editor);
    return findStreams(outcome, { url, username, password }, id, (found) => (editor.elements.url.value = found));
  }

  // A host alone is not yet a stream.
  const hostAlone = () => /^[^/]+$/.test(editor.elements.url.value.trim());

  // An address without a path is usually a camera's home page, but some cameras stream there.
  const isHomePage = () => /^https?:\/\/[^/?]+\/?(#.*)?$/i.test(editor.elements.url.value.trim());

  async function save(values, initialValues) {
    const fields = asFields(values), changes = id ? selectEdited(fields, asFields(initialValues)) : fields;
    if (changes.name) requireUniqueName("camera", changes.name, await list("streams"), id);
    const { url, username, password } = fields;
    const needsSearch = hostAlone() || (changes.url && isHomePage() && !(await post("streams/test", { url, username, password }, { stream: id })).ok);
    if (needsSearch) return find().then(() => false);
    // A new host forgets the stored login, so the username goes with the address.
    await (id ? patch(`streams/${id}`, { ...changes, ...(changes.url && { username }) }) : post("streams", fields));
    location.hash = "#/live";
  }

  const editor = form(
    save,
    field("Name", "name", { required: true, value: stream.name ?? "", placeholder: "Lane to the parlour" }),
    field("Address", "url", {
      required: !id, value: stream.url ?? "", inputMode: "url", placeholder: "192.168.1.20",
      hint: `The camera's or recorder's own, or a stream's whole RTSP or HTTP address.${stream.url?.includes("***") ? " Leave *** to keep the hidden part." : ""}`,
      oninput: ({ target }) => {
        if (id) editor.elements.password.placeholder = hostOf(target.value) === hostOf(stream.url) ? "unchanged" : "type it again for this host";
      },
    }),
    h(".row",
      field("Username", "username", { value: stream.username ?? "" }),
      field("Password", "password", { type: "password", autocomplete: "new-password", placeholder: id ? "unchanged" : "" })),
    h("details", h("summary", "More"), h(".stack",
      field("Frames to analyse a second", "fps", { type: "number", required: true, min: 0.01, max: 60, step: "any", value: stream.fps }),
      choice("Turn the picture", "rotation", TURNS, String(stream.rotation ?? 0)),
      choice("Detector", "detector", [["", "The farm's default"], ...detectors.map((name) => [name, name])], stream.detector),
      choice("Detail", "detector_size", sizes, String(stream.detector_size)),
      field("Groups that it watches", "groups", { value: stream.groups?.join(", ") ?? "", hint: "With commas between. Leave it empty for any cow." }),
      field("Switched on", "enabled", { type: "checkbox", checked: stream.enabled }))),
    h(".row", button("Find streams", find), button("Test connection", tryIt), submit("Save")),
    outcome,
    !id && h("small", "Some whole frames are kept, and they can show people. With the setting frames_per_camera = 0, none is kept for teaching."),
  );
  const forget = () => dialog("Remove this camera?", h("p", "What it has seen stays."), "Remove", async () => {
    await remove(`streams/${id}`);
    location.hash = "#/live";
  });
  return [
    heading(id ? stream.name : "Add a camera", id && link("Find more cows", `#/detector/${id}`), id && button("Remove camera", forget, "danger")),
    renderCertificateNotice(stream, scope.reload),
    h(".grid", card("Connection", editor), id && (await zoneEditor(scope, id))),
  ];
}
