"""Constrained average-linkage clustering of track embeddings."""

from math import log, sqrt

import numpy as np
from numpy.typing import NDArray

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.identity.timeline import Floats, Indices, expand_ranges

_MIN_COHESION_RATIO = 0.75  # linkage over mean cohesion
_THRESHOLD_FACTOR = 1.45  # times the expected maximum z-score of the cohort's impostors
_UNSEEN_STD_FACTOR = 1.3
_MAX_MEAN_PAIRS = 200  # for each sighting


def find_cooccurring_pairs(streams: Indices, starts: Floats, ends: Floats) -> Indices:
    """Return the `(n, 2)` index pairs that overlap in time on one stream, and so are two
    animals.
    """
    order = np.lexsort((starts, streams))
    # Lay the streams end to end on one time axis.
    shift = np.unique(streams, return_inverse=True)[1] * (ends.max() - starts.min() + 1)
    starts, ends = (starts - starts.min() + shift)[order], (ends - starts.min() + shift)[order]
    firsts = np.arange(len(order)) + 1
    counts = np.maximum(np.searchsorted(starts, ends, "right") - firsts, 0)
    # No real view holds enough animals to reach this limit, which keeps the output linear in size.
    while counts.sum() > _MAX_MEAN_PAIRS * len(order):
        counts = np.minimum(counts, max(counts.max() // 2, _MAX_MEAN_PAIRS))
    earlier, later = expand_ranges(firsts, firsts + counts)
    return np.stack([order[earlier], order[later]], axis=1)


def compute_cohort_statistics(
    embeddings: Vectors, cohort: Vectors, in_training_set: NDArray[np.bool_]
) -> Vectors:
    """Return each embedding's mean impostor similarity, and the margin that a genuine match needs.

    A projection that is fitted on the farm has no known scale, so `cohort` provides one.
    `in_training_set` marks the tracks that it was fitted on, whose impostor scores vary less.
    """
    # High scores are genuine matches. These two percentiles are about one deviation apart.
    low, impostor_means = np.percentile(embeddings @ cohort.T, [10, 40], axis=1)
    deviations = (impostor_means - low + np.median(impostor_means - low)) / 2 * np.where(
        in_training_set, 1, _UNSEEN_STD_FACTOR
    ) + 1e-6
    expected_max_z = sqrt(2 * log(len(cohort) + 1))
    return np.stack(
        [impostor_means, _THRESHOLD_FACTOR * expected_max_z * deviations], axis=1
    ).astype(np.float32)


def cluster_embeddings(
    embeddings: Vectors, statistics: Vectors, cannot_link: Indices, sizes: Indices | None = None
) -> Indices:
    """Return a cluster label for each row. No cluster holds a pair in `cannot_link`.

    Row i of `embeddings` is the mean of `sizes[i]` track embeddings.
    """
    counts = np.ones(len(embeddings)) if sizes is None else sizes.astype(float)
    impostor_means, scales = statistics.T
    scores = (embeddings @ embeddings.T - impostor_means[:, None]) / scales[:, None]
    self_similarities = (counts * np.einsum("ij,ij->i", embeddings, embeddings) - 1) / np.maximum(
        counts - 1, 1
    )
    cohesion = np.where(counts > 1, (self_similarities - impostor_means) / scales, 0)
    linkage = (scores + scores.T) / 2
    linkage[cannot_link[:, 0], cannot_link[:, 1]] = linkage[
        cannot_link[:, 1], cannot_link[:, 0]
    ] = -np.inf
    np.fill_diagonal(linkage, -np.inf)
    return _agglomerate(linkage, cohesion, counts)


def _agglomerate(linkage: Vectors, cohesion: Floats, counts: Floats) -> Indices:
    """Merge the closest clusters first. `cohesion` is the mean score of the pairs within each.

    Two clusters stay apart if their linkage is well below their cohesion, which separates
    look-alikes.
    """
    labels = np.arange(len(linkage))

    def find_nearest(rows: Indices) -> tuple[Indices, Vectors]:
        min_linkage = np.maximum(_MIN_COHESION_RATIO * (cohesion[rows, None] + cohesion) / 2, 1)
        allowed = np.where(linkage[rows] >= min_linkage, linkage[rows], -np.inf)
        return allowed.argmax(axis=1), allowed.max(axis=1)

    partners, best_linkage = find_nearest(labels)
    while best_linkage[kept := best_linkage.argmax()] > -np.inf:
        both = np.array([kept, absorbed := partners[kept]])
        pairs = np.append(counts[both] * (counts[both] - 1) / 2, counts[both].prod())
        cohesion[kept] = pairs @ [*cohesion[both], best_linkage[kept]] / pairs.sum()
        merged_linkage = (counts[both, None] * linkage[both]).sum(axis=0) / counts[both].sum()
        linkage[kept], linkage[:, kept] = merged_linkage, merged_linkage
        linkage[absorbed] = linkage[:, absorbed] = best_linkage[absorbed] = -np.inf
        counts[kept], labels[labels == absorbed] = counts[both].sum(), kept
        stale = np.flatnonzero(
            ((partners == kept) | (partners == absorbed)) & (best_linkage > -np.inf)
        )
        stale = np.append(stale, kept)
        partners[stale], best_linkage[stale] = find_nearest(stale)
    return labels
