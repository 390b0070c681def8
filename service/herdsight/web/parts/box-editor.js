// Drawing, moving and deleting boxes on a picture, by mouse or finger. Leaflet zooms and drags.

import { h } from "../dom.js";
import { guardUnsavedEdits } from "../edits.js";
import { button, dialog, toast } from "./controls.js";

/** @typedef {[number, number, number, number]} Box x1, y1, x2, y2 */
/** @typedef {{picture: string, width: number, height: number}} View */
/** @typedef {{lat: number, lng: number}} Point */

const SHORTEST_DRAG = 8; // pixels of the screen; any less is a tap
const COLOURS = { plain: "#d97b00", chosen: "#2f8fff" };

/** @type {Promise<unknown> | undefined} */
let loading;

/** Leaflet comes without types. @returns {Promise<any>} */
async function leaflet() {
  /** @type {(tag: string, source: object) => Promise<unknown>} */
  const load = (tag, source) =>
    new Promise((onload, onerror) => document.head.append(h(tag, { ...source, onload, onerror })));
  loading ??= Promise.all([
    load("link", { rel: "stylesheet", href: "web/lib/leaflet.css" }),
    load("script", { src: "web/lib/leaflet.js" }),
  ]).catch(() => {
    loading = undefined;
    throw new Error("The box editor could not be loaded.");
  });
  await loading;
  return Reflect.get(window, "L");
}

/** A map's latitude grows upwards. @type {(x: number, y: number) => Point} */
const point = (x, y) => ({ lat: -y, lng: x });

/** @type {(box: Box) => Point[]} */
const corners = ([x1, y1, x2, y2]) => [point(x1, y1), point(x2, y2)];

/** @type {(box: Box) => number} */
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class Editor {
  /** Each box by its rectangle on the map. @type {Map<any, Box>} */
  boxes = new Map();
  /** @type {any} */
  chosen = null;

  /**
   * @param {any} L Leaflet
   * @param {HTMLElement} element
   * @param {View} view
   * @param {boolean} single A new box takes the place of the old one.
   */
  constructor(L, element, view, single) {
    this.L = L;
    this.view = view;
    this.single = single;
    const whole = corners([0, 0, view.width, view.height]);
    this.map = L.map(element, {
      crs: L.CRS.Simple,
      minZoom: -10,
      maxZoom: 3,
      zoomSnap: 0,
      maxBounds: whole,
      dragging: false, // dragging draws
      zoomControl: false, // it would hide a corner of the picture
      boxZoom: false,
      doubleClickZoom: false,
      attributionControl: false,
      zoomAnimation: false,
    }).fitBounds(whole);
    this.map.setMinZoom(this.map.getZoom());
    L.imageOverlay(view.picture, whole, { alt: "The picture to box" }).addTo(this.map);
    this.handles = L.layerGroup().addTo(this.map);
    this.listenForDrawing(element);
  }

  /** @param {Box} box */
  add(box) {
    for (const old of this.single ? this.boxes.keys() : []) this.remove(old);
    const style = { color: COLOURS.plain, weight: 2, fillOpacity: 0.08, interactive: false };
    const rectangle = this.L.rectangle(corners(box), style).addTo(this.map);
    this.boxes.set(rectangle, box);
    return rectangle;
  }

  /** @param {any} rectangle */
  remove(rectangle) {
    rectangle?.remove();
    this.boxes.delete(rectangle);
    this.choose(null);
  }

  /** Only the chosen box has handles, or a crowd would hide under them. @param {any} rectangle */
  choose(rectangle) {
    this.chosen?.setStyle({ color: COLOURS.plain });
    this.chosen = rectangle?.setStyle({ color: COLOURS.chosen });
    this.handles.clearLayers();
    const box = this.boxes.get(rectangle);
    if (!box) return;
    const [x1, y1, x2, y2] = box;
    for (const [x, farX] of [
      [x1, x2],
      [x2, x1],
    ]) {
      this.addHandle("corner", point(x, y1), (to) => this.between(to, point(farX, y2)));
      this.addHandle("corner", point(x, y2), (to) => this.between(to, point(farX, y1)));
    }
    this.addHandle("middle", point((x1 + x2) / 2, (y1 + y2) / 2), ({ lat, lng }) => {
      const [width, height] = [x2 - x1, y2 - y1];
      const left = clamp(lng - width / 2, 0, this.view.width - width);
      const top = clamp(-lat - height / 2, 0, this.view.height - height);
      return [left, top, left + width, top + height];
    });
  }

  /** @param {string} kind @param {Point} at @param {(to: Point) => Box} dragged */
  addHandle(kind, at, dragged) {
    const [rectangle, title] = [this.chosen, kind === "middle" ? "Move" : "Resize"];
    const icon = this.L.divIcon({ className: `handle ${kind}`, iconSize: [26, 26] });
    const handle = this.L.marker(at, { icon, title, draggable: true }).addTo(this.handles);
    handle.on("drag", () => {
      const box = dragged(handle.getLatLng());
      if (area(box) > 0) this.boxes.set(rectangle.setBounds(corners(box)), box);
    });
    handle.on("dragend", () => this.choose(rectangle));
  }

  /** Within the picture. @param {Point} first @param {Point} second @returns {Box} */
  between(first, second) {
    const xs = [first.lng, second.lng].map((x) => clamp(x, 0, this.view.width));
    const ys = [first.lat, second.lat].map((lat) => clamp(-lat, 0, this.view.height));
    return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  }

  /** @param {Point} at */
  smallestAt({ lat, lng }) {
    const holding = [...this.boxes].filter(
      ([, [x1, y1, x2, y2]]) => x1 <= lng && lng <= x2 && y1 <= -lat && -lat <= y2,
    );
    return holding.sort(([, a], [, b]) => area(a) - area(b))[0]?.[0];
  }

  /** @param {HTMLElement} element */
  listenForDrawing(element) {
    const sketch = this.L.rectangle(corners([0, 0, 0, 0]), { color: COLOURS.chosen, weight: 2 });
    /** @type {(event: PointerEvent) => Point} */
    const place = (event) => this.map.mouseEventToLatLng(event);
    /** @type {PointerEvent | null} */
    let press = null;
    const end = () => {
      press = null;
      sketch.remove();
    };
    element.onpointercancel = end;
    element.onpointerdown = (event) => {
      end(); // a second finger zooms
      const target = /** @type {Element} */ (event.target);
      if (!event.isPrimary || event.button || target.closest(".handle")) return;
      press = event;
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      if (press) sketch.setBounds([place(press), place(event)]).addTo(this.map);
    };
    element.onpointerup = (event) => {
      if (!press) return;
      const box = this.between(place(press), place(event));
      const sides = [event.clientX - press.clientX, event.clientY - press.clientY];
      const drawn = area(box) > 0 && sides.every((side) => Math.abs(side) >= SHORTEST_DRAG);
      this.choose(drawn ? this.add(box) : this.smallestAt(place(event)));
      end();
    };
  }
}

