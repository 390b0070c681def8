"""Learns from sightings which cameras overlap, which lead to which, and the transition times.

No identities are needed: if one camera leads to another, the histogram of delays between their
sightings peaks at the walking time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from herdsight_gallery.activity.locations import SIMULTANEOUS_OVERLAP, CameraLink, LinkKind
from herdsight_gallery.identity.timeline import (
    TIME_TOLERANCE,
    Floats,
    Indices,
    Timeline,
    expand_ranges,
)

MIN_DELAY, MAX_DELAY = -60, 300  # seconds from the end of one sighting to the start of the next
_WINDOW_WIDTHS = (4, 8, 16, 32, 64)
_MIN_Z_SCORE, _MIN_TRANSITIONS, _MIN_FRACTION = 6, 10, 0.15
_RUNNER_UP_RATIO = 0.6  # a second peak this high means an even pace, which is uninformative
_MIN_IDENTIFIED = 30
_MAX_SEPARATE_FRACTION, _MIN_OVERLAPPING_FRACTION = 0.02, 0.1


@dataclass(frozen=True)
class CameraTraffic:
    """One camera's sightings, as parallel arrays in order of start time."""

    ids: Indices
    times: Timeline
    animals: Indices  # 0 for an unidentified sighting


def learn_links(
    cameras: Mapping[int, CameraTraffic], previous_links: Sequence[CameraLink] = ()
) -> list[CameraLink]:
    """Return a link in each direction for every pair of cameras with a known relation.

    Cameras with too few recent sightings keep their `previous_links`.
    """
    active_ids = {
        stream_id for stream_id, traffic in cameras.items() if len(traffic.ids) >= _MIN_TRANSITIONS
    }
    links = [link for link in previous_links if not {link.from_id, link.to_id} <= active_ids]
    for first_id, second_id in combinations(active_ids, 2):
        transitions = [
            _fit_transition(from_id, to_id, cameras[from_id], cameras[to_id])
            for from_id, to_id in ((first_id, second_id), (second_id, first_id))
        ]
        overlap = _compute_overlap_fraction(cameras[first_id], cameras[second_id])
        has_negative_delay = any(
            (transition.seconds or 0) - (transition.spread or 0)
            < -SIMULTANEOUS_OVERLAP.total_seconds()
            for transition in transitions
        )
        if has_negative_delay or (overlap or 0) > _MIN_OVERLAPPING_FRACTION:
            links += [replace(transition, kind=LinkKind.OVERLAPS) for transition in transitions]
        elif any(transition.share for transition in transitions) or (
            overlap is not None and overlap < _MAX_SEPARATE_FRACTION
        ):
            links += transitions
    return sorted(links, key=lambda link: (link.from_id, link.to_id))


def compute_delays(first: Timeline, second: Timeline) -> tuple[Indices, Indices, Floats]:
    """Return `(first indices, second indices, delays)` for all pairs within the delay range."""
    bounds = (np.searchsorted(second.starts, first.ends + edge) for edge in (MIN_DELAY, MAX_DELAY))
    earlier, later = expand_ranges(*bounds)
    return earlier, later, second.starts[later] - first.ends[earlier]


def _fit_transition(
    from_id: int, to_id: int, first: CameraTraffic, second: CameraTraffic
) -> CameraLink:
    earlier, later, seconds = compute_delays(first.times, second.times)
    from_animals, to_animals = first.animals[earlier], second.animals[later]
    same, is_compatible = (
        (from_animals == to_animals) & (from_animals > 0),
        (from_animals == to_animals) | (from_animals * to_animals == 0),
    )
    if peak := _fit_delay_peak(seconds[is_compatible]) or _fit_delay_peak(seconds[same]):
        count, mean_delay, spread = peak
        share, total_duration = (
            min(count / len(first.ids), 1),
            first.times.median_duration + second.times.median_duration,
        )
        # A peak before the first sighting's start belongs to the opposite direction.
        if share >= _MIN_FRACTION and mean_delay > 4 * TIME_TOLERANCE - total_duration:
            statistics = round(mean_delay, 1), round(spread, 1), round(share, 2)
            return CameraLink(from_id, to_id, LinkKind.LEADS_TO, *statistics)
    return CameraLink(from_id, to_id, LinkKind.SEPARATE)


def _fit_delay_peak(seconds: Floats) -> tuple[float, float, float] | None:
    """Return `(count above background, mean, std)` of the peak of delays, if it is significant."""
    counts, edges = np.histogram(seconds, np.arange(MIN_DELAY, MAX_DELAY + 1))
    best = (0.0, 0, 0, 0.0)
    for width in _WINDOW_WIDTHS:
        sums = np.convolve(counts, np.ones(width), "valid")
        index = int(sums.argmax())
        background = float(np.median(sums[max(index - 120, 0) : index + 120]))
        runner_up = sums[np.abs(np.arange(len(sums)) - index) > 1.5 * width].max()
        if sums[
            index
        ] - background >= _MIN_TRANSITIONS and runner_up - background < _RUNNER_UP_RATIO * (
            sums[index] - background
        ):
            best = max(
                best,
                ((sums[index] - background) / np.sqrt(background + 1), index, width, background),
            )
    score, index, width, background = best
    if score < _MIN_Z_SCORE:
        return None
    window = slice(max(index - width // 2, 0), index + width + width // 2)
    excess, bin_centers = (counts[window] - background / width).clip(0), edges[:-1][window] + 0.5
    mean = float(np.average(bin_centers, weights=excess))
    spread = float(np.sqrt(np.average((bin_centers - mean) ** 2, weights=excess)))
    return float((counts[window] - background / width).sum()), mean, max(spread, 1)


def _compute_overlap_fraction(first: CameraTraffic, second: CameraTraffic) -> float | None:
    """Return the fraction of identified sightings that overlap in time, or None if too few."""
    common = np.setdiff1d(np.intersect1d(first.animals, second.animals), [0])
    sighting_count = min(int(np.isin(traffic.animals, common).sum()) for traffic in (first, second))
    if sighting_count < _MIN_IDENTIFIED:
        return None
    overlap_count = 0
    for animal_id in common:
        first_indices, second_indices = (
            np.flatnonzero(traffic.animals == animal_id) for traffic in (first, second)
        )
        overlap = np.minimum.outer(
            first.times.ends[first_indices], second.times.ends[second_indices]
        )
        overlap -= np.maximum.outer(
            first.times.starts[first_indices], second.times.starts[second_indices]
        )
        overlap_count += int((overlap > 0).sum())
    return overlap_count / sighting_count
