"""The threshold-free retrieval metrics of a trial."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from herdsight.evaluation.trial import IMPOSTOR, Trial

Metrics = dict[str, float]


def compute_retrieval_metrics(trial: Trial, queries: Sequence[int] | None = None) -> Metrics:
    """Average over the `queries` that have a relevant gallery photo."""
    top_hits, precisions = [], []
    for query in range(len(trial.queries)) if queries is None else queries:
        similarities = trial.compute_similarities(query)
        is_relevant = (trial.gallery_ids == trial.query_ids[query]) & np.isfinite(similarities)
        if relevant_count := int(is_relevant.sum()):
            hits = is_relevant[np.argsort(-similarities, kind="stable")[:relevant_count]]
            top_hits.append(hits[0])
            precisions.append((hits * hits.cumsum() / np.arange(1, relevant_count + 1)).mean())
    if not top_hits:
        return {}
    return {"Recall@1": float(np.mean(top_hits)), "MAP@R": float(np.mean(precisions))}


def compute_ranks(trial: Trial) -> NDArray[np.intp]:
    """Return the 1-based rank of the true animal for each known query."""
    ranks = []
    for query in np.flatnonzero(trial.query_ids != IMPOSTOR).tolist():
        similarities = trial.compute_similarities(query)
        if np.isfinite(
            genuine_similarity := similarities[trial.gallery_ids == trial.query_ids[query]].max()
        ):
            ranks.append(1 + len(set(trial.gallery_ids[similarities > genuine_similarity])))
    return np.array(ranks, np.intp)
