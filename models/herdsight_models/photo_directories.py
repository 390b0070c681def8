"""Lists the files of a photo tree, and infers each photo's animal from its directory."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

# Metadata that operating systems, NAS devices and photo programs create.
_IGNORED_NAMES = re.compile(
    r"[.@].*|#(recycle|snapshot)|\$?recycle[r. ]?(bin)?|(network )?trash(box| folder)?|__macosx|"
    r"lost\+found|system volume information|_?thumb(nail)?s|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
_YEAR, _MONTH, _DAY = r"20[0-4]\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_MONTH_NAME = "(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    rf"({_YEAR}[-_. ]\d\d?[-_. ]\d\d?|\d\d?[-_. ]\d\d?[-_. ]{_YEAR}|"
    rf"(\d\d?\.?[-_ ]?)?{_MONTH_NAME}[-_ ]?(\d\d?,? )?{_YEAR})(\D.*)?|\d\d[-.]\d\d[-.]\d\d",
    re.IGNORECASE,
)
_DATE_OR_TAG = re.compile(rf"{_YEAR}([-_]{_MONTH}|{_MONTH}{_DAY})?")
_MONTH_AND_DAY = re.compile(rf"{_MONTH}(/{_DAY})?(/|$)")


def list_visible_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if not _IGNORED_NAMES.fullmatch(path.name):
            yield from list_visible_files(path) if path.is_dir() else [path]


class DirectoryLayout:
    """The first directory that is not a date names the animal. `paths` are relative."""

    def __init__(self, paths: Sequence[Path]) -> None:
        directories = {path.parent.parts for path in paths} - {()}
        self._by_date = all(
            _DATE.fullmatch(names[0]) or _DATE_OR_TAG.fullmatch(names[0]) for names in directories
        )
        subdirectories: dict[str, set[str]] = {}
        for first, second, *_ in (
            [*parts, ""] for names in directories if (parts := self._strip_date_parts(names))
        ):
            subdirectories.setdefault(first, set()).add(second)
        self._groups = {
            name
            for name, children in subdirectories.items()
            if len(children) > 1
            and all(map(_is_number, children))
            and not re.search(r"\d{3}", name)
        }

    def get_animal_label(self, path: Path) -> str:
        """Raise ValueError, with the cause, if no directory of `path` names an animal."""
        directories = self._strip_date_parts(path.parent.parts)
        if not directories:
            raise ValueError("it is not inside an animal's folder")
        if directories[0] in self._groups:
            raise ValueError(f"the folder {directories[0]} seems to hold several animals' folders")
        return directories[0]

    def _strip_date_parts(self, directories: Sequence[str]) -> list[str]:
        parts = [name for name in directories if not _DATE.fullmatch(name)]
        # 2026 is a tag too, so it is a year only among dates, and with a number below it.
        if self._by_date and parts[1:] and _DATE_OR_TAG.fullmatch(parts[0]) and parts[1].isdigit():
            month_and_day = (
                _MONTH_AND_DAY.match("/".join(parts[1:])) if len(parts[0]) == 4 else None
            )
            return parts[
                1 + (len(month_and_day[0].strip("/").split("/")) if month_and_day else 0) :
            ]
        return parts


def _is_number(name: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d{2,}", name)) and not _DATE_OR_TAG.fullmatch(name)
