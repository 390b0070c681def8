"""Associates claims with sightings one to one, by timing and appearance together.

A claim states that an animal passed at about some time: an RFID read, or a sighting at the previous
camera. The probabilities are the marginals of the matching, by belief propagation (Williams and
Lau, "Approximate evaluation of marginal association probabilities", 2014).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.identity.timeline import Floats, Indices
from herdsight_gallery.reid.embedding import normalize_rows

_ROUND_COUNT, _MESSAGE_PASSES = 3, 20
# Maps a sighting's z-score for one animal, within its scores for the others, to log odds.
_SLOPE, _NEUTRAL_SCORE, _MAX_LOG_ODDS = 2.5, 1.75, (-4, 7)
_MIN_COHORT_SIZE = 4
_DEFAULT_SCORE_MEAN, _DEFAULT_SCORE_STD = (
    0.05,
    0.12,
)  # of impostor scores, for a cohort below the minimum size
_SPLIT_TRACK_LOG_ODDS = 3  # against an adjacent sighting being a fragment of the same track


@dataclass(frozen=True)
class AssociationCandidates:
    """Parallel arrays, with an element for each feasible pair of claim and sighting."""

    claims: Indices
    sightings: Indices
    odds: Floats  # from timing, against the claim matching no sighting


@dataclass(frozen=True)
class Association:
    """Parallel arrays, with the best candidate of each claim that has one."""

    claims: Indices
    sightings: Indices
    probabilities: Floats  # that the sighting shows the claim's animal
    appearance_evidence: Floats  # the log odds from appearance alone
    is_verified: Indices  # 1 where the animal had another embedding to compare with
    agreement: Floats  # the appearance log odds of the timing-only association


def associate_claims(
    candidates: AssociationCandidates,
    animal_indices: Indices,
    embeddings: Vectors,
    prior_sums: Vectors,
) -> Association:
    """Return the most probable sighting of each claim.

    `animal_indices` has each claim's row in `prior_sums`, or -1 for an unknown animal. `embeddings`
    has a unit row for each sighting. `prior_sums` has the sum of each animal's embeddings from
    other sources.
    """
    claims, sightings, candidate_animals = (
        candidates.claims,
        candidates.sightings,
        animal_indices[candidates.claims],
    )
    probabilities = _compute_marginals(candidates, candidates.odds)
    appearance_log_odds, is_verified = _compute_appearance_evidence(
        candidates, candidate_animals, probabilities, embeddings, prior_sums
    )
    # Computed before appearance is applied, since one of several candidates matches by chance.
    agreement = np.bincount(claims, probabilities * appearance_log_odds).astype(float)
    for _ in range(_ROUND_COUNT - 1):
        probabilities = _compute_marginals(
            candidates, candidates.odds * np.exp(appearance_log_odds)
        )
        appearance_log_odds, is_verified = _compute_appearance_evidence(
            candidates, candidate_animals, probabilities, embeddings, prior_sums
        )
    probabilities = _compute_marginals(candidates, candidates.odds * np.exp(appearance_log_odds))
    order = np.lexsort((-probabilities, claims))
    best = order[np.unique(claims[order], return_index=True)[1]]
    # Repeated reads of one pass split its probability, so sum them by sighting and animal.
    _, pair_indices = np.unique(
        np.stack([sightings, np.where(candidate_animals < 0, -1 - claims, candidate_animals)]),
        axis=1,
        return_inverse=True,
    )
    best_probability = np.bincount(pair_indices, probabilities)[pair_indices[best]]
    other_probability = np.bincount(claims, probabilities)[claims[best]] - probabilities[best]
    animal_probability = (
        best_probability
        + other_probability
        * expit(appearance_log_odds[best] - _SPLIT_TRACK_LOG_ODDS)
        * (best_probability > 0.5)
    ).clip(0, 1)
    return Association(
        claims[best],
        sightings[best],
        animal_probability,
        appearance_log_odds[best],
        is_verified[best],
        agreement[claims[best]],
    )


def _compute_marginals(candidates: AssociationCandidates, odds: Floats) -> Floats:
    claims, sightings, sighting_messages = (
        candidates.claims,
        candidates.sightings,
        np.ones(len(odds)),
    )
    for _ in range(_MESSAGE_PASSES):
        claim_messages = odds / (
            1 + np.bincount(claims, odds * sighting_messages)[claims] - odds * sighting_messages
        )
        sighting_messages = 1 / (
            1 + np.bincount(sightings, claim_messages)[sightings] - claim_messages
        )
    return odds * sighting_messages / (1 + np.bincount(claims, odds * sighting_messages)[claims])


def _compute_appearance_evidence(
    candidates: AssociationCandidates,
    animal_indices: Indices,
    probabilities: Floats,
    embeddings: Vectors,
    prior_sums: Vectors,
) -> tuple[Floats, Indices]:
    """Return `(log odds, is_verified)` from comparing each candidate with the animal's other
    sightings.

    The claim's own candidates are excluded, or consecutive look-alikes would confirm each other.
    """
    claims, sightings, has_animal, animal_indices = (
        candidates.claims,
        candidates.sightings,
        animal_indices >= 0,
        animal_indices.clip(0),
    )
    weights = sparse.csr_array(
        (probabilities * has_animal, (animal_indices, sightings)),
        (len(prior_sums), len(embeddings)),
        np.float32,
    )
    sums = prior_sums + weights @ embeddings
    own_weights = sparse.csr_array(
        (weights[animal_indices, sightings], (claims, sightings)),
        (claims.max() + 1, len(embeddings)),
    )
    others = sums[animal_indices] - (own_weights @ embeddings)[claims]
    support = np.linalg.norm(others, axis=1)
    scores = np.einsum("ij,ij->i", normalize_rows(others), embeddings[sightings])

    has_support = np.linalg.norm(sums, axis=1) > 0.5
    cohort = embeddings @ normalize_rows(sums[has_support]).T
    # Drop the top score, which is probably the genuine match.
    cohort = np.sort(cohort, axis=1)[:, :-1]
    if cohort.shape[1] < _MIN_COHORT_SIZE:
        z_scores = (scores - _DEFAULT_SCORE_MEAN) / _DEFAULT_SCORE_STD
    else:
        deviations = cohort.std(axis=1)
        deviations = (deviations + np.median(deviations)) / 2 + 1e-3
        z_scores = (scores - cohort.mean(axis=1)[sightings]) / deviations[sightings]
    evidence = np.clip(_SLOPE * (z_scores - _NEUTRAL_SCORE), *_MAX_LOG_ODDS) * np.interp(
        support, (0.3, 0.9), (0, 1)
    )
    has_embedding = (np.count_nonzero(embeddings, axis=1)[sightings] > 0) & has_animal
    return evidence * has_embedding, (has_embedding & (support > 0.6)).astype(np.intp)
