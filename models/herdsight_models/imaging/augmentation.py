"""Augmentations that teach the projection its invariances."""

import cv2
import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import ImageArray

_BULGE_AMPLITUDE = 0.35


def augment_image(square: ImageArray, rng: Generator) -> ImageArray:
    """Apply a random affine warp, blur and tone curve. Never mirrors."""
    side = len(square)
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(-12, 12), 1)
    stretch = np.diag(rng.uniform(0.88, 1.15, 2)) + rng.uniform(-0.1, 0.1) * np.eye(2, k=1)
    matrix[:, :2] = stretch @ matrix[:, :2]
    matrix[:, 2] = side / 2 - matrix[:, :2] @ (side / 2, side / 2) + rng.normal(0, 0.04 * side, 2)
    warped = cv2.warpAffine(
        apply_bulge_warp(square, rng), matrix, (side, side), borderMode=cv2.BORDER_REPLICATE
    )
    if rng.random() < 0.25:
        warped = cv2.GaussianBlur(warped, (0, 0), side * rng.uniform(0.003, 0.013))
    lookup_table = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3)) * rng.uniform(0.7, 1.3)
    return np.asarray(cv2.LUT(warped, (255 * lookup_table.clip(0, 1)).astype(np.uint8)), np.uint8)


def apply_bulge_warp(square: ImageArray, rng: Generator) -> ImageArray:
    """Displace the center and keep the edges, as when a rounded body rotates."""
    positions = np.linspace(-1, 1, len(square))
    x, y = (
        (positions + rng.uniform(-amplitude, amplitude) * (1 - positions**2) + 1)
        * (len(square) - 1)
        / 2
        for amplitude in (_BULGE_AMPLITUDE, _BULGE_AMPLITUDE / 2)
    )
    columns, rows = np.meshgrid(x.astype(np.float32), y.astype(np.float32))
    return cv2.remap(square, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
