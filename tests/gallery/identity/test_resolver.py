from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_gallery.identity.resolver import (
    ClaimKind,
    Evidence,
    SightingEvidence,
    propose_identity,
    resolve_identity,
)
from tests.support.sightings import get_time_at

VOTE = Evidence("appearance", ClaimKind.ACCEPTED, 1, 0.95, 0.5)
READ = Evidence("rfid", ClaimKind.ACCEPTED, 2, 0.98)
ANSWER = Evidence("manual", ClaimKind.ACCEPTED, 3, 1, decision_id=1)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ([VOTE, READ, ANSWER], (3, None)),
        ([VOTE, READ], (2, None)),
        ([VOTE, READ, Evidence("manual", ClaimKind.EXCLUDED, 2, decision_id=1)], (1, None)),
        (
            [READ, ANSWER, Evidence("manual", ClaimKind.DISMISSED, None, decision_id=2)],
            (None, None),
        ),
        ([VOTE, READ, Evidence("rfid", ClaimKind.ACCEPTED, 4, 0.99)], (None, None)),
        ([VOTE, Evidence("rfid", ClaimKind.ACCEPTED, None, 0.99)], (1, None)),
        ([VOTE, Evidence("cross_camera", ClaimKind.TENTATIVE, 5, 0.92)], (1, None)),
        ([VOTE, Evidence("cross_camera", ClaimKind.TENTATIVE, 5, 0.97)], (None, 5)),
    ],
)
def test_precedence(evidence, expected):
    identity = propose_identity(evidence)
    assert (identity.animal_id, identity.tentative_animal_id) == expected


CLAIMS = st.builds(
    Evidence,
    st.sampled_from(["appearance", "rfid", "cross_camera"]),
    st.sampled_from([ClaimKind.ACCEPTED, ClaimKind.TENTATIVE]),
    st.integers(1, 2),
    st.sampled_from([None, 0.6, 0.95]),
    st.sampled_from([None, 0.3, 0.5]),
)


@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.integers(0, 3), st.lists(CLAIMS, max_size=4)), max_size=6
    ),
    st.randoms(),
)
def test_the_order_has_no_effect_and_no_unconfirmed_name_is_in_two_places(rows, rng):
    def resolve(shuffle):
        sightings = [
            SightingEvidence(
                key,
                stream,
                get_time_at(5 * slot),
                get_time_at(5 * slot + 10),
                True,
                shuffle(claims),
            )
            for key, (stream, slot, claims) in enumerate(rows)
        ]
        return resolve_identity(shuffle(sightings), {(1, 2)})

    identities = resolve(list)
    assert resolve(lambda items: rng.sample(items, len(items))) == identities
    named = [(key, identity) for key, identity in identities.items() if identity.animal_id]
    for (first, a), (second, b) in combinations(named, 2):
        streams = {rows[first][0], rows[second][0]}
        if (
            a.animal_id == b.animal_id
            and abs(rows[first][1] - rows[second][1]) < 2
            and (len(streams) == 1 or streams == {1, 2})
        ):
            assert a.identity_source == b.identity_source == "rfid"
