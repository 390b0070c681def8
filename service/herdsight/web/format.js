// @ts-nocheck
// Times show in the farm's zone, wherever the browser is.

export const farm = {};

export const cowName = (cow) => (cow ? [cow.tag, cow.name].filter(Boolean).join(" ") : "unknown");
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

const inFarmZone = (options) => (time) =>
  new Date(time).toLocaleString(undefined, { ...options, timeZone: farm.timezone });

export const clock = inFarmZone({ timeStyle: "short" });
export const moment = inFarmZone({ dateStyle: "medium", timeStyle: "short" });
export const formatExactTime = inFarmZone({ dateStyle: "medium", timeStyle: "medium" });
export const today = () => new Date().toLocaleDateString("sv", { timeZone: farm.timezone });

const dayOf = inFarmZone({ dateStyle: "short" });
export const since = (time) => (dayOf(time) === dayOf(Date.now()) ? clock(time) : moment(time));

export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.round(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const placeName = (place) => (place.zone ? `${place.stream}: ${place.zone}` : place.stream);
export const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;
export const folded = (text) => text.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "");
