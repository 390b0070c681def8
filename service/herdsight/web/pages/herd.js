// @ts-nocheck
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count, inOrder } from "../format.js";
import { saveHistoryState } from "../navigation.js";
import { attempt, button, choice, empty, field, heading, link, paged, valuesOf } from "../parts/controls.js";
import { cropUrl, image } from "../parts/pictures.js";

const tile = (cow) => h("a.tile", { href: `#/cow/${cow.id}` },
  cow.newest_photo ? image(cropUrl(cow.id, cow.newest_photo)) : h("div", h("small", "no photo")),
  h("div", h("b", cow.tag), " ", cow.name, h("small", cow.left ? `left ${cow.left_on}` : count(cow.photo_count, "photo"))));

const TILES_AT_ONCE = 60;
const ORDERS = {
  tag: ["Tag", () => 0],
  name: ["Name", (a, b) => !a.name - !b.name || inOrder(a.name ?? "", b.name ?? "")],
  photos: ["Fewest photos", (a, b) => a.photo_count - b.photo_count],
  newest: ["Newest", (a, b) => b.id - a.id],
};

async function everyCow(query) {
  const cows = [];
  for (let cursor = 0; cursor != null; ) {
    const page = await get("gallery", { ...query, cursor, limit: 1000 });
    cows.push(...page.items);
    cursor = page.next;
  }
  return cows;
}

export async function herd(scope) {
  const results = h(".stack"), kept = history.state ?? {};
  let asked = 0, typing;
  async function search() {
    const turn = ++asked, tiles = h(".tiles"), wanted = valuesOf(filters);
    const cows = await everyCow({ search: wanted.search, left: Boolean(wanted.left) });
    cows.sort((a, b) => ORDERS[wanted.order][1](a, b) || inOrder(a.tag, b.tag));
    function part(from = 0) {
      const to = Math.max(from + TILES_AT_ONCE, history.state?.tileCount ?? 0);
      if (from) saveHistoryState({ tileCount: to }); // for Back
      return { items: cows.slice(from, to), next: to < cows.length && to };
    }
    const departed = wanted.search && !wanted.left ? await everyCow({ search: wanted.search, left: true }) : [];
    const hint = departed.length > 0 && h(".row", h("p.quiet", `Also found: ${count(departed.length, "cow")} that left the herd.`), button("Show", () => filters.elements.left.click()));
    const more = await paged(tiles, part, tile), bare = cows.filter((cow) => !cow.photo_count).length;
    const total = h("p.quiet", count(cows.length, "cow"), wanted.search && " found", bare > 0 && !wanted.left && `, ${bare} without photos`);
    const none = wanted.search || wanted.left
      ? empty("No cow matches", "Try part of her tag, name or electronic id.")
      : empty("No cows yet", "Name them in Review as the camera sees them, enroll photos, or import the herd list.");
    if (turn === asked) fill(results, cows.length ? [total, tiles, more] : !hint && none, hint);
  }
  function oninput() {
    history.replaceState(valuesOf(filters), ""); // for Back
    clearTimeout(typing);
    typing = setTimeout(() => scope.signal.aborted || attempt(search), 150);
  }
  const filters = h("form.row", { oninput, onsubmit: () => false },
    field("Search", "search", { type: "search", maxLength: 200, placeholder: "Tag, name or id", value: kept.search ?? "" }),
    choice("Sort by", "order", Object.entries(ORDERS).map(([order, [text]]) => [order, text]), kept.order),
    field("Cows that have left", "left", { type: "checkbox", checked: Boolean(kept.left) }));
  await search();
  const exports = [["gallery?format=xlsx", "Excel"], ["gallery?format=csv", "CSV"], ["gallery?format=icar", "ICAR ADE"], ["gallery/export", "photos for wildlife-datasets"]];
  return [
    heading("Herd", link("Import a list", "#/import", "writes"), link("Enroll photos", "#/enroll", "primary.writes")),
    filters,
    results,
    h("p.quiet", "Download: ", exports.map(([href, text], place) => [place ? " · " : "", h("a", { href, download: "" }, text)])),
  ];
}
