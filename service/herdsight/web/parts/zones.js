// @ts-nocheck
// Drawing zones, and areas to ignore, on a camera's picture.

import { get, list, patch, post, remove } from "../api.js";
import { fill, h, svg } from "../dom.js";
import { requireUniqueName, selectEdited } from "../edits.js";
import { button, card, choice, field, form, holdStill, submit, toast } from "./controls.js";
import { showView } from "./pictures.js";
import { zoneShapes } from "./zone-shapes.js";

function nearest(corners, [x, y]) {
  const distances = corners.map((corner) => Math.hypot(corner[0] - x, corner[1] - y));
  return distances.indexOf(Math.min(...distances));
}

export async function zoneEditor(scope, streamId) {
  const path = `streams/${streamId}/zones`;
  let zones = await list(path), corners = [], view = null, editing = null, moving = false;
  const save = submit("Add area"), cancel = Object.assign(button("Cancel", () => edit(null)), { hidden: true });
  const listed = h(".stack"), help = h("p.quiet");
  const picture = h(".picture.drawing", {
    onclick({ clientX, clientY }) {
      if (!view) return;
      const { left, top, width, height } = picture.getBoundingClientRect();
      // Near an edge means on it, which a finger cannot hit.
      const snapped = (share) => (share < 0.03 ? 0 : share > 0.97 ? 1 : +share.toFixed(4));
      const tapped = [snapped((clientX - left) / width), snapped((clientY - top) / height)];
      if (editing && moving) corners[nearest(corners, tapped)] = tapped;
      else corners.push(tapped);
      draw();
    },
  });

  function edit(zone) {
    [editing, corners, moving] = [zone, zone ? [...zone.points] : [], Boolean(zone)];
    Object.assign(editor.elements.zone, { value: zone?.name ?? "" });
    editor.elements.kind.value = zone?.kind ?? "other";
    Object.assign(editor.elements.ignore, { checked: Boolean(zone?.ignore), disabled: Boolean(zone) });
    fill(save, zone ? "Save area" : "Add area");
    cancel.hidden = !zone;
    draw();
    if (zone) help.scrollIntoView();
  }

  function draw() {
    moving &&= corners.length === editing.points.length;
    fill(help, moving ? "Tap where the nearest corner should go, or clear the area and draw it again. It keeps its history."
      : "Tap the corners of an area, in order around it. A cow is in it when her middle is, or at feed and water when her head is.");
    const shapes = zoneShapes(zones.filter((zone) => zone.id !== editing?.id),
      svg("polygon", { points: corners.join(" "), class: "drawn" }),
      corners.map(([x, y]) => svg("line", { x1: x, y1: y, x2: x, y2: y })));
    showView(picture, view, "Zones can be drawn once the camera sends a picture.", shapes);
  }

  async function takeOut(zone) {
    await remove(`${path}/${zone.id}`);
    if (zone.id === editing?.id) edit(null);
    await refresh();
    toast(`Removed ${zone.name}.`, { undo: () => post(`${path}/${zone.id}/restore`).then(refresh).then(() => toast("Undone.")) });
  }

  async function refresh() {
    zones = await list(path);
    fill(listed, zones.map((zone) => h(".row",
      h(".grow", zone.name, h("small", zone.ignore ? "Ignored" : "Time is counted")),
      h(".row", button("Edit", () => edit(zone)), button("Remove", () => holdStill(listed, () => takeOut(zone)), "danger")))));
    draw();
  }

  const editor = form(
    async ({ zone, ignore, kind }) => {
      if (corners.length < 3) throw new Error("Tap at least three corners on the picture first.");
      if (zone !== editing?.name) requireUniqueName("area of this camera", zone, await list(path), editing?.id);
      if (editing) await patch(`${path}/${editing.id}`, selectEdited({ name: zone, points: corners, kind }, editing));
      else await post(path, { name: zone, ignore: Boolean(ignore), points: corners, kind });
      edit(null);
      await refresh();
    },
    field("Name of the area", "zone", { required: true, placeholder: "Feed fence" }),
    choice("What is there", "kind", [["other", "Something else"], ["feed", "Feed"], ["water", "Water"], ["cubicle", "Cubicles"]]),
    field("Ignore animals here", "ignore", { type: "checkbox" }),
    h(".row", save, button("Undo corner", () => (corners.pop(), draw())), button("Clear", () => ((corners = []), draw())), cancel),
  );
  await refresh();
  await scope.every(2000, async () => view || ((view = await get(`streams/${streamId}/view`)) && draw()));
  return card("Zones", help, picture, editor, listed);
}
