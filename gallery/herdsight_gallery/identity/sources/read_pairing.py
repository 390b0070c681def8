"""Pairs one reader's reads with one camera's sightings."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import expit

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.identity.sources.association import (
    Association,
    AssociationCandidates,
    associate_claims,
)
from herdsight_gallery.identity.sources.clock_offset import ClockEstimate, estimate_clock_offsets
from herdsight_gallery.identity.timeline import Floats, Indices, Timeline

_MIN_PROBABILITY, _MIN_APPEARANCE_EVIDENCE = 0.97, -1
_SWAP_ODDS, _NEIGHBOR_SECONDS = 0.08, 180  # against the animal's own position in the queue
_AGREEMENT_WINDOW = 21  # reads whose appearance jointly verifies the clock offset
_CLOCK_PRIOR_LOG_ODDS, _MAX_MARGIN = 2, 6  # against a clock; the most that timing adds
_MINUTE_ERROR = 7  # seconds, the logistic scale of a time estimated from its minute


@dataclass(frozen=True)
class ReadPair:
    read: int
    sighting: int
    probability: float
    is_confident: bool  # unambiguous, and consistent with the animal's other passes
    offset: float


def pair_reads(
    times: Floats,
    animal_indices: Indices,
    sightings: Timeline,
    embeddings: Vectors,
    prior_sums: Vectors,
) -> list[ReadPair]:
    """Pair the reads at the sorted `times`. The other parameters are as for `associate_claims`."""
    if len(times) > 1 and not (times % 60).any():
        times, sightings = _spread_over_minutes(times), replace(sightings, time_error=_MINUTE_ERROR)
    hypotheses: list[tuple[ClockEstimate, Association]] = []
    for clock in estimate_clock_offsets(times, sightings) if len(times) and len(sightings) else ():
        if len((candidates := _find_candidates(times - clock.offsets, sightings)).odds):
            hypotheses.append(
                (clock, associate_claims(candidates, animal_indices, embeddings, prior_sums))
            )
    if not hypotheses:
        return []
    clock, association = max(
        hypotheses, key=lambda hypothesis: hypothesis[0].score + hypothesis[1].agreement.sum()
    )
    agreement = convolve1d(association.agreement, np.ones(_AGREEMENT_WINDOW), mode="constant")
    probabilities = association.probabilities * expit(
        agreement + min(clock.margin, _MAX_MARGIN) - _CLOCK_PRIOR_LOG_ODDS
    )
    is_confident = (
        (probabilities >= _MIN_PROBABILITY)
        & (association.appearance_evidence > _MIN_APPEARANCE_EVIDENCE)
        & (association.is_verified > 0)
    )
    return [
        ReadPair(
            int(read),
            int(sighting),
            float(probability),
            bool(confident),
            float(clock.offsets[read]),
        )
        for read, sighting, probability, confident in zip(
            association.claims, association.sightings, probabilities, is_confident, strict=True
        )
        if probability > 0.5
    ]


def _spread_over_minutes(times: Floats) -> Floats:
    """Estimate the seconds that `times` lack from the order of the reads in each minute."""
    first, stop = np.searchsorted(times, times), np.searchsorted(times, times, "right")
    return times + 60 * (np.arange(len(times)) - first + 0.5) / (stop - first)


def _find_candidates(times: Floats, sightings: Timeline) -> AssociationCandidates:
    """Return the sightings in progress at each read, and the adjacent ones, which may be
    swapped.
    """
    order = np.argsort(times, kind="stable")
    time_indices, sighting_indices = sightings.find_nearby(times[order])
    reads = order[time_indices]
    odds = sightings.compute_odds(times[reads], sighting_indices)
    parts = [(reads, sighting_indices, odds)]
    for step in (-1, 1):
        adjacent = np.clip(sighting_indices + step, 0, len(sightings) - 1)
        gap = np.maximum(
            sightings.starts[adjacent] - sightings.ends[sighting_indices],
            sightings.starts[sighting_indices] - sightings.ends[adjacent],
        )
        near = (adjacent != sighting_indices) & (gap < _NEIGHBOR_SECONDS)
        parts.append((reads[near], adjacent[near], _SWAP_ODDS * odds[near]))
    reads, sighting_indices, odds = map(np.concatenate, zip(*parts, strict=True))
    keys, key_indices = np.unique(reads * len(sightings) + sighting_indices, return_inverse=True)
    return AssociationCandidates(
        keys // len(sightings), keys % len(sightings), np.bincount(key_indices, odds).astype(float)
    )
