"""Re-ranking by local descriptors, which tolerates displaced markings."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.reid.embedding import Embedding


def compute_local_score(
    query: Embedding,
    view: int,
    photos: Sequence[NDArray[np.int8]],
    distance_penalty: float,
    selectivity: float = 1,
) -> float:
    """Return the weighted mean, over the query's cells, of each one's best match in `photos`.

    Each match is raised to the power `selectivity`, as in selective match kernels, so that a few
    close matches outweigh many loose ones.
    """
    query_cells = query.descriptors[view].astype(np.float32) / 127**2
    cosines = np.concatenate(photos, dtype=np.float32) @ query_cells.T
    cosines = cosines.reshape(len(photos), len(query_cells), len(query_cells))
    cosines -= _compute_distance_penalties(len(query_cells), distance_penalty)
    best = cosines.max(axis=(0, 1))
    return float(np.copysign(np.abs(best) ** selectivity, best) @ query.cell_weights[view])


@cache
def _compute_distance_penalties(cell_count: int, distance_penalty: float) -> Vectors:
    """By the squared distance between two cells, in a crop whose side is 1."""
    side = round(cell_count**0.5)
    positions = np.indices((side, side)).reshape(2, -1).T / side
    return (distance_penalty * ((positions[:, None] - positions) ** 2).sum(axis=2)).astype(
        np.float32
    )
