"""Neither events nor reads are lost, against a real Mosquitto."""

import json
from contextlib import closing, nullcontext

import pytest
from paho.mqtt.publish import single
from sqlalchemy.exc import OperationalError

from herdsight.events.mqtt import MqttSender, PublishDeniedError
from herdsight.events.outbox_dispatcher import OutboxDispatcher
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import EVENT_TYPES, Event
from tests.support.receivers import Mosquitto
from tests.support.sightings import format_eid, get_time_at
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def registry(tmp_path):
    with closing((opened := Registry(tmp_path)).database):
        yield opened


def add_broker(registry, broker):
    return registry.outbox.add_destination(
        broker.url, broker.username, broker.password, EVENT_TYPES
    )


@pytest.mark.parametrize("is_denied", [True, False])
def test_an_event_leaves_the_outbox_only_if_the_acl_allows_it(registry, tmp_path, is_denied):
    acl = "topic readwrite herdsight/#" + "\ntopic deny herdsight/+/events" * is_denied
    with Mosquitto(tmp_path, acl=acl) as broker:
        destination = add_broker(registry, broker)
        registry.outbox.set_alert("camera_down", 1, True, Event("camera_down"))
        with closing(MqttSender(destination, registry, None)) as sender:
            sender.sync_state()
            assert "homeassistant/" in sender.error  # which holds up no event
            with (
                pytest.raises(PublishDeniedError, match="Not authorized")
                if is_denied
                else nullcontext()
            ):
                OutboxDispatcher(
                    registry.outbox, destination.id, sender.send_event
                ).dispatch_batch()
    assert len(registry.outbox.list_pending(destination.id, 9)) == is_denied


def test_reads_survive_downtime_a_database_fault_and_their_size(registry, tmp_path, monkeypatch):
    stream_id = registry.streams.save_camera(Camera("exit"))
    topic = f"herdsight/{registry.preferences.get_preferences().farm_id}/cameras/{stream_id}/reads"
    reads = [
        {"eid": format_eid(1), "time": get_time_at(second).isoformat()} for second in range(20_001)
    ]

    def fail(*_):
        raise OperationalError("INSERT", None, OSError("disk I/O error"))

    with Mosquitto(tmp_path) as broker:
        destination = add_broker(registry, broker)
        with closing(MqttSender(destination, registry, None)) as sender:
            sender.sync_state()
        login = {"username": broker.username, "password": broker.password}
        for body in (reads[0], {"reads": reads[1:]}, {"eid": format_eid(2)}):
            single(topic, json.dumps(body), 1, hostname="127.0.0.1", port=broker.port, auth=login)
        with (
            monkeypatch.context() as patch,
            closing(MqttSender(destination, registry, None)) as sender,
        ):
            patch.setattr(registry.reads, "add_reads", fail)
            with pytest.raises(OperationalError):
                wait_until(sender.sync_state)
        with closing(MqttSender(destination, registry, None)) as sender:
            assert "has no time" in wait_until(lambda: sender.sync_state() or sender.error)
    assert [(item.eid, item.reads) for item in registry.reads.list_unknown_eids()] == [
        (format_eid(1), 20_001)
    ]
