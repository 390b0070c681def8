"""Labeled frames, and their split into training and test sets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.datasets import DatasetError
from herdsight_models.imaging import decoding

_TEST_DIRECTORY_NAMES = {"val", "valid", "validation", "test"}
_SEGMENT_COUNT, _TEST_SEGMENTS = 10, (2, 7)
_MIN_TRAINING_FRAMES = 10


@dataclass(frozen=True)
class LabeledFrame:
    path: Path
    boxes: tuple[Box, ...]  # normalized to [0, 1]
    sequence: str  # the directory or video that it is from
    uncertain_boxes: tuple[Box, ...] = ()  # ignore regions, masked out in training
    class_names: tuple[str, ...] = ()  # of each box, in lower case, if the labels have names

    @property
    def is_held_out(self) -> bool:
        return bool(_TEST_DIRECTORY_NAMES & set(self.sequence.casefold().split("/")))

    def load_photo(self) -> decoding.Photo:
        try:
            return decoding.decode_photo(decoding.read_photo_bytes(self.path))
        except decoding.PhotoError as error:
            raise decoding.PhotoError(f"{self.path}: {error}") from error


def split_frames(frames: Sequence[LabeledFrame]) -> tuple[list[LabeledFrame], list[LabeledFrame]]:
    """Return (training, test). Adjacent frames are near duplicates, so segments are held out."""
    training_set = [frame for frame in frames if not frame.is_held_out]
    test_set = [frame for frame in frames if frame.is_held_out]
    if not (training_set and test_set):
        is_test = np.isin(
            np.arange(len(frames)) * _SEGMENT_COUNT // max(len(frames), 1), _TEST_SEGMENTS
        )
        is_near_test = is_test | np.roll(is_test, 1) | np.roll(is_test, -1)
        training_set = [
            frame
            for frame, is_excluded in zip(frames, is_near_test, strict=True)
            if not is_excluded
        ]
        test_set = [
            frame for frame, is_selected in zip(frames, is_test, strict=True) if is_selected
        ]
    if sum(bool(frame.boxes) for frame in training_set) < _MIN_TRAINING_FRAMES or not any(
        frame.boxes for frame in test_set
    ):
        raise DatasetError(
            f"{sum(bool(frame.boxes) for frame in frames)} frames with cows are too few: "
            f"{_MIN_TRAINING_FRAMES} must be left for training after the test split"
        )
    return training_set, test_set


def sample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    count = min(len(items), max_count)
    return [items[n * len(items) // count] for n in range(count)]


def get_natural_sort_key(path: Path) -> list[str]:
    """Sort embedded numbers by value, since frame numbers often lack leading zeros."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def load_image_and_boxes(frame: LabeledFrame) -> tuple[ImageArray, list[Box]]:
    image = frame.load_photo().image
    boxes = np.reshape(frame.boxes, (-1, 4)) * np.tile(image.shape[1::-1], 2)
    return image, list(map(tuple, boxes.tolist()))
