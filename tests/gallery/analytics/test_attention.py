import json
import time
from itertools import product

import numpy as np
import pytest

from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.analytics.baselines import WINDOW_DAYS, find_deviations
from herdsight_gallery.analytics.presence import compute_presence
from herdsight_gallery.db.tables import get_utc_now, to_datetime
from tests.support.tracks import AT_BUNK, BUNK, build_report

DAY, MEAL_HOURS = 86400, (2, 8, 14, 20)


@pytest.fixture
def store_week(registry):
    """Two cows have four meals a day at a feed fence. The arguments change the last day."""

    def store(minutes=60, named_meals=4, watched_hours=24):
        stream_id, origin = registry.streams.save_camera(Camera("fence")), time.time() - 5 * DAY
        registry.zones.add_zone(stream_id, "bunk", False, BUNK, "feed")
        for day, is_last in enumerate([False] * 4 + [True]):
            first_hour, reports = 24 - watched_hours if is_last else 0, []
            for (meal, hour), tag in product(enumerate(MEAL_HOURS), ("1", "2")):
                is_changed, start = is_last and tag == "1", day * DAY + 3600 * hour
                bout = (
                    start,
                    start + 60 * (minutes if is_changed else 58 + day),
                    AT_BUNK,
                    "standing",
                )
                if hour >= first_hour:
                    reports.append(
                        build_report(
                            registry,
                            None if is_changed and meal >= named_meals else tag,
                            [bout],
                            origin,
                        )
                    )
            span = (to_datetime(origin + day * DAY + 3600 * hour) for hour in (first_hour, 24))
            registry.sighting_reports.add_recording(stream_id, tuple(span), reports, 0, None)
        registry.attention.refresh_items()
        return registry.attention.list_items()

    return store


def test_a_feeding_drop_is_listed_and_notified_once_until_acknowledged(registry, store_week):
    destination = registry.outbox.add_destination(
        "http://127.0.0.1/unused", None, None, ["cow_attention"]
    )
    (item,) = store_week(minutes=6)
    assert (item.animal.tag, item.value, item.baseline) == ("1", 24, pytest.approx(238, abs=1))
    assert (
        item.reason
        == "She was at the feed for 24 min in the last 24 hours, against her usual 3 h 58 min."
    )
    registry.attention.acknowledge_item(item.id)
    registry.attention.refresh_items()
    assert registry.attention.list_items() == []
    (event,) = map(json.loads, registry.outbox.list_pending(destination.id, 10).values())
    assert (event["item"], event["animal"]["tag"]) == (item.id, "1")


@pytest.mark.parametrize(
    "last_day",
    [{}, {"named_meals": 1}, {"named_meals": 0}, {"watched_hours": 17}, {"watched_hours": 6}],
)
@pytest.mark.slow
def test_poor_identification_or_an_outage_is_not_read_as_illness(store_week, last_day):
    assert store_week(**last_day) == []


@pytest.mark.parametrize(
    ("changed_count", "visible_hours", "expected"),
    [(1, 24, [0]), (1, 18, [0]), (1, 8, []), (10, 24, [])],
)
def test_a_lying_increase_is_normalized_by_observed_time_and_group(
    changed_count, visible_hours, expected
):
    lying = np.random.default_rng(0).normal(1700, 200, (10, 24 * WINDOW_DAYS))
    lying[:changed_count, -24:] *= 4 / 3
    seconds = np.stack([0 * lying, 0 * lying, lying, 3600 - lying, 0 * lying], axis=2)
    seconds[0, 24 * (WINDOW_DAYS - 1) + visible_hours :] = 0
    deviations = find_deviations(seconds, 0 * seconds[0], np.full((1, 24 * WINDOW_DAYS), 3600))
    assert [deviation.index for deviation in deviations if deviation.is_alarming] == expected


def test_an_animal_is_not_missing_if_its_stream_is_disabled_or_its_group_unwatched(registry):
    pen, off = (
        registry.streams.save_camera(camera)
        for camera in (Camera("pen", groups=["1"]), Camera("off", enabled=False))
    )
    for tag, stream_id, group in [
        ("absent", pen, "1"),
        ("dry", pen, "Dry"),
        ("unwatched", off, None),
    ]:
        report = build_report(registry, tag, [(0, 60, AT_BUNK, None)], time.time() - DAY)
        registry.sighting_reports.save_report(stream_id, report)
        registry.animals.update_animal(report.animal_id, {"group": group})
    registry.uptime.save_span(None, pen, (to_datetime(time.time() - DAY), get_utc_now()))
    presences = compute_presence(registry.database, get_utc_now())
    assert [presence.animal.tag for presence in presences if presence.is_missing_after(12)] == [
        "absent"
    ]
