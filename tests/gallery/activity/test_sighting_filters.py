from datetime import date, timedelta

from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.analytics.coverage import get_farm_summary
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.herd.herd_list import HerdListEntry, import_herd_list
from tests.support.sightings import save_sighting


def test_a_reused_tag_resolves_to_its_current_or_last_holder(registry):
    herd = [
        HerdListEntry(1, "5", "Ivy", left_on=date(2020, 1, 1)),
        HerdListEntry(2, "5", "Iris", eid="982000190869343", left_on=date(2022, 1, 1)),
    ]
    import_herd_list(registry.database, herd, apply=True)
    stream, end = registry.streams.save_camera(Camera("lane")), get_utc_now()
    zone = registry.zones.add_zone(stream, "Feed", False, [(0, 0), (1, 0), (1, 1)])
    span = {"started_at": end - timedelta(minutes=1), "ended_at": end}
    registry.uptime.save_span(None, stream, tuple(span.values()))
    for animal in (1, 2):
        save_sighting(
            registry, stream, *span.values(), animal, zone_intervals=[(zone.id, *span.values())]
        )

    def list_names(**filters):
        return [
            item.animal.name
            for item in registry.sightings.iterate_sightings(SightingFilter(**filters))
        ]

    assert list_names(tag="5", zone="feed") == list_names(eid="982 000190869343") == ["Iris"]
    import_herd_list(registry.database, [HerdListEntry(1, "5", "Fern")], apply=True)
    assert list_names(tag="5") == list_names(tag="6") == []
    assert registry.zones.get_zone_names_by_sighting([1, 9]) == {1: ["Feed"]}
    assert get_farm_summary(registry.database).last_watched == {stream: end}
