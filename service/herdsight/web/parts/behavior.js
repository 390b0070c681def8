// The attention list and time budgets.
import { get, list, post } from "../api.js";
import { h, svg } from "../dom.js";
import { cowName, duration, moment, percent, placeName } from "../format.js";
import { button, card, table } from "./controls.js";
import { image } from "./pictures.js";

/**
 * @typedef {{ id: number, tag: string, name: ?string }} Animal
 * @typedef {{ id: number, animal: Animal, reason: string, baseline: number, history: (number | null)[] }} AttentionItem
 * @typedef {{ start: string, lying: number, standing: number, feeding: number, drinking: number,
 *   unobserved: number, named_share: ?number }} Budget
 * @typedef {Budget & { stream: { name: string }, lying_share: ?number }} CameraBudget
 */

const MAX_ITEMS = 6;
const BAR_WIDTH = 14;
const PLOT_HEIGHT = 48;

/** @param {AttentionItem} item */
function renderHistoryPlot({ history, baseline }) {
  const maximum = Math.max(baseline, ...history.map(Number), 1);
  const toY = (/** @type {number} */ minutes) => PLOT_HEIGHT * (1 - (0.95 * minutes) / maximum);
  const width = history.length * BAR_WIDTH;
  const bars = history.map((minutes, index) => {
    if (minutes === null) return null;
    const top = Math.min(toY(minutes), PLOT_HEIGHT - 1);
    const shape = { x: index * BAR_WIDTH, y: top, width: BAR_WIDTH - 3, height: PLOT_HEIGHT - top };
    return svg("rect", { ...shape, class: index === history.length - 1 ? "partial" : "bar" });
  });
  const label = "Her last two weeks. The dashed line is her usual day.";
  return svg(
    "svg",
    {
      class: "plot history",
      viewBox: [0, 0, width, PLOT_HEIGHT],
      role: "img",
      "aria-label": label,
    },
    bars,
    svg("line", { x1: 0, x2: width, y1: toY(baseline), y2: toY(baseline), class: "usual" }),
  );
}

/** @type {(item: AttentionItem, refresh: () => unknown) => Promise<HTMLElement>} */
async function renderAttentionItem(item, refresh) {
  const path = `gallery/${item.animal.id}`;
  const [animal, location] = await Promise.all([get(path), get(`${path}/whereabouts`)]);
  const photoUrl = animal.newest_photo && `${path}/photos/${animal.newest_photo}/crop`;
  const imageUrl = location?.picture?.slice(1) ?? photoUrl;
  const area = location && placeName({ stream: location.stream.name, zone: location.zone?.name });
  const acknowledge = () => post(`attention/${item.id}/acknowledge`).then(refresh);
  return h(
    ".notice.row.warn.changed",
    imageUrl && h(".tile", image(imageUrl)),
    h(
      ".grow",
      h("a", { href: `#/cow/${animal.id}` }, h("b", cowName(animal))),
      h("p", item.reason),
      area &&
        h("small", location.now ? `Now at ${area}` : `Last seen ${moment(location.time)}, ${area}`),
    ),
    renderHistoryPlot(item),
    button("Checked", acknowledge, "writes"),
  );
}

/** @param {() => unknown} refresh */
export async function renderAttentionItems(refresh) {
  const /** @type {AttentionItem[]} */ items = await list("attention");
  if (!items.length) return [];
  const shown = items.slice(0, MAX_ITEMS).map((item) => renderAttentionItem(item, refresh));
  const hiddenCount = items.length - MAX_ITEMS;
  const note = "A change of behaviour is a reason to look, and no diagnosis.";
  return [
    ...(await Promise.all(shown)),
    h("small", hiddenCount > 0 && `And ${hiddenCount} more. `, note),
  ];
}

/** @param {Budget} budget */
const sumClassified = (budget) => budget.lying + budget.standing + budget.feeding + budget.drinking;

/** @param {{ start: string, end: string }} day */
export async function renderCameraBudgets({ start, end }) {
  const budgets = await get("reports/time-budget", { since: start, until: end });
  const /** @type {CameraBudget[]} */ cameras = budgets.cameras.filter(sumClassified);
  const rows = cameras.map((budget) => [
    budget.stream.name,
    percent(budget.lying_share),
    percent(budget.feeding / sumClassified(budget)),
    percent(budget.named_share),
  ]);
  return (
    rows.length > 0 &&
    card("How the cows spend the day", table(["Camera", "Lying", "Feeding", "Named"], rows))
  );
}

/** @param {number} animalId */
export async function renderAnimalBudgets(animalId) {
  const /** @type {Budget[]} */ budgets = await list("reports/time-budget", { animal: animalId });
  const rows = budgets
    .toReversed()
    .map((budget) => [
      budget.start.slice(5, 10),
      ...[budget.lying, budget.feeding, budget.unobserved].map((minutes) => duration(60 * minutes)),
    ]);
  return (
    budgets.some(sumClassified) &&
    card("Her time budget", table(["Day", "Lying", "Feeding", "Not observed"], rows))
  );
}
