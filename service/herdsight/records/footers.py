"""Tells the summary rows and page footers of a printed report from its animals."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from herdsight.records.tables.reader import Table

_ANIMALS = "animals?|cows?|cattle|head|records?|rows?|tiere|kühe|dieren|koeien"
_TOTAL = re.compile(
    r"((grand |sub ?)?totals?|sum|avg|average|mean|count|summe|gesamt|anzahl|mittelwert|"
    r"minimum|maximum|median|std\.? ?dev|"
    rf"durchschnitt|totaal|aantal|gemiddelde?)\.?(\s*([:=(]|$)|\s+(\d|({_ANIMALS}|of|for)\b))",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_STATISTIC = re.compile(r"(min|max|sd|std|stdev)\.?|-?\d+[.,]\d+", re.IGNORECASE)
_IDENTIFYING_FIELDS = ("name", "eid", "national_id")
_REMARK = re.compile(
    r"(page|seite|pagina) \d|(printed|generated|exported|created|gedruckt|afgedrukt)\b|"
    rf"\d+ ({_ANIMALS})\b|#\s",
    re.IGNORECASE,
)
_SECTION_TITLE = re.compile(r"(?i:pen|group|gruppe|groep) |.*:(\s|$)|(?=.*[a-z]{3})\S+ \S+ \S")


def find_footer_reasons(table: Table) -> list[str | None]:
    """Return for each of `table.rows` why it is no animal, or None if it is one."""
    width = sum(map(bool, table.header))
    rows = [(cells, table.get_fields(cells)) for _, cells in table.rows]
    reasons = [_match_footer_text(cells, fields, width) for cells, fields in rows]
    tags = [
        fields.get("tag", "")
        for (_, fields), reason in zip(rows, reasons, strict=True)
        if not reason
    ]
    if not tags or not any(map(_has_digit, tags[:3])):
        return reasons
    # Among numbered animals, a statistic is a word beside numbers and nothing else. Those rows
    # come at the end or in a block, while an animal tagged MAX stands alone among the others.
    is_footer = [
        bool(reason) or _has_statistic_shape(*row)
        for row, reason in zip(rows, reasons, strict=True)
    ]
    for is_block, group in groupby(range(len(rows)), key=is_footer.__getitem__):
        indices = list(group)
        is_summary = is_block and any(
            reasons[index] == "a total" or any(map(_STATISTIC.fullmatch, rows[index][0]))
            for index in indices
        )
        if is_summary and (len(indices) > 1 or indices[-1] == len(rows) - 1):
            for index in indices:
                reasons[index] = reasons[index] or "a total"
    return reasons


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _has_statistic_shape(cells: Sequence[str], fields: Mapping[str, str]) -> bool:
    tag = fields.get("tag", "")
    others = [cell for cell in cells if cell and cell != tag]
    is_identified = any(fields.get(name) not in (None, "", tag) for name in _IDENTIFYING_FIELDS)
    return (
        bool(tag and others)
        and not (_has_digit(tag) or is_identified)
        and all(map(_NUMBER.fullmatch, others))
    )


def _match_footer_text(cells: Sequence[str], fields: Mapping[str, str], width: int) -> str | None:
    """`width` is the number of the table's headings."""
    first, *others = filter(None, cells)
    is_name = first == fields.get("name") and (fields.get("eid") or fields.get("national_id"))
    if (_TOTAL.match(first) and not is_name) or _TOTAL.match(fields.get("tag", "")):
        return "a total"
    is_title = width > 1 and not others and _SECTION_TITLE.match(first)
    if (
        is_title
        or (_REMARK.match(first) and not is_name)
        or not re.search(r"[^\W_]", "".join(cells))
    ):
        return "a remark"
    return None if any(fields.values()) else "nothing in the columns that are read"
