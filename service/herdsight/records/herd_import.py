"""Imports a herd list, as herd software and spreadsheets save it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from herdsight.records.columns import (
    ColumnReport,
    SkippedLine,
    TableOptions,
    TableSchema,
    list_header_lines,
    locate_table,
    match_columns,
    normalize_heading,
)
from herdsight.records.footers import find_footer_reasons
from herdsight.records.tables.cells import clean_cell, restore_eid
from herdsight.records.tables.reader import Table
from herdsight.records.timestamps import DateOrder, infer_date_order, parse_timestamp
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd import identifiers
from herdsight_gallery.herd.herd_list import HerdListEntry, import_herd_list
from herdsight_gallery.registry import Registry

MAX_MEGABYTES, MAX_ROWS = 20, 50_000
_SEXES = {
    "female": "f female cow heifer h v vrouwelijk koe vaars w weiblich kuh farse femelle hembra",
    "male": "m male bull b steer bullock mannelijk stier mannlich bulle ochse macho",
}
_HI_TIER_SEXES = {"1": "male", "2": "female"}  # other programs number them the other way round
_MAX_FARM_NUMBER_LENGTH = 6
_COUNTER_HEADINGS = ("id", "number", "no", "nr")  # such a column may only count the rows
_DATE_FIELDS = ("birth_date", "left_on")
_HEADINGS = {
    "tag": "tag managementtag managementnumber managementno cownumber cowno cownr cowid "
    "animalnumber animalno linenumber lineno visualid vid visualtag tagnumber tagno tagid idtag "
    "werknummer diernummer diernr koenummer koenr stallnummer stallnr tiernummer tiernr kuhnummer "
    "kuhnr farmidanimal animalid id cow number no nr",
    "name": "name cowname animalname barnname bname naam diernaam tiername nom nombre nickname",
    "eid": "eid electronicid rfid naitrfid eidnumber eidtag eidno rfidnumber rfidtag transponder",
    "national_id": "nationalid officialid officialtag lifenumber lifeno animallifeno "
    "animallifenumber lifetimeid levensnummer levensnr lebensnummer lom lomx ohrmarke "
    "ohrmarkennummer eartag eartagnumber eartagno naitvisualtagnumber naitvisualid birthid usda",
    "birth_date": "birthdate dateofbirth dob born bdat birthday geboortedatum geburtsdatum "
    "gebdatr gebdat gebdatum",
    "sex": "sex gender gendr geslacht geschlecht geschlr geschlx sexe sexo",
    "left_on": "lefton left dateleft leavingdate exitdate dateoff offdate datemovedoff culldate "
    "datesold solddate dateofdeath deathdate ardat archived afvoerdatum abgangsdatum abgadat",
    "group": "group pen groupname groupnumber groupno penname pennumber penno groep gruppe",
    "notes": "notes note remarks remark comments comment opmerking opmerkingen bemerkung",
}


def _complete_columns(columns: dict[str, int]) -> dict[str, int]:
    """Without a tag column, a permanent id serves as the tag."""
    sources = [name for name in ("tag", "national_id", "eid") if name in columns]
    return {**columns, "tag": columns[sources[0]]} if sources else {}


HERD_SCHEMA = TableSchema(
    _HEADINGS,
    _complete_columns,
    "no row has a heading for the tag, such as 'Tag': choose its column",
    MAX_ROWS,
)


@dataclass(frozen=True)
class ImportReport(ColumnReport):
    applied: bool
    counts: dict[str, int]
    rows: list[HerdListEntry]
    skipped: list[SkippedLine]
    import_id: int | None  # None: nothing was changed


def import_herd(
    registry: Registry,
    data: bytes,
    options: TableOptions,
    apply: bool = False,
    name: str | None = None,
) -> ImportReport:
    """Preview or apply a list. An applied column choice is remembered for the same headings."""
    table, choice = locate_table(data, HERD_SCHEMA, options, registry.preferences)
    table, skipped = _select_animal_rows(table, options)
    if "tag" not in choice and _is_row_counter(table):
        table = replace(
            table, columns=match_columns(HERD_SCHEMA, table.header, {**choice, "tag": None})
        )
    entries = _parse_entries(table, options.date_order)
    outcomes, import_id = import_herd_list(registry.database, entries, apply, name)
    counts, columns = (
        Counter(outcome.action for outcome in outcomes),
        ColumnReport.from_table(table),
    )
    if (applied := apply and not counts["error"]) and options.columns and choice:
        registry.preferences.save_column_choice(columns.headings, choice)
    return ImportReport(
        **vars(columns),
        applied=applied,
        counts={action: counts[action] for action in ("add", "change", "none", "error")},
        rows=outcomes,
        skipped=skipped,
        import_id=import_id,
    )


def _select_animal_rows(table: Table, options: TableOptions) -> tuple[Table, list[SkippedLine]]:
    rows, skipped = [], list_header_lines(table)
    for row, reason in zip(table.rows, find_footer_reasons(table), strict=True):
        if options.lines.get(row[0], not reason):
            rows.append(row)
        else:
            skipped.append(SkippedLine.from_row(row, reason or "left out by choice"))
    return replace(table, rows=rows), sorted(skipped, key=lambda line: line.line)


def _is_row_counter(table: Table) -> bool:
    """Whether the tags are just 1, 2, 3 under a vague heading, beside a column of real ids."""
    tags = [table.get_fields(cells).get("tag", "") for _, cells in table.rows]
    return (
        normalize_heading(table.header[table.columns["tag"]]) in _COUNTER_HEADINGS
        and not table.columns.keys().isdisjoint(("national_id", "eid"))
        and any(tags == [str(first + index) for index in range(len(tags))] for first in (0, 1))
    )


def _parse_entries(table: Table, order: DateOrder | None) -> list[HerdListEntry]:
    headings = {
        name: normalize_heading(table.header[index]) for name, index in table.columns.items()
    }
    rows = [_read_values(table, headings, cells) for _, cells in table.rows]
    order = order or infer_date_order(row.get(name, "") for row in rows for name in _DATE_FIELDS)
    return [
        _parse_entry(line, row, order, has_extra_cells=any(cells[len(table.header) :]))
        for (line, cells), row in zip(table.rows, rows, strict=True)
    ]


def _read_values(table: Table, headings: dict[str, str], cells: Sequence[str]) -> dict[str, str]:
    """Return a row's nonempty fields, with the conventions of particular programs converted."""
    fields = table.get_fields(cells)
    row = {name: value for name, text in fields.items() if (value := clean_cell(text))}
    if headings.get("sex") == "geschlr" and row.get("sex") in _HI_TIER_SEXES:
        row["sex"] = _HI_TIER_SEXES[row["sex"]]
    if headings.get("left_on") == "archived" and row.get("left_on", "").lower() in ("0", "false"):
        del row["left_on"]
    is_short = len(row.get("national_id", "")) <= _MAX_FARM_NUMBER_LENGTH
    if is_short and table.columns["tag"] == table.columns.get("national_id"):
        row.pop("national_id", None)  # farms reuse such an ear tag
    farm_os_name = row.get("name") if headings["tag"] == "idtag" else None  # its tag is optional
    row.setdefault(
        "tag", row.get("national_id") or row.get("eid") or farm_os_name or fields.get("tag", "")
    )
    return row


