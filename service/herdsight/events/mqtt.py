"""Publishes events to a broker, and imports RFID reads from it, each with acknowledgement."""

import json
import logging
import ssl
import threading
import time
from collections import deque
from datetime import datetime
from urllib.parse import urlsplit

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from herdsight.events.broker_reads import import_read_message
from herdsight.events.home_assistant import Topics, build_retained_messages
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import Destination

_TIMEOUT_SECONDS, _REFRESH_SECONDS = 10, 5
_SESSION_EXPIRY_SECONDS = 30 * 86_400  # for so long the broker keeps reads for an absent service
_BACKLOG_IDLE_SECONDS = 1  # without a message, after which the broker's backlog has been delivered

log = logging.getLogger(__name__)


class PublishDeniedError(PermissionError):
    pass


class MqttSender:
    """Only MQTT 5 reports a denied message. An older broker is served with 3.1.1 all the same."""

    def __init__(self, destination: Destination, registry: Registry, tls: ssl.SSLContext) -> None:
        self._destination, self._registry, self._tls = destination, registry, tls
        self._farm_id = registry.preferences.get_preferences().farm_id
        self._topics = Topics(self._farm_id)
        self._client: Client | None = None
        self._retained: dict[str, str] = {}
        self._refreshed_at = 0.0
        self._publish_results: dict[int, ReasonCode] = {}  # by message id
        # Unacknowledged reads, each with its time of arrival unless it came from the backlog.
        self._inbox = deque[tuple[MQTTMessage, datetime | None]]()
        self._backlog_until = 0.0
        self.error: str | None = None  # the last problem that does not hold up the events

    def sync_state(self) -> None:
        """Connect if needed, store the reads that have arrived, and update retained messages."""
        if not (self._client and self._client.is_connected()):
            self._connect()
        self._import_reads()
        if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            expected, current = (
                dict(build_retained_messages(self._registry, self._topics)),
                dict(self._retained),
            )
            for topic, payload in (dict.fromkeys(current, "") | expected).items():
                if payload != current.get(topic, ""):
                    self._publish_retained(topic, payload)
                    self._retained[topic] = payload
            self._refreshed_at = time.monotonic()

    def send_event(self, body: str) -> None:
        self._publish(self._topics.events, body, retain=False)
        if (event := json.loads(body))["event_type"] == "cow_seen":
            self._publish_retained(self._topics.get_animal_topic(event["animal"]["id"]), body)

    def close(self) -> None:
        if client := self._client:
            if client.is_connected():
                client.publish(self._topics.status, "offline", retain=True)
            client.disconnect()
            client.loop_stop()
        self._client = None
        self._inbox.clear()  # the broker delivers them again

    def _connect(self) -> None:
        code = self._open_session(MQTTProtocolVersion.MQTTv5)
        if code == "Unsupported protocol version":
            code = self._open_session(MQTTProtocolVersion.MQTTv311)
        if code is None or code.is_failure:
            raise ConnectionError(
                "no broker answers" if code is None else f"the broker refused: {code}"
            )
        assert self._client is not None
        self._retained, self._refreshed_at, self.error = {}, 0, None
        self._client.subscribe(self._topics.discovered)  # to remove the entities of deleted cows
        self._client.subscribe(self._topics.reads, qos=1)
        self._publish_retained(self._topics.status, "online")

    def _open_session(self, protocol: MQTTProtocolVersion) -> ReasonCode | None:
        """Connect to the persistent session. Return the broker's answer, if there is one."""
        self.close()
        address, has_answered, reason_codes = urlsplit(self._destination.url), threading.Event(), []
        is_version_5 = protocol == MQTTProtocolVersion.MQTTv5
        client = self._client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=f"herdsight-{self._farm_id}-{self._destination.id}",
            clean_session=None if is_version_5 else False,
            protocol=protocol,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.username_pw_set(self._destination.username, self._destination.secret)
        client.will_set(self._topics.status, "offline", qos=1, retain=True)
        if is_secure := address.scheme == "mqtts":
            client.tls_set_context(self._tls)

        def on_connect(
            _client: Client, _data: object, flags: ConnectFlags, code: ReasonCode, _: object
        ) -> None:
            if flags.session_present:
                self._backlog_until = time.monotonic() + _BACKLOG_IDLE_SECONDS
            reason_codes.append(code)
            has_answered.set()

        client.on_connect, client.on_message = on_connect, self._record_retained
        client.on_publish = lambda _client, _data, key, code, _: self._publish_results.update(
            {key: code}
        )
        client.message_callback_add(self._topics.reads, self._receive_read)
        host, port = address.hostname or "", address.port or (8883 if is_secure else 1883)
        if is_version_5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval = _SESSION_EXPIRY_SECONDS
            client.connect(host, port, clean_start=False, properties=properties)
        else:
            client.connect(host, port)
        client.loop_start()
        return reason_codes[0] if has_answered.wait(_TIMEOUT_SECONDS) else None

    def _record_retained(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        self._retained[message.topic] = message.payload.decode(errors="replace")

    def _receive_read(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        # While earlier reads wait for long, the broker holds back later ones.
        is_late = message.retain or message.dup or time.monotonic() < self._backlog_until
        self._inbox.append((message, None if is_late else get_utc_now()))

    def _import_reads(self) -> None:
        """Acknowledge each read after its commit. After a database error it stays in the inbox."""
        while self._inbox and self._client:
            message, live_time = self._inbox[0]
            if cause := import_read_message(
                self._registry, message.topic, bytes(message.payload), live_time
            ):
                log.warning("Destination %d: %s", self._destination.id, cause)
                self.error = cause
            if live_time is None or (get_utc_now() - live_time).total_seconds() > _TIMEOUT_SECONDS:
                self._backlog_until = time.monotonic() + _BACKLOG_IDLE_SECONDS
            self._client.ack(self._inbox.popleft()[0].mid, message.qos)

    def _publish_retained(self, topic: str, payload: str) -> None:
        try:
            self._publish(topic, payload, retain=True)
        except PublishDeniedError as error:
            self.error = str(error)

    def _publish(self, topic: str, payload: str, retain: bool) -> None:
        assert self._client is not None
        message_info = self._client.publish(topic, payload, qos=1, retain=retain)
        try:
            message_info.wait_for_publish(_TIMEOUT_SECONDS)
            is_confirmed = message_info.is_published()
        except RuntimeError, ValueError:
            is_confirmed = False
        if not is_confirmed:
            self.close()
            raise ConnectionError("the broker did not confirm a message")
        if (
            code := self._publish_results.pop(message_info.mid, None)
        ) is not None and code.is_failure:
            raise PublishDeniedError(f"the broker refused a message on {topic}: {code}")
