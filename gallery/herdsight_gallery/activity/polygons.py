"""Validates zone polygons, and tests boxes against them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray

from herdsight_gallery.errors import InvalidValueError

Point = tuple[float, float]  # in fractions of the frame's width and height
_MIN_AREA = 1e-4
_GRID_SIZE = 256


def validate_polygon(points: Sequence[Point]) -> list[Point]:
    """Return `points` without consecutive duplicates, if they form a simple polygon."""
    vertices = [first for first, second in pairwise([*points, *points[:1]]) if first != second]
    if shapely.MultiPoint(vertices).convex_hull.area < _MIN_AREA:
        raise InvalidValueError("the outline has no area: its corners are too close, or in a line")
    if not shapely.Polygon(vertices).is_valid:
        raise InvalidValueError("the outline crosses itself: give the corners in order around it")
    return vertices


def rotate_points(points: NDArray, degrees: int) -> NDArray:
    """Rotate fractional x, y pairs on the last axis with their frame, clockwise by `degrees`."""
    for _ in range(degrees // 90 % 4):
        points = np.stack([1 - points[..., 1], points[..., 0]], axis=-1)
    return points


def contains_centers(polygon: Sequence[Point], boxes: NDArray) -> NDArray[np.bool_]:
    """Test the center of each of the normalized `boxes`, of shape (n, 4)."""
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    return shapely.intersects_xy(shapely.Polygon(polygon), x, y)


def compute_covered_fractions(polygon: Sequence[Point], boxes: NDArray) -> NDArray:
    """Return the fraction of each of the normalized `boxes` that lies inside `polygon`."""
    table = _build_summed_area_table(tuple(polygon))
    x1, y1, x2, y2 = np.rint(boxes.clip(0, 1) * _GRID_SIZE).astype(int).T
    covered = table[y2, x2] - table[y1, x2] - table[y2, x1] + table[y1, x1]
    return covered / np.maximum((x2 - x1) * (y2 - y1), 1)


@lru_cache(maxsize=256)
def _build_summed_area_table(polygon: tuple[Point, ...]) -> NDArray[np.int32]:
    centers = (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE
    mask = shapely.intersects_xy(shapely.Polygon(polygon), centers, centers[:, None])
    return np.pad(mask.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0))).astype(np.int32)
