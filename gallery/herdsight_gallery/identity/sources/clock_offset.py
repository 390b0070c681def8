"""Estimates the offset of an RFID reader's clock, by aligning its reads with the sightings.

Reads are split into short runs. Each run scores every offset, and the Viterbi algorithm finds the
most likely path for a clock that drifts slowly and is occasionally reset.
"""

from dataclasses import dataclass

import numpy as np

from herdsight_gallery.identity.timeline import Floats, Indices, Timeline

MAX_OFFSET = 900  # seconds, either way
_OFFSETS = np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
_MAX_RUN_READS, _MAX_RUN_SECONDS = 40, 1800
_DRIFT_RATE = 0.4 / 3600  # seconds per second
_CLOCK_RESET_COST = 15  # the log odds against the clock having been set between two runs
_OFFSET_PRIOR_SCALE = 300
_MAX_ALTERNATIVES, _ALTERNATIVE_MARGIN = 6, 25


@dataclass(frozen=True)
class ClockEstimate:
    offsets: Floats  # for each read, the seconds that the reader was ahead
    score: float  # a log likelihood, of which the best clock has 0
    margin: float  # over the best other clock


def estimate_clock_offsets(times: Floats, sightings: Timeline) -> list[ClockEstimate]:
    """Return the plausible clocks, best first. At an even pace, a shift by one animal fits too."""
    runs = _split_runs(times)
    scores = np.stack([_score_offsets(times[run], sightings) for run in runs])
    scores[0] -= np.abs(_OFFSETS) / _OFFSET_PRIOR_SCALE
    path = _run_viterbi(scores, np.diff([times[run[0]] for run in runs]))
    shifted = np.clip(path[:, None] + _OFFSETS, 0, len(_OFFSETS) - 1)
    totals = np.take_along_axis(scores, shifted, axis=1).sum(axis=0)
    totals -= totals.max()
    peaks: list[int] = []
    is_local_maximum = (totals >= np.roll(totals, 1)) & (totals >= np.roll(totals, -1))
    for shift in sorted(np.flatnonzero(is_local_maximum), key=lambda shift: -totals[shift]):
        if len(peaks) < _MAX_ALTERNATIVES and all(
            abs(shift - peak) > sightings.median_duration / 2 for peak in peaks
        ):
            peaks.append(int(shift))
    runner_up_score, sizes = totals[peaks[1]] if peaks[1:] else -np.inf, [len(run) for run in runs]
    return [
        ClockEstimate(
            np.repeat(_OFFSETS[shifted[:, shift]], sizes).astype(float),
            float(totals[shift]),
            float(totals[shift] if rank else -runner_up_score),
        )
        for rank, shift in enumerate(peaks)
        if totals[shift] > -_ALTERNATIVE_MARGIN
    ]


def _split_runs(times: Floats) -> list[Indices]:
    run_starts = [0]
    for index, time in enumerate(times):
        if (
            index - run_starts[-1] >= _MAX_RUN_READS
            or time - times[run_starts[-1]] > _MAX_RUN_SECONDS
        ):
            run_starts.append(index)
    return np.split(np.arange(len(times)), run_starts[1:])


def _score_offsets(times: Floats, sightings: Timeline) -> Floats:
    seconds = np.arange(times[0] - MAX_OFFSET, times[-1] + MAX_OFFSET + 2)
    nearby = sightings.find_between(seconds[0], seconds[-1])
    time_indices, sighting_indices = nearby.find_nearby(seconds)
    log_likelihoods = np.log1p(
        np.bincount(
            time_indices, nearby.compute_odds(seconds[time_indices], sighting_indices), len(seconds)
        )
    )
    return log_likelihoods[np.rint(times - seconds[0]).astype(int)[:, None] - _OFFSETS].sum(axis=0)


def _run_viterbi(scores: Floats, gaps: Floats) -> Indices:
    costs_per_second = 1 / (0.5 + _DRIFT_RATE * gaps)
    best = [scores[0]]
    for run_scores, cost_per_second in zip(scores[1:], costs_per_second, strict=True):
        slope = cost_per_second * _OFFSETS
        from_below = np.maximum.accumulate(best[-1] + slope) - slope
        from_above = np.maximum.accumulate((best[-1] - slope)[::-1])[::-1] + slope
        best.append(
            run_scores + np.maximum(from_below, from_above).clip(best[-1].max() - _CLOCK_RESET_COST)
        )
    path = [best[-1].argmax()]
    for run_scores, cost_per_second in zip(best[-2::-1], costs_per_second[::-1], strict=True):
        cost = np.minimum(
            cost_per_second * np.abs(_OFFSETS - _OFFSETS[path[-1]]), _CLOCK_RESET_COST
        )
        path.append((run_scores - cost).argmax())
    return np.array(path[::-1])
