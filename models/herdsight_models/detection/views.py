"""Augmented views of an image for a detector that was trained on upright cows in daylight."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import Box, FloatArray, ImageArray
from herdsight_models.detection.detector import compute_areas

FULL_IMAGE: Box = (0, 0, 1, 1)
_TILE_OVERLAP = 1 / 3  # of a tile's side
_EDGE = 0.015  # of a tile's side


@dataclass(frozen=True)
class AugmentedView:
    turns: int = 0  # quarter turns, anticlockwise
    scale: float = 1  # of the detector's usual input size
    tile: Box = FULL_IMAGE  # normalized to [0, 1]
    equalized: bool = False

    @property
    def zoom(self) -> float:
        return round(self.scale / (self.tile[2] - self.tile[0]), 2)

    def transform_image(self, image: ImageArray) -> ImageArray:
        x1, y1, x2, y2 = self._get_window(image)
        tile = np.ascontiguousarray(np.rot90(image[y1:y2, x1:x2], self.turns))
        return _equalize_image(tile) if self.equalized else tile

    def to_image_boxes(self, boxes: FloatArray, image: ImageArray) -> FloatArray:
        """From shares of the view's sides to the image's pixels."""
        for _ in range(self.turns):
            boxes = np.stack([1 - boxes[:, 3], boxes[:, 0], 1 - boxes[:, 1], boxes[:, 2]], axis=1)
        x1, y1, x2, y2 = self._get_window(image)
        return boxes.clip(0, 1) * np.tile([x2 - x1, y2 - y1], 2) + np.tile([x1, y1], 2)

    def contains_boxes(self, boxes: FloatArray, image: ImageArray) -> NDArray[np.bool_]:
        """For each box, whether the tile's edges leave it uncut. The image's own do not count."""
        x1, y1, x2, y2 = window = np.array(self._get_window(image))
        inward = np.array([1, 1, -1, -1])
        clear = (boxes - window) * inward > _EDGE * np.tile([x2 - x1, y2 - y1], 2)
        return (clear | np.equal(self.tile, FULL_IMAGE)).all(axis=1)

    def compute_relative_sizes(self, boxes: FloatArray, image: ImageArray) -> FloatArray:
        """Each box's side, as a fraction of the view's."""
        return (
            np.sqrt(compute_areas(boxes) / compute_areas(np.array(self._get_window(image))))
            * self.scale
        )

    def _get_window(self, image: ImageArray) -> list[int]:
        corners = np.multiply(self.tile, np.tile(image.shape[1::-1], 2))
        return [*np.floor(corners[:2]).astype(int), *np.ceil(corners[2:]).astype(int)]


def create_tiles(tiles_per_side: int) -> list[Box]:
    """A square grid of overlapping tiles."""
    side = 1 / (tiles_per_side - (tiles_per_side - 1) * _TILE_OVERLAP)
    starts = np.linspace(0, 1 - side, tiles_per_side).tolist()
    spans = [(round(start, 4), round(start + side, 4)) for start in starts]
    return [(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(spans, spans)]


def _equalize_image(image: ImageArray) -> ImageArray:
    """Apply CLAHE to the luminance, which separates a dark cow from a dark floor."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(3, (2, 2)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