/**
 * Opens a dialog on the picture. Boxes are in the view's pixels.
 * @param {View} view
 * @param {Box[]} boxes
 * @param {{title: string, verb: string, single?: boolean, signal?: AbortSignal}} options
 *   `single` allows one box only. Nothing opens once `signal` is aborted.
 * @param {(boxes: Box[]) => unknown} save
 */
export async function editBoxes(view, boxes, { title, verb, single = false, signal }, save) {
  const L = await leaflet();
  if (signal?.aborted) return;
  const element = h(".box-editor", { style: { aspectRatio: `${view.width} / ${view.height}` } });
  const hint = h(
    "small",
    "Drag over a cow to box her. Tap a box to change it. Pinch or scroll to zoom.",
  );
  const deleteChosen = () =>
    editor.chosen ? editor.remove(editor.chosen) : toast("Tap the box to delete first.");
  const tools = h(".row", h(".grow", hint), button("Delete box", deleteChosen, "danger"));
  dialog(title, [element, tools], verb, () => {
    if (single && !editor.boxes.size) throw new Error("Drag a box over the cow first.");
    return save([...editor.boxes.values()]);
  });
  const editor = new Editor(L, element, view, single);
  const rectangles = boxes.map((box) => editor.add(box));
  if (rectangles.length === 1) editor.choose(rectangles[0]);
  const opened = element.closest("dialog");
  const serializeBoxes = () => JSON.stringify([...editor.boxes.values()]);
  const initialBoxes = serializeBoxes();
  guardUnsavedEdits(
    opened,
    () => serializeBoxes() !== initialBoxes,
    () => toast(`The boxes have changed. Press ${verb} or Cancel first.`),
  );
  opened.addEventListener("close", () => editor.map.remove());
  opened.addEventListener("keydown", (/** @type {KeyboardEvent} */ { key }) => {
    if (key === "Delete" || key === "Backspace") deleteChosen();
  });
}
