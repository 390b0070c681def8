"""Unnamed visits of made-up cows gather into nameless animals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.identity import clustering
from herdsight_gallery.identity.agglomeration import cluster_embeddings, find_cooccurring_pairs
from herdsight_gallery.identity.evidence import IdentityClaim, replace_claims
from tests.support.embeddings import SyntheticHerd
from tests.support.sightings import add_sightings, create_embedding_cache, format_eid

COWS = 20


@pytest.mark.parametrize("backlog", [False, True])
def test_cluster_ids_are_stable_across_days_and_cameras(registry, monkeypatch, backlog):
    if backlog:
        monkeypatch.setattr(clustering, "_FULL_RECLUSTER_LIMIT", 0)
        monkeypatch.setattr(clustering, "_NEW_BATCH_SIZE", 25)
    farm, cow_of, numbers = SyntheticHerd(COWS, days=0), {}, []
    farm.coats *= 1.5  # well-marked cows
    embeddings, streams = (
        create_embedding_cache(registry, farm),
        [registry.streams.save_camera(Camera(n)) for n in "ab"],
    )
    for day in range(2):
        times = ((n, n % COWS, 86_400 * day + 60 * n) for n in range(3 * COWS))
        visits = [(streams[n // COWS % 2], cow, time, time + 5) for n, cow, time in times]
        cow_of |= zip(add_sightings(registry, farm, visits), (v[1] for v in visits), strict=True)
        assert clustering.has_unclustered_sightings(registry.database)
        clustering.cluster_unidentified(registry.database, embeddings)
        result = clustering.get_cluster_page(registry.database, 0, 100, 100).items
        assert all(
            len({cow_of[sighting.id] for sighting in item.sightings}) == 1 for item in result
        )
        sizes = [len(item.sightings) for item in result]
        assert sizes == sorted(sizes, reverse=True)
        assert sum(sizes[:COWS]) >= 0.8 * len(cow_of)
        numbers.append({(item.id, cow_of[item.sightings[0].id]) for item in result[:COWS]})
    assert len(numbers[0] & numbers[1]) >= 0.85 * COWS


def test_twins_whom_a_camera_saw_at_once_are_two(registry):
    farm, stream = SyntheticHerd(2, days=0), registry.streams.save_camera(Camera("lane"))
    farm.coats *= 5
    first, second, _ = add_sightings(registry, farm, [(stream, 0, t, t + 9) for t in (0, 5, 60)])
    clustering.cluster_unidentified(registry.database, create_embedding_cache(registry, farm))
    result = [
        {sighting.id for sighting in item.sightings}
        for item in clustering.get_cluster_page(registry.database, 0, 9, 9).items
    ]
    assert len(result) == 2
    assert not any({first, second} <= animal_items for animal_items in result)


@pytest.mark.parametrize("backlog", [False, True])
def test_twins_with_different_cross_camera_claims_form_two_clusters(registry, monkeypatch, backlog):
    monkeypatch.setattr(clustering, "_FULL_RECLUSTER_LIMIT", 0 if backlog else 100)
    farm, stream = SyntheticHerd(1, days=0), registry.streams.save_camera(Camera("passage"))
    farm.coats *= 5
    registry.reads.add_animals([format_eid(0), format_eid(1)])
    look_alikes = []
    for cow in registry.animals.get_labels():
        visits = [(stream, 0, 600 * cow + t, 600 * cow + t + 9) for t in (0, 60, 120)]
        look_alikes.append(set(add_sightings(registry, farm, visits)))
        with registry.database.begin_write() as session:
            claims = dict.fromkeys(look_alikes[-1], IdentityClaim(cow, False, 0.95))
            replace_claims(session, IdentitySource.CROSS_CAMERA, claims)
    clustering.cluster_unidentified(registry.database, create_embedding_cache(registry, farm))
    result = clustering.get_cluster_page(registry.database, 0, 9, 9).items
    assert (
        sorted(({sighting.id for sighting in item.sightings} for item in result), key=min)
        == look_alikes
    )
    assert [item.suggested_by for item in result] == ["cross_camera"] * 2


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(0, 2)), min_size=1))
def test_cows_seen_at_once_never_share_a_group_however_alike(visits):
    cameras, minutes, coats = np.array(visits).T
    separate = find_cooccurring_pairs(cameras, minutes, minutes + 1)
    labels = cluster_embeddings(np.eye(3)[coats], np.tile([0, 0.9], (len(visits), 1)), separate)
    for label in labels:
        assert len(set(coats[labels == label])) == 1
        for camera in (0, 1):
            assert (np.diff(sorted(minutes[(labels == label) & (cameras == camera)])) > 1).all()


def test_the_pairs_of_overlapping_sightings_grow_linearly():
    count = 5000
    pairs = find_cooccurring_pairs(np.zeros(count, int), np.zeros(count), np.ones(count))
    assert 100 * count < len(pairs) <= 200 * count
