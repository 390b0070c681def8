"""Rotates an overhead crop so that the spine is horizontal."""

import cv2
import numpy as np

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.imaging.preprocessing import resize_image

_TRUNK_EXTENT = 1.95  # half-size of the output, in standard deviations of the trunk mask
_MAX_SIDE = 320  # pixels: sampling a larger crop would alias


def align_crop(crop: ImageArray, trunk: FloatArray, side: int) -> ImageArray:
    """Return the trunk as a square of `side` pixels, unmirrored, with the head at either end."""
    height, width = crop.shape[:2]
    if (scale := _MAX_SIDE / max(height, width)) < 1:
        width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        crop = resize_image(crop, width, height)
    rows, columns = (np.indices(trunk.shape).reshape(2, -1) + 0.5) / len(trunk)
    positions, weights = np.column_stack([columns * width, rows * height]), trunk.ravel() + 1e-6
    centroid = np.average(positions, axis=0, weights=weights)
    variances, axes = np.linalg.eigh(np.cov(positions.T, aweights=weights, ddof=0))
    major_axis = axes[:, 1]
    basis = np.column_stack([major_axis, (-major_axis[1], major_axis[0])]) * np.sqrt(
        variances[::-1].clip(1)
    )
    basis *= 2 * _TRUNK_EXTENT / side
    matrix = np.column_stack([basis, centroid - 0.5 - basis @ np.full(2, (side - 1) / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    square = cv2.warpAffine(crop, matrix, (side, side), None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(square, np.uint8)


def rotate_half_turn(square: ImageArray) -> ImageArray:
    return np.ascontiguousarray(square[::-1, ::-1])
