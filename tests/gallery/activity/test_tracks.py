import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from herdsight_gallery.activity.sighting_reports import SightingReport
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.activity.track_points import (
    TrackPoint,
    append_simplified,
    decode_points,
    encode_points,
    resample_points,
    to_array,
)
from herdsight_gallery.db.tables import TrackSegmentRow, to_datetime
from herdsight_gallery.errors import NotFoundError
from tests.support.tracks import AT_BUNK, BUNK, IN_CUBICLE, START, save_track


@given(st.integers(0, 2**16), st.integers(1, 40))
def test_a_simplified_track_stays_within_twice_the_tolerance(seed, batch_size):
    rng = np.random.default_rng(seed)
    offsets = (rng.normal(0, 0.01, (200, 2)) * (rng.random((200, 1)) < 0.3)).cumsum(axis=0)
    points = to_array(
        TrackPoint(
            START + index / 3,
            np.tile(offset, 2) + np.repeat([0.4, 0.6], 2),
            "lying" if index > 99 else None,
        )
        for index, offset in enumerate(offsets)
    )
    stored = points[:0]
    for first in range(0, len(points), batch_size):
        stored = append_simplified(stored, points[first : first + batch_size])
    restored = resample_points(
        decode_points(encode_points(stored, START), START), points["time"] + 0.001
    )
    assert abs(restored["box"] - points["box"]).max() < 2 * 0.06 * 0.2 + 1e-3
    assert restored["posture"].tolist() == points["posture"].tolist()


def test_a_resting_cow_costs_two_points_an_hour(registry):
    stream_id, rng = registry.streams.save_camera(Camera("pen")), np.random.default_rng(0)
    points = tuple(
        TrackPoint(START + second, IN_CUBICLE + rng.normal(0, 0.001, 4), "lying")
        for second in range(3600)
    )
    registry.sighting_reports.save_report(
        stream_id, SightingReport(START, START + 3599, points=points)
    )
    assert registry.database.fetch_rows(select(func.length(TrackSegmentRow.points))) == [(26,)]


def list_zone_seconds(registry):
    report = registry.daily_reports.build_report(
        to_datetime(START).date(), registry.preferences.update_preferences({"timezone": "UTC"})
    )
    return {report.places[entry.place].zone: entry.seconds for entry in report.cows[0].times}


def test_a_zone_applies_to_past_tracks_when_drawn_or_moved_and_outlives_them(registry):
    stream_id = registry.streams.save_camera(Camera("pen"))
    sighting = save_track(
        registry, stream_id, "1", [(0, 600, AT_BUNK, "standing"), (600, 1000, IN_CUBICLE, "lying")]
    )
    zone = registry.zones.add_zone(stream_id, "bunk", False, BUNK)
    assert list_zone_seconds(registry) == {None: 1000}  # the center of her box is outside it
    registry.zones.update_zone(stream_id, zone.id, None, None, "feed")
    assert list_zone_seconds(registry)["bunk"] == pytest.approx(600, abs=1)
    registry.zones.update_zone(
        stream_id, zone.id, None, [(0, 0.5), (1, 0.5), (1, 1), (0, 1)], "cubicle"
    )
    assert list_zone_seconds(registry)["bunk"] == pytest.approx(400, abs=1)

    registry.tracks.delete_tracks(sighting.id)
    registry.zones.update_zone(stream_id, zone.id, None, BUNK)
    assert list_zone_seconds(registry)["bunk"] == pytest.approx(400, abs=1)
    with pytest.raises(NotFoundError, match="expired"):
        registry.tracks.get_track(sighting.id)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_past_tracks_stay_in_a_zone_that_rotates_with_the_camera(registry, rotation):
    stream_id = registry.streams.save_camera(Camera("pen"))
    save_track(
        registry, stream_id, "1", [(0, 600, AT_BUNK, "standing"), (600, 1000, IN_CUBICLE, "lying")]
    )
    zone = registry.zones.add_zone(stream_id, "beds", False, [(0, 0.5), (1, 0.5), (1, 1), (0, 1)])
    registry.streams.save_camera(Camera("pen", rotation=rotation), stream_id)
    assert (
        registry.zones.update_zone(stream_id, zone.id, None, None, "cubicle").points != zone.points
    )
    assert list_zone_seconds(registry)["beds"] == pytest.approx(400, abs=1)
