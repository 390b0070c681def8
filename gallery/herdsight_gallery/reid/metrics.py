"""Open-set identification metrics."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from herdsight_gallery.reid.acceptance import MatchResult


@dataclass(frozen=True)
class Outcome:
    animal: Hashable  # the true identity
    is_impostor: bool
    is_correct: bool  # the first candidate is correct
    is_accepted: bool
    probability: float = 0  # of the nearest candidate

    @classmethod
    def from_match(cls, animal: Hashable, true_id: int | None, match: MatchResult) -> Outcome:
        """`true_id` is None for an impostor."""
        right = true_id is not None and match.nearest_id == true_id
        probability = match.candidates[0].probability if match.candidates else 0
        return cls(animal, true_id is None, right, match.animal_id is not None, probability)


def compute_rates(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Return top-1 and the three naming rates, omitting any that has no cases."""
    known, right, named = _to_columns(outcomes)
    hits = {
        "top_1": right[known],
        "named_right": (named & right)[known],
        "named_wrong": (named & ~right)[known],
        "strangers_named": named[~known],
    }
    return {name: round(float(values.mean()), 4) for name, values in hits.items() if len(values)}


def compute_balanced_accuracies(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Right answers on known animals and on unknown ones, averaged by animal."""
    answers: dict[str, dict[Hashable, list[bool]]] = {}
    for outcome in outcomes:
        metric, hit = (
            ("BAUS", not outcome.is_accepted)
            if outcome.is_impostor
            else ("BAKS", outcome.is_accepted and outcome.is_correct)
        )
        answers.setdefault(metric, {}).setdefault(outcome.animal, []).append(hit)
    return {
        metric: float(np.mean([np.mean(hits) for hits in animals.values()]))
        for metric, animals in sorted(answers.items())
    }


def compute_calibration_error(outcomes: Sequence[Outcome], bins: int = 10) -> float:
    """The mean gap between the nearest candidate's probability and how often she is right."""
    probabilities = np.array([outcome.probability for outcome in outcomes])
    gaps = np.bincount(
        (probabilities * bins).astype(int).clip(max=bins - 1),
        probabilities - _to_columns(outcomes)[1],
    )
    return float(np.abs(gaps).sum() / len(outcomes))


def _to_columns(outcomes: Sequence[Outcome]) -> NDArray[np.bool_]:
    rows = [
        (not outcome.is_impostor, outcome.is_correct, outcome.is_accepted) for outcome in outcomes
    ]
    return np.array(rows, bool).reshape(-1, 3).T
