"""A cell's text, without what the program that saved it has added."""

import re
from datetime import date, datetime, time, timedelta

_NO_VALUE = re.compile(
    r"[-–—?./\s]*|#?n/?a|(?-i:nan|NaN)|null|none|unknown|unbekannt|onbekend", re.I
)


def strip_text_guard(cell: str) -> str:
    """Strip the markers by which programs keep a cell as text: `'=1+1` and `="007"`."""
    return re.sub(r"""^'(?=[-=+@\d])|^="(.*)"$""", r"\1", cell)


def clean_cell(text: str) -> str:
    """Return an empty string for a placeholder such as `n/a`. `Nan` is a name."""
    return "" if _NO_VALUE.fullmatch(text) else text


def format_cell(value: object, number_format: str = "") -> str:
    """A workbook's value as the spreadsheet shows it, but with every digit, and dates as ISO."""
    if isinstance(value, datetime):
        value = (value + timedelta(seconds=0.5)).replace(microsecond=0)  # stored as a float
        return str(value.date() if value.time() == time.min else value)
    if isinstance(value, date):
        return str(value)
    if isinstance(value, int | float) and float(value).is_integer():
        padded = re.fullmatch(r'0[0\\" -]*', number_format)
        return f"{int(value):0{padded[0].count('0') if padded else 0}d}"
    return "" if value is None else str(value).strip()


def restore_eid(text: str) -> str:
    """Strip a float's `.0`, and show a rounded eid in the notation that `clean_eid` rejects."""
    text = re.sub(r"^(\d{15})[.,]0{1,2}$", r"\1", text)
    return f"{int(text):E}" if re.fullmatch(r"\d{3,6}0{9,}", text) else text
