"""Reads a directory of labeled frames in YOLO or COCO format, and logs what it skips."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from herdsight_models.datasets import DatasetError
from herdsight_models.imaging import decoding
from herdsight_models.photo_directories import list_visible_files
from herdsight_models.training.frames import LabeledFrame, get_natural_sort_key
from herdsight_models.training.labels.annotation import LabelSet
from herdsight_models.training.labels.coco import read_coco
from herdsight_models.training.labels.yolo import read_yolo

MAX_FRAMES = 20_000
_CATTLE = re.compile(r"(?<![a-z])(cows?|cattle|calf|calves|heifers?|bulls?|steers?)(?![a-z])")
# Such as cow_head or calf-ear.
_PART = re.compile(r"(?<![a-z])(head|face|muzzle|nose|ear|eye|tag|tail|leg|hoof|udder)s?(?![a-z])")
_OTHER_FORMATS = {b"<bndbox>": "Pascal VOC", b"<box ": "CVAT's XML", b'"shapes"': "LabelMe"}

log = logging.getLogger(__name__)


def read_frames(source: Path, classes: Collection[str] | None = None) -> list[LabeledFrame]:
    """Empty if the directory holds no labels. `classes` are those that count: None for cattle."""
    files = sorted(list_visible_files(source), key=get_natural_sort_key) if source.is_dir() else []
    image_paths = [file for file in files if file.suffix.lower() in decoding.SUFFIXES]
    if len(image_paths) > MAX_FRAMES:
        raise DatasetError(f"{source} has {len(image_paths)} pictures: the limit is {MAX_FRAMES}")
    labels, coco = read_yolo(files, image_paths), read_coco(files, image_paths)
    if labels.images and coco.images:
        raise DatasetError(f"{source} has boxes both in YOLO's files and in COCO JSON: keep one")
    if not (labels.images or coco.images):
        _reject_other_formats(files)
        return []
    unlabeled = [
        item for item in image_paths if item not in labels.images and item not in coco.images
    ]
    if coco.images:
        labels, image_paths = coco, [item for item in image_paths if item in coco.images]
    if unlabeled:
        consequence = "are left out" if coco.images else "are taken to show no cow"
        log.warning(
            "%d pictures have no labels, such as %s, and %s",
            len(unlabeled),
            unlabeled[0],
            consequence,
        )
    selected_ids, frames = _select_classes(labels, classes), []
    for image_path in image_paths:
        cattle = [
            item for item in labels.images.get(image_path, []) if item.category in selected_ids
        ]
        boxes = tuple(item.box for item in cattle if not item.crowd)
        crowds = tuple(item.box for item in cattle if item.crowd)
        names = tuple(
            labels.names.get(item.category, "").casefold() for item in cattle if not item.crowd
        )
        sequence = image_path.parent.relative_to(source).as_posix()
        frames.append(LabeledFrame(image_path, boxes, sequence, crowds, names))
    return frames


def _select_classes(labels: LabelSet, classes: Collection[str] | None) -> set[int]:
    class_counts = Counter(
        item.category for annotations in labels.images.values() for item in annotations
    )
    names = {class_id: name.casefold() for class_id, name in labels.names.items()}
    if len(class_counts) <= 1 and len(names) <= 1:
        return set(class_counts)
    if unnamed := sorted(class_counts.keys() - names.keys()):
        raise DatasetError(
            f"the boxes have the classes {unnamed}: name them in a classes.txt or data.yaml"
        )
    if classes is None:
        selected_ids = {
            class_id
            for class_id in class_counts
            if _CATTLE.search(names[class_id]) and not _PART.search(names[class_id])
        }
    else:
        requested = {name.casefold() for name in classes}
        selected_ids = {
            class_id for class_id in class_counts if not requested or names[class_id] in requested
        }
    others = ", ".join(
        f"{names[class_id]} ({class_counts[class_id]})"
        for class_id in class_counts.keys() - selected_ids
    )
    if class_counts and not selected_ids:
        raise DatasetError(
            f"no class of boxes is known to be cattle: give --class for some of {others}"
        )
    if others:
        log.warning("These boxes are not cows, unless --class names them: %s", others)
    return selected_ids


def _reject_other_formats(files: Sequence[Path]) -> None:
    for file in (file for file in files if file.suffix.lower() in (".xml", ".json")):
        with file.open("rb") as stream:
            start = stream.read(2**16)
        if kind := next((kind for marker, kind in _OTHER_FORMATS.items() if marker in start), None):
            raise DatasetError(f"{file} holds boxes as {kind}: export them as YOLO or COCO JSON")
