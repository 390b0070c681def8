"""Acceptance thresholds for stated error rates.

The threshold is the conformal quantile of the confidences of the errors in cross-validation,
shrunk towards the model's prior.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.cross_validation import ProbeResult
from herdsight_gallery.reid.metrics import Outcome
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_gallery.reid.probability import fit_probabilities
from herdsight_gallery.reid.thresholds import CalibratedThresholds

_PRIOR_ANIMAL_COUNT = 32  # the prior weighs as much as this many impostor animals
_IMPOSTOR_STD = 0.1  # of the confidence; converts the prior to other rates than the defaults
_PROBE_CORRELATION = 0.5  # between one animal's probes, which lowers the effective sample size
_VOTE_GAIN = 0.06  # lowers the threshold for a vote of diverse crops


@dataclass(frozen=True)
class ErrorRates:
    wrong_names: float = 0.02
    strangers_named: float = 0.05


def calibrate_thresholds(
    results: Sequence[ProbeResult], herd_size: int, model: ModelTraits, rates: ErrorRates
) -> CalibratedThresholds:
    defaults, singles = ErrorRates(), [result for result in results if not result.vote]
    strictness = min(
        rates.strangers_named / defaults.strangers_named, rates.wrong_names / defaults.wrong_names
    )
    z_shift = ndtri(defaults.strangers_named) - ndtri(defaults.strangers_named * strictness)
    prior = model.prior.with_offset(
        model.compute_size_offset(herd_size) + _IMPOSTOR_STD * float(z_shift)
    )
    offset = model.trained_offset or 0
    color = _shrink_to_prior(singles, prior, rates, offset)
    infrared = _shrink_to_prior(
        [result for result in singles if result.infrared], color, rates, offset
    )
    return CalibratedThresholds(
        color,
        max(color, infrared, key=lambda thresholds: thresholds.min_confidence),
        fit_probabilities(singles, herd_size, color.with_offset(-_IMPOSTOR_STD * z_shift)),
        _VOTE_GAIN,
    )


def estimate_prior(results: Sequence[ProbeResult], rates: ErrorRates) -> AcceptanceThresholds:
    """Return the prior of a new model: the quantile plus two standard errors over its animals."""
    impostors = [result for result in results if result.is_impostor and not result.vote]
    matches = [result.search_result.match for result in impostors]
    runner_up = float(np.median([match.runner_up for match in matches]))
    std = float(np.std([match.compute_confidence(runner_up) for match in matches]))
    confidence = _compute_conformal_quantile(impostors, runner_up, rates.strangers_named)
    confidence += 2 * std / len({result.animal_id for result in impostors}) ** 0.5
    return AcceptanceThresholds(
        round((confidence + runner_up) / 2, 4), round(std / 4, 4), round(confidence, 4)
    )


def compute_outcomes(
    results: Sequence[ProbeResult], thresholds: CalibratedThresholds
) -> list[Outcome]:
    return [
        Outcome.from_match(
            result.animal_id,
            None if result.is_impostor else result.animal_id,
            thresholds.classify_result(result.search_result, result.infrared),
        )
        for result in results
    ]


def _shrink_to_prior(
    results: Sequence[ProbeResult],
    prior: AcceptanceThresholds,
    rates: ErrorRates,
    trained_offset: float,
) -> AcceptanceThresholds:
    impostors = [result for result in results if result.is_impostor]
    if not impostors:
        return prior
    genuine, runner_up = [r for r in results if not r.is_impostor], prior.typical_runner_up
    quantile = max(
        _compute_conformal_quantile(impostors, runner_up, rates.strangers_named, trained_offset),
        _compute_conformal_quantile(genuine, runner_up, rates.wrong_names),
    )
    animal_count = len({result.animal_id for result in impostors})
    weight = 1 / (1 + (_PRIOR_ANIMAL_COUNT / animal_count) ** 2)
    return prior.with_offset(float(weight * (quantile - prior.min_confidence)))


def _compute_conformal_quantile(
    results: Sequence[ProbeResult], runner_up: float, error_rate: float, trained_offset: float = 0
) -> float:
    """Return the confidence that a new probe exceeds, and is wrong, at `error_rate` at most.

    Each animal has equal weight. With too few probes for the rate, it is the worst error's.
    """
    if not results:
        return -np.inf
    probe_counts = Counter(result.animal_id for result in results)
    weights = np.array([1 / probe_counts[result.animal_id] for result in results])
    scores = [
        -np.inf
        if result.is_correct
        else result.search_result.match.compute_confidence(runner_up)
        + trained_offset * result.trained
        for result in results
    ]
    design_effect = 1 + _PROBE_CORRELATION * (len(results) / len(probe_counts) - 1)
    sample_size = len(results) / design_effect
    level = min((1 - error_rate) * (sample_size + 1) / sample_size, 1)
    return float(np.quantile(scores, level, weights=weights, method="inverted_cdf"))
