// @ts-nocheck
import { upload } from "../api.js";
import { fill, h } from "../dom.js";
import { count, cowName } from "../format.js";
import { attempt, button, card, choice, field, figures, filePicker, heading, paged, table, toast, valuesOf } from "../parts/controls.js";
import { renderImports } from "../parts/imports.js";
import { renderDateOrder, renderEncoding, renderLineToggle } from "../parts/table-options.js";

const ACTIONS = { error: ["Error", "bad"], change: ["Change", "warn"], add: ["Add", "good"], none: ["No change", "quiet"] };
const FIELDS = { tag: "Tag", name: "Name", eid: "Electronic id", national_id: "National id", birth_date: "Born", sex: "Sex", left_on: "Left", group: "Group", notes: "Notes" };
const ROWS_SHOWN = 200;

export async function importList(scope) {
  let file, chosen = {}, lines = {}, asked = 0;
  const preview = h(".stack", await renderImports({ kind: "herd_list" }, scope.reload));
  const options = h("form.row", { onchange: () => file && attempt(() => send(false)), onsubmit: () => false }, renderDateOrder(), renderEncoding(), field("Sheet, if there are several", "sheet"));
  const more = h("details", h("summary", "Dates, letters and sheets"), options);
  const overruleLine = (line, isRead) => ((lines[line] = isRead), attempt(() => send(false)));

  function columnChooser(headings, columns) {
    const onchange = ({ target }) => {
      // A column fills one field, though an id may serve as the tag too.
      for (const part in chosen) if (chosen[part] === target.value && ![part, target.name].includes("tag")) delete chosen[part];
      chosen[target.name] = target.value || null;
      attempt(() => send(false)).then(() => preview.querySelector(`[name=${target.name}]`)?.focus());
    };
    const offered = [["", "None"], ...headings.map((title) => [title, title])];
    return card("Columns", h(".columns", { onchange }, Object.entries(FIELDS).map(([part, label]) => choice(label, part, offered, columns[part]))),
      h("small", "Once you import, your choice is remembered for the next list with these headings."));
  }

  async function send(apply) {
    const turn = ++asked;
    let report;
    try {
      report = await upload("gallery/import", { file, apply, columns: JSON.stringify(chosen), lines: JSON.stringify(lines), ...valuesOf(options) });
    } catch (error) {
      const headings = error.cause?.headings;
      const absentFields = Object.keys(chosen).filter((part) => headings && chosen[part] && !headings.includes(chosen[part]));
      if (absentFields.length && !apply) { // a file with other headings was chosen
        for (const part of absentFields) delete chosen[part];
        return send(false);
      }
      more.open ||= /sheets|code page/.test(error.message);
      return turn === asked && fill(preview, h("p.notice.bad", { role: "alert" }, error.message), headings?.length > 0 && columnChooser(headings, chosen));
    }
    const { counts, skipped } = report;
    if (report.applied) {
      toast(`Added ${counts.add}, changed ${counts.change}.`);
      return (location.hash = "#/herd");
    }
    if (turn !== asked) return;
    const rows = Object.keys(ACTIONS).flatMap((action) => report.rows.filter((row) => row.action === action).sort((a, b) => !a.notes.length - !b.notes.length));
    more.open ||= rows.some((row) => row.notes.some((note) => note.includes("reads two ways")));
    const details = (row) => [row.eid, row.national_id, row.sex, row.group, row.birth_date && `born ${row.birth_date}`, row.left_on && `left ${row.left_on}`].filter(Boolean).join(" · ");
    const cells = (row) => [renderLineToggle(row.line, true, overruleLine), [cowName(row), h("small", details(row))], [h(`span.${ACTIONS[row.action][1]}`, ACTIONS[row.action][0]), h("small", row.notes.join("; "))]];
    const skips = table(["Line", "Text", "Why"], []);
    const moreSkips = await paged(skips.querySelector("tbody"), (from = 0, to = from + ROWS_SHOWN) => ({ items: skipped.slice(from, to), next: to < skipped.length && to }),
      ({ line, text, reason }) => h("tr", [/headings/.test(reason) ? line : renderLineToggle(line, false, overruleLine), text, reason].map((cell) => h("td", cell))));
    fill(preview,
      figures([[counts.add, "to add"], [counts.change, "to change"], [counts.none, "unchanged"], [counts.error, "in error", counts.error ? "bad" : ""]]),
      counts.error > 0 && h("p.notice.bad", "Nothing is imported while a row is in error. Choose other columns, or mend the file and choose it again."),
      !rows.length && h("p.notice.warn", "The file lists no animals."),
      columnChooser(report.headings, report.columns),
      skipped.length > 0 && card(`${count(skipped.length, "line")} skipped`, skips, moreSkips),
      card(file.name,
        table(["Line", "Cow", "Outcome"], rows.slice(0, ROWS_SHOWN).map(cells)),
        rows.length > ROWS_SHOWN && h("small", `and ${rows.length - ROWS_SHOWN} more`)),
      !counts.error && rows.length > 0 && h(".row", h(".grow", `Adds ${count(counts.add, "cow")} and changes ${counts.change}.`), button(`Import ${count(rows.length, "row")}`, () => send(true), "primary")));
  }

  const hint = "Excel, OpenDocument or CSV, as your herd program saves it. You see a preview before anything changes.";
  const picker = filePicker("Choose the list", hint, { accept: ".csv,.tsv,.txt,.xlsx,.xls,.ods" }, ([one]) => ((file = one), (lines = {}), send(false)));
  return [heading("Import the herd list"), picker, more, preview];
}
