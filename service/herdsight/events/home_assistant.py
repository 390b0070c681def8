"""Retained MQTT messages for Home Assistant discovery. Topics contain ids, never names."""

import json
from collections.abc import Iterator

from herdsight_gallery.herd.animals import AnimalFilter
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import EVENT_TYPES


class Topics:
    def __init__(self, farm_id: str) -> None:
        self.node, self.base = f"herdsight_{farm_id}", f"herdsight/{farm_id}"
        self.status, self.events = f"{self.base}/status", f"{self.base}/events"
        self.discovered = f"homeassistant/+/{self.node}/+/config"
        self.reads = f"{self.base}/cameras/+/reads"

    def get_animal_topic(self, animal_id: int) -> str:
        return f"{self.base}/cows/{animal_id}"

    def get_camera_topic(self, stream_id: int) -> str:
        return f"{self.base}/cameras/{stream_id}"


def build_retained_messages(registry: Registry, topics: Topics) -> Iterator[tuple[str, str]]:
    """Yield the topic and payload of each entity's config and each camera's state."""

    def build_entity(
        kind: str, key: str, name: str, state: str, **options: object
    ) -> tuple[str, str]:
        config = {
            "name": name,
            "unique_id": f"{topics.node}_{key}",
            "state_topic": state,
            "availability_topic": topics.status,
            "device": {"identifiers": [topics.node], "name": "herdsight"},
        }
        return f"homeassistant/{kind}/{topics.node}/{key}/config", json.dumps(config | options)

    yield build_entity("event", "events", "Events", topics.events, event_types=EVENT_TYPES)
    down_ids = registry.outbox.list_alerts("camera_down")
    for stream_id, camera in registry.streams.list_cameras().items():
        state = topics.get_camera_topic(stream_id)
        yield build_entity(
            "binary_sensor", f"camera_{stream_id}", camera.name, state, device_class="connectivity"
        )
        yield state, "ON" if camera.enabled and stream_id not in down_ids else "OFF"
    for animal in registry.animals.iterate_animals(AnimalFilter(left=False)):
        yield build_entity(
            "sensor",
            f"cow_{animal.id}",
            f"{animal} last seen",
            topics.get_animal_topic(animal.id),
            device_class="timestamp",
            value_template="{{ value_json.time }}",
            json_attributes_topic=topics.get_animal_topic(animal.id),
        )