def _parse_entry(
    line: int, row: dict[str, str], order: DateOrder | None, has_extra_cells: bool
) -> HerdListEntry:
    parsers: dict[str, Callable[[str], str | date | None]] = {
        "tag": _parse_tag,
        "name": identifiers.clean_name,
        "eid": identifiers.clean_eid,
        "national_id": identifiers.clean_national_id,
        "sex": _parse_sex,
        "group": identifiers.clean_group,
        "notes": identifiers.clean_notes,
        **dict.fromkeys(_DATE_FIELDS, lambda text: parse_timestamp(text, order).date()),
    }
    values: dict = {"tag": row["tag"][:200]}
    errors = [
        "it has more cells than the header: a separator in a name needs quotes"
    ] * has_extra_cells
    for name, text in row.items():
        try:
            values[name] = parsers[name](restore_eid(text) if name == "eid" else text)
        except (InvalidValueError, ValueError) as error:
            errors.append(str(error))
    if row["tag"] == row.get("eid"):
        values["tag"] = values.get("eid", values["tag"])
    values["animal_notes"] = values.pop("notes", None)
    return HerdListEntry(line, **values, notes=errors)


def _parse_tag(text: str) -> str:
    identifiers.reject_scientific_notation(text, "tag")
    return identifiers.clean_text(text, "tag")


def _parse_sex(text: str) -> str:
    for sex, words in _SEXES.items():
        if normalize_heading(text) in words.split():
            return sex
    raise InvalidValueError(f"the sex '{text}' is neither female nor male")
