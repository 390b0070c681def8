"""Finds the cows whose last 24 hours deviate from their own baseline and from their group.

Each day is compared on the hours in which the group's cameras were up, so an outage shortens the
comparison and does not lower the result.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from herdsight_gallery.analytics.behavior_times import BEHAVIORS, FEEDING, LYING

WINDOW_DAYS = 14  # the last one is tested against the others
_MIN_BASELINE_DAYS = 3
_MIN_HOUR_UPTIME = 0.8  # of a camera's usual uptime in that hour of the day
_MIN_DAY_COVERAGE = 0.5  # of the usual time, left by outages or by missed identifications
_MIN_OWN_COVERAGE = 0.75  # of her usual time in view, in the hours without an outage
_FULL_VIEW_FRACTION = 0.5  # of the day; above it, behaviors are compared as shares of time in view
_MIN_BASELINE_SECONDS = 20 * 60
_MIN_GROUP_SIZE = 5
_PRIOR_DAYS = 30  # the weight of the group's spread against her own
_MIN_SPREAD, _MIN_SAMPLING_VARIANCE, _MAX_SQUARE_RATIO = 0.04, 0.01, 9


@dataclass(frozen=True)
class Indicator:
    behavior: int
    direction: int  # 1 if an increase is of concern, -1 if a decrease is
    min_change: float  # relative to the baseline
    min_score: float  # in standard deviations; together they give about one false flag a day in 100


INDICATORS = (Indicator(FEEDING, -1, 0.3, 2.8), Indicator(LYING, 1, 0.15, 3.3))


@dataclass(frozen=True)
class Deviation:
    index: int  # of the animal
    behavior: str
    score: float  # in standard deviations, in the indicator's direction
    is_alarming: bool  # the change and the score both reach the indicator's minimum
    seconds: float
    baseline_seconds: float  # usual for the same hours, and the same time in view
    group_change: float | None
    history: list[float | None]  # each day's seconds on the same scale, the oldest first


def find_deviations(
    seconds: NDArray, unidentified: NDArray, uptime: NDArray
) -> Iterator[Deviation]:
    """Score one group's cows. All arrays cover the same `WINDOW_DAYS * 24` hours.

    `seconds` has shape (animal, hour, behavior), `unidentified` (hour, behavior) and `uptime`
    (camera, hour). A cow who cannot be judged is left out.
    """
    seconds = seconds.reshape(len(seconds), WINDOW_DAYS, 24, len(BEHAVIORS))
    unidentified = unidentified.reshape(1, WINDOW_DAYS, 24, len(BEHAVIORS))
    uptime = uptime.reshape(len(uptime), WINDOW_DAYS, 24)
    with warnings.catch_warnings(
        action="ignore", category=RuntimeWarning
    ):  # NaN marks missing data
        is_watching = uptime.any(axis=2, keepdims=True)
        usual_uptime = np.nan_to_num(
            np.nanmedian(np.where(is_watching, uptime, np.nan)[:, :-1], axis=1, keepdims=True)
        )
        is_valid = (uptime >= _MIN_HOUR_UPTIME * usual_uptime).all(axis=0) & uptime.any(axis=0)
        deviations = [
            deviation
            for indicator in INDICATORS
            for deviation in _score_indicator(indicator, seconds, unidentified, is_valid)
        ]
    yield from deviations


def _score_indicator(
    indicator: Indicator, seconds: NDArray, unidentified: NDArray, is_valid: NDArray
) -> Iterator[Deviation]:
    in_view = seconds.sum(axis=3)
    is_seen = in_view.any(axis=2)
    actual, expected, full_day = _compare_days(seconds[..., indicator.behavior], is_valid, is_seen)
    seen, expected_seen, full_day_seen = _compare_days(in_view, is_valid, is_seen)
    is_in_full_view = full_day_seen > _FULL_VIEW_FRACTION * 86400
    coverage = np.where(is_in_full_view, seen / expected_seen, 1)
    exposure = expected * coverage / full_day
    is_usable = (
        is_seen
        & (exposure >= _MIN_DAY_COVERAGE)
        & (coverage >= _MIN_OWN_COVERAGE)
        & (full_day >= _MIN_BASELINE_SECONDS)
    )
    ratios = np.where(is_usable, actual / (expected * coverage), np.nan)
    medians = np.nanmedian(ratios[:, :-1], axis=1, keepdims=True)
    bounded = ratios[:, :-1].clip(
        medians * (1 - indicator.min_change), medians * (1 + indicator.min_change)
    )
    levels = np.nanmean(bounded, axis=1, keepdims=True)
    ratios /= levels

    has_group = np.isfinite(ratios).sum(axis=0) >= _MIN_GROUP_SIZE
    group_ratios = np.where(has_group, np.nanmedian(ratios, axis=0), 1)
    changes = ratios / group_ratios - 1
    day_counts = np.isfinite(changes[:, :-1]).sum(axis=1)
    missing_fractions = 1 - np.where(is_in_full_view, seen / 86400, exposure).clip(max=1)
    scores = indicator.direction * changes[:, -1] / _estimate_spreads(changes, missing_fractions)

    baselines = (expected * coverage * levels)[:, -1]
    excess, excess_spread = _measure_excess(unidentified[..., indicator.behavior], is_valid)
    for index in np.flatnonzero(np.isfinite(scores) & (day_counts >= _MIN_BASELINE_DAYS)).tolist():
        deficit = baselines[index] - actual[index, -1]
        # Her missing time may be among the unidentified. In full view, that would also show as a
        # lower coverage, so there only an excess beyond the usual noise counts.
        if 0 < deficit < 2 * excess and excess > 2 * excess_spread * is_in_full_view[index, 0]:
            continue
        change = min(
            indicator.direction * value for value in (ratios[index, -1] - 1, changes[index, -1])
        )
        yield Deviation(
            index,
            BEHAVIORS[indicator.behavior],
            float(scores[index]),
            bool(change >= indicator.min_change and scores[index] >= indicator.min_score),
            float(actual[index, -1]),
            float(baselines[index]),
            float(group_ratios[-1] - 1) if has_group[-1] else None,
            [
                value if math.isfinite(value) else None
                for value in (ratios[index] * baselines[index]).tolist()
            ],
        )


def _estimate_spreads(changes: NDArray, missing_fractions: NDArray) -> NDArray:
    """Return each cow's standard deviation of the last day's change.

    The variance is fitted over the group as a constant plus a sampling term, which grows with the
    odds of the unseen part of the day. Each cow then gets a factor of her own, shrunk to 1.
    """
    odds = missing_fractions / (1 - missing_fractions)
    squares, has_value = changes[:, :-1] ** 2, np.isfinite(changes[:, :-1])
    if not has_value.any():
        return np.full(len(changes), np.nan)
    # The cap keeps an earlier illness from hiding the next.
    squares = np.minimum(squares, _MAX_SQUARE_RATIO * np.nanmean(squares))
    features = np.stack([np.ones_like(odds), odds], axis=2)
    weights, _ = nnls(features[:, :-1][has_value], squares[has_value])
    # A group that was always seen says nothing of a partial day, hence the least sampling term.
    variances = np.maximum(features @ weights, _MIN_SPREAD**2 + _MIN_SAMPLING_VARIANCE * odds)
    day_counts = has_value.sum(axis=1)
    factors = (np.nansum(squares / variances[:, :-1], axis=1) + _PRIOR_DAYS) / (
        day_counts + _PRIOR_DAYS
    )
    return np.sqrt(variances[:, -1] * factors * (day_counts + 1) / (day_counts - 1))


def _compare_days(
    seconds: NDArray, is_valid: NDArray, is_seen: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return each day's actual and expected seconds in its valid hours, and those of a full day."""
    masked = np.where(is_valid & is_seen[..., None], seconds, np.nan)
    profile = np.nan_to_num(np.nanmean(masked[:, :-1], axis=1, keepdims=True))
    return (seconds * is_valid).sum(axis=2), (profile * is_valid).sum(axis=2), profile.sum(axis=2)


def _measure_excess(unidentified: NDArray, is_valid: NDArray) -> tuple[float, float]:
    """Return the last day's unidentified seconds above the usual, and that figure's spread."""
    actual, expected, _ = _compare_days(unidentified, is_valid, np.ones((1, WINDOW_DAYS), bool))
    excess = (actual - expected)[0]
    return float(excess[-1]), float(excess[:-1][is_valid[:-1].any(axis=1)].std())
