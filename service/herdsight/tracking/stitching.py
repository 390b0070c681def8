"""Scores whether two track fragments show one animal, within a stream or across a cut."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from herdsight.app.inference.recognizer import Recognizer
from herdsight_gallery.activity.sighting_reports import TrackFragment
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_models.detection.detector import compute_iou

_ADJACENT_SECONDS, _ADJACENT_IOU = 1.5, 0.5


def compare_embeddings(
    traits: ModelTraits, first: Sequence[Embedding], second: Sequence[Embedding], tracked: bool
) -> float:
    """Return the best pair's similarity less its threshold, which is lower if `tracked`."""
    if not (first and second):
        return -1
    similarities = [
        traits.get_appearance(earlier) @ traits.get_appearance(later)
        for earlier, later in product(first, second)
    ]
    return float(max(similarities)) - traits.get_min_similarity(tracked)


def score_link(
    first_id: int | None, second_id: int | None, compare_appearance: Callable[[], float]
) -> float:
    """Return a score above 0 for one animal. Two identities decide, and otherwise appearance."""
    if first_id and second_id:
        return 1 if first_id == second_id else -1
    return compare_appearance()


def score_stored_link(recognizer: Recognizer, first: TrackFragment, second: TrackFragment) -> float:
    """Score fragments across a cut. A cow who stays in place across it links in any pose."""

    def compare_appearance() -> float:
        is_adjacent = second.time - first.time <= _ADJACENT_SECONDS
        if is_adjacent and first.box and second.box:
            iou = compute_iou(np.array(first.box), np.array(second.box)).item()
            is_adjacent = iou > 0
        else:
            iou = 0
        earlier, later = (
            [
                Embedding.from_bytes(snapshot.embedding)
                for snapshot in fragment.snapshots
                if snapshot.fingerprint == recognizer.fingerprint
            ]
            for fragment in (first, second)
        )
        score = compare_embeddings(recognizer.traits, earlier, later, is_adjacent)
        is_same_frame = second.time - first.time < 0.1 and iou >= _ADJACENT_IOU
        return iou if is_same_frame else score

    return score_link(first.animal_id, second.animal_id, compare_appearance)
