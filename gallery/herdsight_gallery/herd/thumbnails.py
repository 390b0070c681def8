"""Detects near-duplicate crops by the correlation of small grayscale thumbnails."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MIN_CORRELATION = 0.8


def find_near_duplicates(thumbnails: Sequence[bytes]) -> NDArray[np.bool_]:
    """Return an `(n, n)` matrix that is true for each pair of near-duplicate `thumbnails`."""
    return compute_correlations(thumbnails) >= _MIN_CORRELATION


def compute_correlations(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    pixels = np.array([np.frombuffer(thumbnail, np.uint8) for thumbnail in thumbnails], np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    pixels /= np.maximum(np.linalg.norm(pixels, axis=1, keepdims=True), 1e-6)
    return pixels @ pixels.T
