"""Fits the probability of a match to the probes of cross-validation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.cross_validation import ProbeResult
from herdsight_gallery.reid.thresholds import ProbabilityCalibration

# The assumed fraction of queries that are impostors: this many animals outside the gallery, and
# never less than the minimum.
_UNENROLLED_COUNT, _MIN_IMPOSTOR_FRACTION = 10, 0.2
_MIDPOINT_OFFSET = -0.11  # from the threshold to even odds, if half of the queries are impostors


def fit_probabilities(
    results: Sequence[ProbeResult], herd_size: int, thresholds: AcceptanceThresholds
) -> ProbabilityCalibration:
    """Return the MAP estimate, with a Gaussian prior centered on what `thresholds` imply."""
    impostor_fraction = max(
        _UNENROLLED_COUNT / (_UNENROLLED_COUNT + max(herd_size, 1)), _MIN_IMPOSTOR_FRACTION
    )
    midpoint = thresholds.min_confidence + _MIDPOINT_OFFSET
    midpoint += ProbabilityCalibration.scale * logit(impostor_fraction)
    prior = ProbabilityCalibration(thresholds.typical_runner_up, float(midpoint))
    is_impostor = np.array([result.is_impostor for result in results], bool)
    if is_impostor.all() or not is_impostor.any():
        return prior
    matches = [result.search_result.match for result in results]
    confidences = np.array([match.compute_confidence(prior.typical_runner_up) for match in matches])
    similarities = np.full((len(matches), max(len(match.candidates) for match in matches)), -9.0)
    for row, match in zip(similarities, matches, strict=True):
        row[: len(match.candidates)] = [candidate.similarity for candidate in match.candidates]
    is_correct = np.array([result.is_correct for result in results])
    # One animal's probes are correlated, so the weights sum to the number of animals.
    weights = len({result.animal_id for result in results}) * np.where(
        is_impostor,
        impostor_fraction / is_impostor.sum(),
        (1 - impostor_fraction) / (~is_impostor).sum(),
    )

    def apply_parameters(z_scores: Sequence[float]) -> ProbabilityCalibration:
        return replace(
            prior,
            midpoint=float(prior.midpoint + z_scores[0] / 10),
            scale=float(prior.scale * np.exp(z_scores[1] / 2)),
            temperature=float(prior.temperature * np.exp(z_scores[2] / 2)),
        )

    def compute_loss(z_scores: Sequence[float]) -> float:
        model = apply_parameters(z_scores)
        probabilities = expit((confidences - model.midpoint) / model.scale)
        probabilities *= softmax(similarities / model.temperature, axis=1)[:, 0]
        likelihoods = np.where(is_correct, probabilities, 1 - probabilities).clip(1e-4)
        return float(np.sum(np.square(z_scores)) / 2 - weights @ np.log(likelihoods))

    return apply_parameters(minimize(compute_loss, np.zeros(3), bounds=[(-4, 4)] * 3).x)
