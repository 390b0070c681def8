// @ts-nocheck
import { get, list } from "../api.js";
import { fill, h } from "../dom.js";
import { downSince, isDown } from "../parts/attention.js";
import { card, empty, heading, link } from "../parts/controls.js";
import { standInNotice, teachingSuggestion } from "../parts/detector-notices.js";
import { image, namedBoxes, showView } from "../parts/pictures.js";
import { renderVisitTile } from "../parts/visits.js";
import { zoneShapes } from "../parts/zone-shapes.js";

const STATES = {
  connecting: "Connecting…", reconnecting: "Down", waiting: "Waiting for frames", disabled: "Switched off",
};

function cameraCard(scope, stream, side) {
  const picture = showView(h(".picture.live"), null, STATES[stream.state] ?? "…"), state = h("small");
  let latest = stream, visible = false, zones = [], otherwise = STATES[stream.state] ?? "…";
  scope.every(30_000, async () => (zones = await list(`streams/${stream.id}/zones`)));
  const watcher = new IntersectionObserver((changes) => (visible = changes.at(-1).isIntersecting));
  watcher.observe(picture);
  scope.signal.addEventListener("abort", () => watcher.disconnect());
  // Polled, since a browser would run out of connections on a video stream for each camera.
  scope.every(250, async () => {
    if (!visible) return;
    const view = latest.state === "running" && (await get(`streams/${stream.id}/view`, { side }));
    showView(picture, view, otherwise, zoneShapes(zones), view && namedBoxes(view));
    if (view) picture.style.setProperty("--shape", view.width / view.height);
  });
  function update(status, lastWatched) {
    const down = isDown(status, lastWatched);
    latest = status;
    otherwise = down ? downSince(lastWatched[status.id]) : STATES[status.state] ?? "…";
    const rate = `${status.frame_rate.toFixed(1)} frames a second`;
    const running = status.still ? "Nothing is moving" : rate;
    fill(state, down ? h("span.bad", otherwise, status.last_error && `: ${status.last_error}`) : status.last_error ? h("span.bad", status.last_error) : STATES[status.state] ?? running);
  }
  const title = h(".row", h(".grow", h("h2", stream.name), state), link("Set up", `#/camera/${stream.id}`, "writes"));
  return { update, element: h("section.card", title, picture, teachingSuggestion(scope, stream.id)) };
}

const sightingTile = (sighting) => renderVisitTile(sighting, Date.now() - new Date(sighting.start) < 864e5);

export async function live(scope) {
  const streams = await list("streams");
  const add = [link("Recordings and tag reads", "#/sources"), link("Add a camera", "#/camera", "writes")];
  if (!streams.length) return [heading("Live"), standInNotice(scope), empty("No camera yet", "Cameras show here, with each cow's name.", add)];
  const cards = new Map(streams.map((stream) => [stream.id, cameraCard(scope, stream, streams.length > 4 ? 640 : streams.length > 1 ? 960 : 1280)]));
  const latest = h(".tiles");
  let shown;
  await scope.every(2000, async () => {
    const until = new Date(Date.now() + 86_400_000).toISOString(); // or visits stored under a clock that ran ahead would stay on top
    const [statuses, sightings] = await Promise.all([list("streams"), list("sightings", { limit: 12, until })]);
    if (statuses.length !== cards.size || statuses.some((status) => !cards.has(status.id))) return scope.signal.aborted || scope.reload();
    const watched = statuses.some((status) => !["running", "disabled"].includes(status.state)) ? (await get("summary")).last_watched : {};
    for (const status of statuses) cards.get(status.id).update(status, watched);
    const now = JSON.stringify(sightings.map((one) => [one.id, one.animal, one.likely?.id, one.ongoing]));
    if (now !== shown) fill(latest, sightings.length ? sightings.map(sightingTile) : h("p.quiet", "None yet."));
    shown = now;
  });
  return [heading("Live", add), standInNotice(scope), h(".grid.cameras", [...cards.values()].map((one) => one.element)), card("Latest visits", latest)];
}
