"""YOLO's text files: boxes, outlines and poses."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from herdsight_models.arrays import Box, FloatArray
from herdsight_models.datasets import DatasetError
from herdsight_models.detection.detector import convert_to_xyxy
from herdsight_models.training.labels.annotation import Annotation, LabelSet, read_text

_ROW_PATTERN = re.compile(rb"[\s\xef\xbb\xbf\xff\xfe\0]*\d[\d\0]*[\s,;][\s\0]*[\d.]")

log = logging.getLogger(__name__)


def read_yolo(files: Sequence[Path], image_paths: Sequence[Path]) -> LabelSet:
    config = _read_dataset_config(files)
    label_paths = [file for file in files if file.suffix.lower() == ".txt"]
    paired = _pair_label_files(label_paths, image_paths)
    unpaired = [
        text for text in sorted(set(label_paths) - set(paired.values())) if _has_label_rows(text)
    ]
    if unpaired:
        message = f"{len(unpaired)} files of boxes, such as {unpaired[0]}, match no picture"
        if len(unpaired) > len(paired):
            raise DatasetError(f"{message}: put each beside its picture, under the same name")
        log.warning("%s, and are left out", message)
    has_keypoints = "kpt_shape" in config
    rows = {image_path: read_rows(text, has_keypoints) for image_path, text in paired.items()}
    return LabelSet(rows, _read_class_names(files, config) if rows else {})


def read_rows(labels: Path, has_keypoints: bool = False) -> list[Annotation]:
    rows = []
    for number, line in enumerate(read_text(labels).splitlines(), 1):
        try:
            if line.strip():
                rows.append(
                    _parse_row(np.array(line.split()[: 5 if has_keypoints else None], float))
                )
        except ValueError:
            raise DatasetError(
                f"{labels} line {number} is no YOLO box: it takes a class number, then the "
                "center, width and height from 0 to 1, with decimal points and spaces between"
            ) from None
    return rows


def write_boxes(labels: Path, boxes: Sequence[Box]) -> None:
    rows = (((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1) for x1, y1, x2, y2 in boxes)
    labels.write_text("".join("0 {:.5f} {:.5f} {:.5f} {:.5f}\n".format(*row) for row in rows))


def _pair_label_files(label_paths: Sequence[Path], image_paths: Sequence[Path]) -> dict[Path, Path]:
    """Pair by relative path, and the remainder by a stem that is unique on both sides."""
    by_location = {_get_pairing_key(text): text for text in label_paths}
    paired = {
        image_path: by_location[_get_pairing_key(image_path)]
        for image_path in image_paths
        if _get_pairing_key(image_path) in by_location
    }
    by_name = defaultdict[str, tuple[list[Path], list[Path]]](lambda: ([], []))
    for side, files in enumerate(
        (set(image_paths) - set(paired), set(label_paths) - set(paired.values()))
    ):
        for file in files:
            by_name[file.stem.casefold()][side].append(file)
    return paired | {
        image_path[0]: text[0]
        for image_path, text in by_name.values()
        if len(image_path) == len(text) == 1
    }


def _get_pairing_key(file: Path) -> tuple[str, ...]:
    parts = (part.casefold() for part in file.with_suffix("").parts)
    return tuple(part for part in parts if part not in ("images", "labels"))


def _has_label_rows(text: Path) -> bool:
    with text.open("rb") as file:
        return bool(_ROW_PATTERN.match(file.read(100)))


def _parse_row(values: FloatArray) -> Annotation:
    if len(values) < 5 or not (values[0].is_integer() and np.all(abs(values[1:] - 0.5) < 0.6)):
        raise ValueError
    if len(values) <= 6:  # the sixth is a detector's score
        box = convert_to_xyxy(values[None, 1:5])[0]
    else:
        polygon = values[1:].reshape(-1, 2)
        box = np.hstack([polygon.min(axis=0), polygon.max(axis=0)])
    x1, y1, x2, y2 = box.clip(0, 1).tolist()
    return Annotation(int(values[0]), (x1, y1, x2, y2))


def _read_dataset_config(files: Sequence[Path]) -> dict[str, Any]:
    for file in (file for file in files if file.suffix.lower() in (".yaml", ".yml")):
        try:
            content = yaml.safe_load(read_text(file))
        except yaml.YAMLError as error:
            raise DatasetError(f"{file} cannot be read: {error}") from error
        if isinstance(content, dict) and content.keys() & {"names", "kpt_shape"}:
            return content
    return {}


def _read_class_names(files: Sequence[Path], config: dict[str, Any]) -> dict[int, str]:
    names = config.get("names")
    class_files = [
        f for f in files if f.name.lower() == "classes.txt" or f.suffix.lower() == ".names"
    ]
    if class_files and not names:
        names = read_text(class_files[0]).strip().splitlines()
    numbered = names.items() if isinstance(names, dict) else enumerate(np.ravel(names or []))
    return {int(n): str(name).strip() for n, name in numbered if str(n).isdecimal()}
