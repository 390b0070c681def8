import json
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsight.events import destinations, outbox_dispatcher
from herdsight.events.delivery import DeliveryManager
from herdsight.events.outbox_dispatcher import OutboxDispatcher
from herdsight.events.tls import create_tls_context
from herdsight.events.webhook import BusyError, RejectedError, WebhookSender
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import Event, enqueue_events
from tests.support.receivers import Mosquitto, WebhookReceiver
from tests.support.waiting import wait_until


@pytest.fixture
def registry(tmp_path):
    opened = Registry(tmp_path)
    yield opened
    opened.database.close()


@pytest.fixture
def authority(tmp_path):
    (made := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    return made


def add_destination(registry, url, events, login=(None, None)):
    added = destinations.add_destination(registry.outbox, url, *login, ["camera_up"])
    with registry.database.begin_write() as session:
        enqueue_events(session, [Event("camera_up", {"n": n}) for n in range(events)])
    return added.id


@contextmanager
def run_deliveries(registry, ca_file=None):
    deliveries = DeliveryManager(registry, ca_file)
    deliveries.sync_destinations()
    try:
        yield
    finally:
        deliveries.stop()


def check_trust(registry, to, receiver, ca_file):
    with run_deliveries(registry):
        wait_until(lambda: "set ca_file" in str(registry.outbox.get_delivery_state(to)[1]))
    assert receiver.events == []
    with run_deliveries(registry, ca_file):
        wait_until(lambda: registry.outbox.get_delivery_state(to) == (0, None) and receiver.events)


def test_a_webhook_trusts_a_private_ca_only_when_configured(registry, authority, tmp_path):
    with WebhookReceiver(authority.issue_cert("127.0.0.1")) as receiver:
        check_trust(
            registry, add_destination(registry, receiver.url, 1), receiver, tmp_path / "ca.pem"
        )


@pytest.mark.slow
def test_a_broker_is_reached_over_tls(registry, authority, tmp_path):
    with Mosquitto(tmp_path, authority.issue_cert("127.0.0.1")) as broker:
        url = f"mqtts://127.0.0.1:{broker.tls_port}"
        to = add_destination(registry, url, 1, (broker.username, broker.password))
        check_trust(registry, to, broker, tmp_path / "ca.pem")


def test_retry_after_is_honoured_in_both_its_forms(registry):
    with WebhookReceiver() as receiver:
        receiver.status, to = 429, add_destination(registry, receiver.url, 1)
        webhook = WebhookSender(registry.outbox.get_destination(to), create_tls_context(None))
        later = formatdate(time.time() + 900, usegmt=True)
        for header, seconds in {"120": 120, later: 900, "9" * 30: 3600, "soon": 0}.items():
            receiver.headers = {"Retry-After": header}
            with pytest.raises(BusyError) as caught:
                webhook.send_event('{"id": "1"}')
            assert caught.value.seconds == pytest.approx(seconds, abs=60)
        webhook.close()
        receiver.headers, began = {"Retry-After": "2"}, time.monotonic()
        with run_deliveries(registry):
            wait_until(lambda: registry.outbox.get_delivery_state(to)[1])
            receiver.status = 204
            wait_until(lambda: receiver.events)
        assert time.monotonic() - began >= 2


@settings(max_examples=10)
@given(st.sets(st.integers(0, 38)), st.integers(0, 6))
def test_rejected_events_hold_up_no_others_and_none_is_lost(registry, monkeypatch, bad, outage):
    to, taken = add_destination(registry, "http://127.0.0.1/never-called", 40), []

    def send(body):
        if (number := json.loads(body)["n"]) in rejected:
            raise RejectedError("the receiver answered 500")
        taken.append(number)

    def rounds(count):
        for _ in range(count):
            with suppress(RejectedError):
                waiting.dispatch_batch()

    monkeypatch.setattr(outbox_dispatcher, "_RETRY_SECONDS", 0)
    waiting, rejected = OutboxDispatcher(registry.outbox, to, send), set(range(40))
    rounds(outage)
    rejected = bad
    with registry.database.begin_write() as session:
        enqueue_events(session, [Event("camera_up", {"n": 40})])
    rounds(30)
    good = [number for number in range(41) if number not in bad]
    assert (sorted(taken) if bad and outage else taken) == good
    assert bool(waiting.error) == bool(bad)
    rejected = set()
    rounds(4)
    assert (sorted(taken), waiting.error) == ([*range(41)], None)
    registry.outbox.remove_destination(to)
