"""COCO's JSON, in one file or in one for each split."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from herdsight_models.datasets import DatasetError
from herdsight_models.imaging import decoding
from herdsight_models.training.labels.annotation import Annotation, LabelSet, read_text

MAX_MEGABYTES = 200

log = logging.getLogger(__name__)


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int
    name: str


class _Export(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def read_coco(files: Sequence[Path], image_paths: Sequence[Path]) -> LabelSet:
    """Classes are matched by name, since each file numbers its own."""
    by_name, class_ids = defaultdict(list), dict[str, int]()
    for image_path in image_paths:
        by_name[image_path.name.casefold()].append(image_path)
    annotations_by_path: dict[Path, list[Annotation]] = {}
    for file in (file for file in files if file.suffix.lower() == ".json"):
        if not (export := _read_export(file)):
            continue
        names = {category.id: category.name for category in export.categories}
        by_image = defaultdict(list)
        for annotation in export.annotations:
            by_image[str(annotation.image_id)].append(annotation)
        if unlisted := by_image.keys() - {str(image.id) for image in export.images}:
            raise DatasetError(
                f"{file} has boxes for an image {min(unlisted)}, and lists none such"
            )
        matches = [(image, _find_image(file, image, by_name)) for image in export.images]
        if missing := [image.file_name for image, path in matches if not path]:
            message = (
                f"{file} lists {len(missing)} pictures that are not there, such as {missing[0]}"
            )
            if 2 * len(missing) > len(matches):
                raise DatasetError(message)
            log.warning("%s", message)
        for image, path in ((image, path) for image, path in matches if path):
            image_size, annotations_by_path[path] = np.tile(_get_image_size(image, path), 2), []
            for one in by_image[str(image.id)]:
                name = names.get(one.category_id, f"class {one.category_id}")
                x, y, width, height = one.bbox
                x1, y1, x2, y2 = ([x, y, x + width, y + height] / image_size).clip(0, 1).tolist()
                if min(width, height) <= 1 or x1 >= x2 or y1 >= y2:
                    raise DatasetError(
                        f"{file} has the box {list(one.bbox)} for {image.file_name}: a box takes "
                        "its left, top, width and height in pixels, and lies within the picture"
                    )
                class_id = class_ids.setdefault(name, len(class_ids))
                annotations_by_path[path].append(
                    Annotation(class_id, (x1, y1, x2, y2), one.iscrowd)
                )
    return LabelSet(annotations_by_path, {class_id: name for name, class_id in class_ids.items()})


def _read_export(file: Path) -> _Export | None:
    if file.stat().st_size > MAX_MEGABYTES * 10**6:
        raise DatasetError(f"{file} is too large: the limit is {MAX_MEGABYTES} MB")
    if '"annotations"' not in (text := read_text(file)):
        return None
    try:
        return _Export.model_validate_json(text)
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"])) or "the file"
        raise DatasetError(f"{file} is no COCO JSON: {location}: {detail['msg']}") from None


def _find_image(file: Path, image: _Image, by_name: dict[str, list[Path]]) -> Path | None:
    """Among files with the same name, choose the one whose directories match best."""
    parts = [part.casefold() for part in PureWindowsPath(image.file_name).parts] or [""]

    def rank_path(image_path: Path) -> tuple[int, bool, bool]:
        shared_count = len(set(parts) & {part.casefold() for part in image_path.parts})
        return (
            shared_count,
            image_path.is_relative_to(file.parent),
            image_path.parent.name in file.stem,
        )

    ranked = sorted(by_name.get(parts[-1], []), key=rank_path, reverse=True)
    if len(ranked) > 1 and rank_path(ranked[0]) == rank_path(ranked[1]):
        raise DatasetError(f"{image.file_name} in {file} may be {ranked[0]} or {ranked[1]}")
    return ranked[0] if ranked else None


def _get_image_size(image: _Image, path: Path) -> tuple[int, int]:
    if image.width and image.height:
        return image.width, image.height
    try:
        photo = decoding.load_photo(path)
    except decoding.PhotoError as error:
        raise DatasetError(f"{path}: {error}") from error
    return photo.width, photo.height
