"""Locates the one animal in each uploaded photo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from herdsight.app.container import AppContext
from herdsight.photos.identification import IdentityResult, detect_animals, label_matches
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.reid.embedding import Embedding
from herdsight_models.arrays import Box
from herdsight_models.detection.detector import Detection, compute_intersections
from herdsight_models.imaging import decoding

_MIN_AREA_RATIO = 2.5  # of the largest box to the next
BOX_FORMAT_MESSAGE = "a box is [x1, y1, x2, y2] in pixels, and not in fractions of the image"


class AmbiguousPhotoError(InvalidValueError):
    def __init__(self, message: str, image: str, boxes: list[Box]) -> None:
        super().__init__(message)
        self.image, self.boxes = image, boxes


@dataclass(frozen=True)
class PhotoUpload:
    name: str
    read: Callable[[], bytes]
    box: Box | None = None
    cropped: bool = False
    taken_at: datetime | None = None


def locate_animal(context: AppContext, upload: PhotoUpload) -> tuple[decoding.Photo, Box]:
    try:
        photo = decoding.decode_photo(upload.read())
    except decoding.PhotoError as error:
        raise type(error)(f"{upload.name}: {error}") from error
    return photo, _select_box(context, photo, upload)


def identify_by_vote(context: AppContext, uploads: Sequence[PhotoUpload]) -> IdentityResult:
    """Classify `uploads`, which all show one animal, by the vote that classifies tracks."""
    recognizer = context.get_recognizer()

    def embed_upload(upload: PhotoUpload) -> Embedding:
        photo, box = locate_animal(context, upload)
        return recognizer.embed_crops([photo.crop(box)])[0]

    embeddings = [context.scheduler.submit(partial(embed_upload, upload)) for upload in uploads]
    return label_matches(
        context.registry.animals,
        [recognizer.index_manager.get_classifier().classify_track(embeddings)],
    )[0]


def select_dominant_detection(detections: Sequence[Detection]) -> Detection | None:
    largest = sorted(detections, key=lambda detection: -detection.area)
    if not largest:
        return None
    first, *others = largest
    for other in others:
        # A contained box with a lower score is a body part, such as the head.
        is_contained = compute_intersections([first.box], [other.box]).item() > 0.9 * other.area
        if first.area < _MIN_AREA_RATIO * other.area and not (
            is_contained and other.score < first.score - 0.1
        ):
            return None
    return first


def clip_box(photo: decoding.Photo, box: Box, name: str) -> Box:
    """Clip `box` to `photo`. Raise `InvalidValueError` if over a fifth of it lies outside."""
    x1, y1, x2, y2 = box
    if max(box) <= 1:
        raise InvalidValueError(f"{name}: {BOX_FORMAT_MESSAGE}")
    if compute_intersections([box], [photo.full_box]).item() < 0.8 * (x2 - x1) * (y2 - y1):
        raise InvalidValueError(
            f"{name}: the box lies outside the upright image of {photo.width}x{photo.height} pixels"
        )
    return max(x1, 0), max(y1, 0), min(x2, photo.width), min(y2, photo.height)


def _select_box(context: AppContext, photo: decoding.Photo, upload: PhotoUpload) -> Box:
    if upload.box:
        return clip_box(photo, upload.box, upload.name)
    if upload.cropped:
        return photo.full_box
    detections = detect_animals(context, photo)
    if dominant := select_dominant_detection(detections):
        return dominant.box
    boxes = [detection.box for detection in detections]
    cause = (
        f"{len(boxes)} animals were found and none is clearly the largest: "
        f"give one of {[list(box) for box in boxes]} as box"
        if boxes
        else "no animal was found: give a box, or say cropped if the image is the animal"
    )
    raise AmbiguousPhotoError(f"{upload.name}: {cause}", upload.name, boxes)
