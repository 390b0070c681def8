"""Rejects boxes around two cows, and boxes of grass."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.detector import compute_areas, compute_intersections, compute_iou
from herdsight_models.imaging.preprocessing import resize_image

_MIN_CONTAINMENT = 0.85  # of a member's area
_MEMBER_AREA_RANGE = (
    0.15,
    0.75,
)  # of the group's: less is a cow far behind, and more is the same cow
_MAX_MEMBER_OVERLAP, _MIN_HULL_IOU = 0.5, 0.7
_GREEN_HUES, _GREEN_SATURATION, _MIN_GREEN_FRACTION = (30, 85), 70, 0.9


def find_member_boxes(box: Box, others: Sequence[Box]) -> tuple[int, int] | None:
    """Return the indices of two separate boxes in `others` whose hull is `box`, or None."""
    if len(others) < 2:
        return None
    areas, box_area = compute_areas(others), compute_areas([box]).item()
    is_inside = compute_intersections([box], others)[0] > _MIN_CONTAINMENT * areas
    is_member = (
        is_inside
        & (areas > _MEMBER_AREA_RANGE[0] * box_area)
        & (areas < _MEMBER_AREA_RANGE[1] * box_area)
    )
    for first, second in combinations(np.flatnonzero(is_member).tolist(), 2):
        pair = np.array([others[first], others[second]])
        hull = np.hstack([pair[:, :2].min(axis=0), pair[:, 2:].max(axis=0)])
        are_separate = (
            compute_intersections(pair[0], pair[1]).item()
            < _MAX_MEMBER_OVERLAP * compute_areas(pair).min()
        )
        if are_separate and compute_iou(hull, [box]).item() > _MIN_HULL_IOU:
            return first, second
    return None


def is_grass(crop: ImageArray) -> bool:
    """Return whether `crop` is uniformly green."""
    sample = crop[:: max(crop.shape[0] // 8, 1), :: max(crop.shape[1] // 8, 1)]
    if np.mean(sample[..., 1] >= np.maximum(sample[..., 0], sample[..., 2] + 1)) < 0.5:
        return False  # as for most boxes, which spares them the scaling
    hue, saturation, _ = cv2.split(
        cv2.cvtColor(small := resize_image(crop, 24, 24), cv2.COLOR_RGB2HSV)
    )
    green = (hue >= _GREEN_HUES[0]) & (hue <= _GREEN_HUES[1]) & (saturation >= _GREEN_SATURATION)
    gray = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    # Under a green cast or in a green shade, a cow is still much darker or lighter than her floor.
    return bool(green.mean() > _MIN_GREEN_FRACTION and gray.std() < 0.25 * gray.mean())
