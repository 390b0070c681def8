"""A background model for a fixed camera, from frames with known boxes."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.imaging.preprocessing import resize_image

_GRID = 128
_MIN_FRAMES, _MIN_CLEAR_FRAMES = 10, 3
_MIN_LOG_DIFFERENCE = 0.15  # of the image's own spread of brightness
_PATCH, _MIN_TEXTURE_DIFFERENCE = (5, 5), 0.016
_MAX_CHANGE = 0.5  # of a frame; beyond it, the camera moved or the light changed
_MIN_FOREGROUND_FRACTION, _MIN_REMAINDER, _MIN_TRIM = 0.3, 0.25, 0.2


def create_thumbnail(image: ImageArray) -> NDArray[np.float32]:
    """Return a small log-luminance image, normalized by its median."""
    gray = cv2.cvtColor(resize_image(image, _GRID, _GRID), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.GaussianBlur(np.log(gray + 16), (0, 0), 1) - np.log(np.median(gray) + 16)


def compute_correlation(first: NDArray, second: NDArray, box: Box) -> float:
    """Return the normalized cross-correlation of two thumbnails within `box`; 0 if flat."""
    first_patch, second_patch = (
        patch - patch.mean() for patch in (first[_to_cells(box)], second[_to_cells(box)])
    )
    return float(
        (first_patch * second_patch).sum()
        / (np.linalg.norm(first_patch) * np.linalg.norm(second_patch) + 1e-3)
    )


class BackgroundModel:
    """The per-pixel median over the frames in which no box covers the pixel.

    A plain median would absorb a cow that lies still in half of the frames. Boxes are normalized.
    """

    def __init__(self, thumbnails: Sequence[NDArray], boxes: Sequence[Sequence[Box]]) -> None:
        stack = np.ma.masked_array(np.stack(thumbnails), False)
        for layer, frame_boxes in enumerate(boxes):
            for box in frame_boxes:
                stack[(layer, *_to_cells(box))] = np.ma.masked
        self._scene = np.ma.median(stack, axis=0).filled(0)
        self._known = (stack.count(axis=0) >= _MIN_CLEAR_FRAMES) & (len(thumbnails) >= _MIN_FRAMES)

    def compute_foreground_fraction(self, frame: NDArray, box: Box) -> float | None:
        """Return the foreground fraction of `box`, or None where the background is unknown."""
        is_foreground = self._compute_foreground_mask(frame, box)
        return None if is_foreground is None else float(is_foreground.mean())

    def trim_box(self, frame: NDArray, box: Box) -> Box:
        """Shrink `box` to its foreground, which removes a gate or trough that it included."""
        if (
            is_foreground := self._compute_foreground_mask(frame, box)
        ) is None or not is_foreground.any():
            return box
        (x1, x2), (y1, y2) = (
            _find_foreground_span(is_foreground.mean(axis=axis)) for axis in (0, 1)
        )
        rows, columns = is_foreground.shape
        remainder = is_foreground[
            round(y1 * rows) : round(y2 * rows), round(x1 * columns) : round(x2 * columns)
        ]
        if (
            remainder.size < _MIN_REMAINDER * is_foreground.size
            or remainder.mean() < _MIN_FOREGROUND_FRACTION
        ):
            return box
        width, height = box[2] - box[0], box[3] - box[1]
        return (
            box[0] + x1 * width,
            box[1] + y1 * height,
            box[0] + x2 * width,
            box[1] + y2 * height,
        )

    def _compute_foreground_mask(self, frame: NDArray, box: Box) -> NDArray[np.bool_] | None:
        difference = (frame - self._scene).astype(np.float32)
        # A dark cow may be as bright as the floor, but she hides its pattern.
        clipped = difference.clip(
            -_MIN_LOG_DIFFERENCE, _MIN_LOG_DIFFERENCE
        )  # or a bright cow's edge would spread
        texture_difference = cv2.blur(abs(clipped - cv2.blur(clipped, _PATCH)), _PATCH)
        is_foreground = (
            (abs(difference) > _MIN_LOG_DIFFERENCE) | (texture_difference > _MIN_TEXTURE_DIFFERENCE)
        ) & self._known
        if self._known[_to_cells(box)].mean() < 0.8 or is_foreground.mean() > _MAX_CHANGE:
            return None
        return (is_foreground | ~self._known)[_to_cells(box)]


def _to_cells(box: Box) -> tuple[slice, slice]:
    x1, y1, x2, y2 = (min(int(side * _GRID), _GRID - 1) for side in box)
    return slice(y1, y2 + 1), slice(x1, x2 + 1)


def _find_foreground_span(profile: NDArray) -> tuple[float, float]:
    """Return normalized (start, end). A short background margin is kept, as it may be a head."""
    foreground_indices = np.flatnonzero(profile > 0.25 * profile.max())
    start, end = foreground_indices[0] / len(profile), (foreground_indices[-1] + 1) / len(profile)
    return float(start) if start > _MIN_TRIM else 0, float(end) if end < 1 - _MIN_TRIM else 1
