from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.analytics.time_budgets import build_time_budgets
from herdsight_gallery.db.tables import to_datetime
from herdsight_gallery.errors import InvalidValueError
from tests.support.tracks import AT_BUNK, BUNK, IN_ALLEY, IN_CUBICLE, START, save_track

SINCE = to_datetime(START)
ACTIVITIES = {
    "feeding": (AT_BUNK, "standing"),
    "lying": (IN_CUBICLE, "lying"),
    "standing": (IN_ALLEY, "standing"),
}


@pytest.mark.parametrize("seed", range(3))
def test_budgets_equal_a_count_of_minutes_and_none_is_counted_twice(registry, seed):
    rng, names = np.random.default_rng(seed), list(ACTIVITIES)
    registry.preferences.update_preferences({"timezone": "UTC"})
    minutes = {tag: np.full(240, len(names)) for tag in "12"}
    for tag, rank, start, length in rng.integers((1, 0, 0, 1), (3, 3, 180, 60), (12, 4)).tolist():
        stream_id = registry.streams.save_camera(Camera("another view"))
        registry.zones.add_zone(stream_id, "bunk", False, BUNK, "feed")
        save_track(
            registry,
            stream_id,
            str(tag),
            [(60 * start, 60 * (start + length), *ACTIVITIES[names[rank]])],
        )
        minutes[str(tag)][start : start + length] = minutes[str(tag)][start : start + length].clip(
            max=rank
        )

    for budget in build_time_budgets(
        registry.database, SINCE, SINCE + timedelta(hours=4), interval="hour"
    ).items:
        expected = np.bincount(
            minutes[budget.animal.tag][60 * budget.start.hour :][:60], minlength=4
        )
        assert [getattr(budget, name) for name in (*names, "unobserved")] == pytest.approx(
            expected, abs=0.02
        )


def test_a_camera_counts_unidentified_cows_and_a_group_only_its_own(registry):
    stream_id = registry.streams.save_camera(Camera("pen", groups=["Pen 1"]))
    registry.streams.save_camera(Camera("dry pen", groups=["dry"]))
    named = save_track(registry, stream_id, "1", [(0, 600, IN_ALLEY, "standing")])
    save_track(registry, stream_id, None, [(0, 1800, IN_CUBICLE, "lying")])
    registry.photos.enroll_photos("2", [])
    registry.animals.update_animal(named.animal.id, {"group": "Pen 1"})

    budgets = build_time_budgets(registry.database, SINCE, SINCE + timedelta(hours=1), "pen 1")
    (animal,), (group,), (camera,) = budgets.items, budgets.groups, budgets.cameras
    assert (animal.standing, animal.unobserved, animal.named_share) == (10, 50, 0.25)
    assert (group.cows, group.standing, camera.lying, camera.lying_share) == (1, 10, 30, 0.75)


def test_a_day_follows_the_farms_clock_change_and_a_huge_range_is_refused(registry):
    registry.preferences.update_preferences({"timezone": "Europe/Amsterdam"})
    registry.photos.enroll_photos("1", [])
    since = datetime.fromisoformat("2025-03-29")
    budgets = build_time_budgets(registry.database, since, since + timedelta(2))
    assert [budget.unobserved / 60 for budget in budgets.items] == [24, 23]
    with pytest.raises(InvalidValueError, match="shorter range"):
        build_time_budgets(registry.database, datetime(1990, 1, 1, tzinfo=UTC), interval="hour")
