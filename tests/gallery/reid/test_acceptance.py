import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_gallery.reid.acceptance import (
    AcceptanceThresholds,
    Candidate,
    MatchResult,
    RejectionReason,
)

THRESHOLDS = AcceptanceThresholds(min_similarity=0.7, min_margin=0.1, min_confidence=0.9)


def build_match(*similarities):
    return MatchResult(
        [Candidate(cow, similarity) for cow, similarity in enumerate(similarities, 1)]
    )


@pytest.mark.parametrize(
    ("similarities", "weight", "reason"),
    [
        ([], 1, RejectionReason.EMPTY_GALLERY),
        ([0.9], 1, None),
        ([0.9], 0, RejectionReason.POOR_CROP),
        ([0.71], 1, None),
        ([0.71], 0.5, RejectionReason.POOR_CROP),
        ([0.69], 1, RejectionReason.NO_MATCH),
        ([0.9, 0.85], 1, RejectionReason.LOOK_ALIKE),
        ([0.72, 0.6], 1, RejectionReason.LOOK_ALIKE),
        ([0.9, 0.6], 1, None),
    ],
)
def test_a_name_needs_similarity_margin_and_a_fair_crop(similarities, weight, reason):
    assert THRESHOLDS.get_rejection_reason(build_match(*similarities), weight) == reason


def test_a_tie_is_unknown_even_with_no_margin_asked():
    assert (
        AcceptanceThresholds(0, 0).get_rejection_reason(build_match(0.9, 0.9))
        == RejectionReason.LOOK_ALIKE
    )


@pytest.mark.parametrize(
    ("probability", "reason", "is_tentative"),
    [
        (0.7, RejectionReason.NO_MATCH, True),
        (0.4, RejectionReason.NO_MATCH, False),
        (0.9, RejectionReason.CONTESTED, False),
        (0.9, None, False),
    ],
)
def test_a_tentative_identity_is_a_probable_one_that_was_not_given(
    probability, reason, is_tentative
):
    assert (
        bool(MatchResult([Candidate(1, 0.6, 1, probability)], reason).tentative_identity)
        == is_tentative
    )


@given(st.lists(st.tuples(st.integers(1, 3), st.floats(0.7, 1)), max_size=8))
def test_identities_are_unique_and_assigned_to_the_best_claim(claims):
    matches = [MatchResult([Candidate(cow, similarity)]) for cow, similarity in claims]
    accepted = [match for match in THRESHOLDS.enforce_unique_identities(matches) if match.animal_id]
    assert len({match.animal_id for match in accepted}) == len(accepted)
    for match in accepted:
        assert match.similarity == max(s for cow, s in claims if cow == match.animal_id)
