"""The labeled photos from which scenes take backgrounds and cutouts."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from herdsight_models.datasets import DatasetError
from herdsight_models.imaging.decoding import SUFFIXES
from herdsight_models.imaging.preprocessing import resize_image
from herdsight_models.photo_directories import list_visible_files
from herdsight_models.synthetic.sprites import LYING, STANDING, UNKNOWN_POSTURE, Sprite
from herdsight_models.training.frames import LabeledFrame
from herdsight_models.training.labels.reading import read_frames
from herdsight_models.training.scenes.banks import LabeledImage, SceneBanks, build_banks
from herdsight_models.training.scenes.cutouts import Segmenter

_MAX_SIDE, _MAX_DISTRACTOR_PHOTOS = 640, 500
_POSTURES = {"lying": LYING} | dict.fromkeys(
    ("standing", "walking", "feeding", "drinking"), STANDING
)
# Photos with no cow have no boxes, so these prompts select whatever is in the middle and beside it.
_OBJECT_PROMPTS = np.array(
    [
        (*box, UNKNOWN_POSTURE)
        for box in ((0.2, 0.1, 0.8, 0.95), (0.05, 0.2, 0.55, 0.9), (0.45, 0.2, 0.95, 0.9))
    ],
    np.float32,
)

log = logging.getLogger(__name__)


def load_photo_set(directory: Path) -> list[LabeledImage]:
    """Return the frames outside `val` and `test`. Every class is a cow, and no labels mean none."""
    frames, photos = read_frames(directory, classes=()), []
    frames = frames or [
        LabeledFrame(path, (), path.parent.relative_to(directory).as_posix())
        for path in list_visible_files(directory)
        if path.suffix.lower() in SUFFIXES
    ]
    for frame in frames:
        if not frame.is_held_out:
            image = frame.load_photo().image
            scale = min(_MAX_SIDE / max(image.shape), 1)
            image = resize_image(image, *(max(round(scale * n), 1) for n in image.shape[1::-1]))
            postures = [_POSTURES.get(name, UNKNOWN_POSTURE) for name in frame.class_names]
            labels = np.column_stack([np.reshape(frame.boxes, (-1, 4)), postures])
            photos.append(LabeledImage(image, labels.astype(np.float32)))
    if not photos:
        raise DatasetError(f"{directory} has no photos outside val and test directories")
    return photos


def prepare_banks(
    photos: Sequence[LabeledImage], pose_count: int, device: torch.device
) -> SceneBanks:
    """Cut the cows out of `photos`, if there are any, and render the generated layers."""
    empty_images = [photo.image for photo in photos if not len(photo.labels)]
    cows, objects = list[Sprite](), list[Sprite]()
    if photos:
        log.info("Cutting out the cows of %d photos", len(photos))
        segmenter = Segmenter(device)
        cows = [sprite for photo in photos for sprite in segmenter.cut_sprites(*photo)]
        for image in empty_images[:_MAX_DISTRACTOR_PHOTOS]:
            objects += segmenter.cut_sprites(image, _OBJECT_PROMPTS)
    log.info("Rendering generated cows, floors and steelwork")
    return build_banks(cows, objects, empty_images, pose_count, device)
