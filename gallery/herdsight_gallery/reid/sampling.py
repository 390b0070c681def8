"""Farthest-point sampling of unit vectors."""

import numpy as np

from herdsight_gallery.arrays import Vectors


def sample_farthest_points(
    points: Vectors, max_count: int, existing: Vectors | None = None, max_similarity: float = np.inf
) -> list[int]:
    """Return indices of `points`, each the least similar to `existing` and to those before it.

    Without `existing`, the first is index 0. Sampling stops at `max_count`, or when every
    remaining point has `max_similarity` to one of the others.
    """
    nearest = (
        np.full(len(points), -np.inf) if existing is None else (points @ existing.T).max(axis=1)
    )
    indices: list[int] = []
    while len(indices) < min(max_count, len(points)) and nearest.min() < max_similarity:
        indices.append(index := int(nearest.argmin()))
        nearest = np.maximum(nearest, points @ points[index])
        nearest[index] = np.inf
    return indices
