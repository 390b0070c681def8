"""What every format of labels is read into."""

from dataclasses import dataclass
from pathlib import Path

from herdsight_models.arrays import Box
from herdsight_models.datasets import DatasetError


@dataclass(frozen=True)
class Annotation:
    category: int
    box: Box  # normalized to [0, 1]
    crowd: bool = False  # it holds several animals


@dataclass(frozen=True)
class LabelSet:
    images: dict[Path, list[Annotation]]
    names: dict[int, str]  # empty where the export names no classes


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise DatasetError(f"{file} is not UTF-8 text: save it as UTF-8") from error
