"""A parlour exit, a camera that overlaps it, and one further on that sees the other side."""

import numpy as np
import pytest
from sqlalchemy import update

from herdsight_gallery.activity.locations import CameraLink, LinkKind
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import SightingRow
from herdsight_gallery.identity.sources import cross_camera_association
from herdsight_gallery.identity.sources.topology import CameraTraffic, learn_links
from herdsight_gallery.identity.timeline import Timeline
from tests.support.embeddings import SyntheticHerd
from tests.support.sightings import (
    add_sightings,
    create_embedding_cache,
    format_eid,
    get_tags,
    get_time_at,
    save_sighting,
)

COWS = 15


def camera(starts, seconds=6):
    starts = np.sort(starts)
    return CameraTraffic(
        np.arange(len(starts)), Timeline(starts, starts + seconds), np.zeros(len(starts), int)
    )


def get_link_kinds(*cameras):
    return {(item.from_id, item.to_id): item for item in learn_links(dict(enumerate(cameras)))}


@pytest.mark.parametrize("seed", range(5))
def test_links_are_inferred_from_timestamps_without_false_positives(seed):
    rng = np.random.default_rng(seed)
    starts, unrelated = (8 + rng.exponential(20, (2, 150))).cumsum(axis=1)
    adjacent, further = starts + rng.normal(1, 0.5, 150), starts + rng.normal(46, 3, 150)
    links = get_link_kinds(
        camera(starts), camera(adjacent), camera(further[::-1][:130]), camera(unrelated)
    )
    assert links[0, 1].kind == links[1, 0].kind == "overlaps"
    assert (links[0, 2].kind, links[2, 0].kind) == ("leads_to", "separate")
    assert links[0, 2].seconds == pytest.approx(40, abs=2)
    assert not any(3 in pair for pair in links)


def test_evenly_spaced_sightings_yield_no_link():
    starts = 30.0 * np.arange(200)
    assert get_link_kinds(camera(starts), camera(starts + 45)) == {}


@pytest.fixture
def herd(registry):
    registry.reads.add_animals([format_eid(cow) for cow in range(COWS)])
    return sorted(registry.animals.get_labels())


def test_a_link_propagates_a_tentative_identity_to_the_other_side(registry, herd):
    farm, rng = SyntheticHerd(2 * COWS, days=0), np.random.default_rng(0)
    exit_, passage = (registry.streams.save_camera(Camera(name)) for name in ("exit", "passage"))
    cows = np.concatenate([rng.permutation(COWS) for _ in range(5)]).tolist()
    passes = list(zip(cows, (8 + rng.exponential(20, len(cows))).cumsum(), strict=True))
    sources = [
        add_sightings(registry, farm, [(exit_, cow, time, time + 5)], animal_id=herd[cow])[0]
        for cow, time in passes
    ]
    later = [(cow, time + rng.normal(45, 3)) for cow, time in passes]
    ids = add_sightings(
        registry, farm, [(passage, COWS + cow, time, time + 5) for cow, time in later]
    )
    embeddings, classifier = (
        create_embedding_cache(registry, farm),
        farm.fit_index().create_classifier(),
    )

    def carry():
        traffic = cross_camera_association.load_traffic(registry.database)
        predictions = cross_camera_association.predict_identities(
            traffic, learn_links(traffic), embeddings
        )
        linked = dict.fromkeys(cross_camera_association.find_recently_linked(registry.database))
        cross_camera_association.save_predictions(
            registry.database, embeddings, classifier, linked | predictions
        )
        return sorted(registry.sightings.get_sightings(ids), key=lambda sighting: sighting.id)

    sighting = carry()
    predictions = [
        item.likely.id == herd[cow] for item, cow in zip(sighting, cows, strict=True) if item.likely
    ]
    assert all(predictions)
    assert len(predictions) > 0.9 * len(cows)
    assert not any(item.animal for item in sighting)

    # Her other side passes for another cow's, and the way that she came says otherwise.
    save_sighting(
        registry, passage, sighting[5].start, sighting[5].end, herd[cows[9]], sighting_id=ids[5]
    )
    corrected = carry()[5]
    assert (corrected.animal, corrected.likely.id) == (None, herd[cows[5]])

    registry.decisions.dismiss_sightings(sources[:1])
    assert sighting[0].likely
    assert carry()[0].likely is None


def test_an_identity_is_exclusive_between_disjoint_cameras(registry, herd):
    farm, streams = (
        SyntheticHerd(1, days=0),
        [registry.streams.save_camera(Camera(name)) for name in "abc"],
    )
    a, b, c = streams
    links = [CameraLink(*link, LinkKind.SEPARATE) for link in ((a, b), (b, a))]
    ids = [
        add_sightings(
            registry, farm, [(stream, 0, 0, 60)], animal_id=herd[0], similarity=is_confident
        )[0]
        for stream, is_confident in zip(streams, (0.6, 0.3, 0.2), strict=True)
    ]
    assert all(get_tags(registry, ids))
    cross_camera_association.save_links(
        registry.database, [*links, CameraLink(a, c, LinkKind.OVERLAPS)]
    )
    assert [bool(tag) for tag in get_tags(registry, ids)] == [True, False, True]
    dismissal = registry.decisions.dismiss_sightings(ids[:1])
    assert [bool(tag) for tag in get_tags(registry, ids)] == [False, True, True]
    registry.decisions.undo_decision(dismissal.id)

    assert registry.locations.get_location(herd[1]) is None
    with registry.database.begin_write() as session:
        still_there = update(SightingRow).where(SightingRow.id == ids[2])
        session.execute(still_there.values(ended_at=get_time_at(70), ongoing=True))
    where = registry.locations.get_location(herd[0])
    assert (where.stream.name, where.now, where.has_snapshot) == ("c", True, True)
