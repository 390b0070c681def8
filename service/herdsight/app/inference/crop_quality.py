"""Scores how useful a crop is for identification."""

from collections.abc import Sequence

import cv2
import numpy as np

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.detector import compute_areas, compute_intersections
from herdsight_models.imaging.decoding import Photo
from herdsight_models.imaging.preprocessing import resize_image

_MIN_CONTRAST = 2.5
# Each range maps linearly to a score from 0 to 1.
_SIDE_RANGE = (16, 48)  # pixels
_SHARPNESS_RANGE = (0.13, 0.3)
_VISIBILITY_RANGE = (0.3, 0.8)
_TRUNCATION_WEIGHT = 0.7
_THUMBNAIL_SIDE = 12


def score_clarity(crop: ImageArray) -> float:
    """Score size and sharpness from 0 to 1. Tiny, blurred and blank crops all match each other."""
    gray = cv2.cvtColor(resize_image(crop, 64, 64), cv2.COLOR_RGB2GRAY).astype(np.float32)
    if gray.std() < _MIN_CONTRAST:
        return 0
    blurred = cv2.GaussianBlur(gray, (0, 0), 1)
    sharpness = (gray - blurred).std() / max(
        (blurred - cv2.GaussianBlur(gray, (0, 0), 4)).std(), 1e-6
    )
    return _normalize_value(min(crop.shape[:2]), _SIDE_RANGE) * _normalize_value(
        sharpness, _SHARPNESS_RANGE
    )


def score_framing(box: Box, other_boxes: Sequence[Box], photo: Photo) -> float:
    """Score from 0 to 1, lower if `box` is truncated or overlaps `other_boxes`."""
    area = compute_areas([box]).item()
    covered = compute_intersections([box], other_boxes).max(initial=0) / area
    return _normalize_value(1 - float(covered), _VISIBILITY_RANGE) * (
        _TRUNCATION_WEIGHT if any(find_truncated_axes(box, photo)) else 1
    )


def find_truncated_axes(box: Box, photo: Photo) -> tuple[bool, bool]:
    """Return whether `box` touches the frame's edge along x, and along y."""
    (x1, y1, x2, y2), margin = box, 0.005 * photo.height
    return min(x1, photo.width - x2) < margin, min(y1, photo.height - y2) < margin


def create_thumbnail(crop: ImageArray) -> bytes:
    resized = resize_image(crop, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    return cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY).tobytes()


def _normalize_value(value: float, value_range: tuple[float, float]) -> float:
    return float(np.interp(value, value_range, (0, 1)))
