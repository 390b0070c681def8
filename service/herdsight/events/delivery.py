"""Delivers the outbox on one thread per destination, so that one outage delays no other."""

import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import tenacity
from sqlalchemy.exc import SQLAlchemyError

from herdsight.events.mqtt import MqttSender
from herdsight.events.notifications import NotificationSender, is_notification_url
from herdsight.events.outbox_dispatcher import OutboxDispatcher
from herdsight.events.tls import create_tls_context, describe_certificate_error
from herdsight.events.webhook import BusyError, WebhookSender
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import Destination

_POLL_SECONDS, _MAX_RETRY_DELAY_SECONDS, _JOIN_TIMEOUT_SECONDS = 0.5, 60, 2
_BACKOFF = tenacity.wait_exponential(max=_MAX_RETRY_DELAY_SECONDS)

type _Sender = MqttSender | WebhookSender | NotificationSender

log = logging.getLogger(__name__)


class DeliveryManager:
    def __init__(self, registry: Registry, ca_file: Path | None = None) -> None:
        self._registry, self._ca_file = registry, ca_file
        self._workers: dict[Destination, _DeliveryWorker] = {}

    def sync_destinations(self) -> None:
        destinations = set(self._registry.outbox.list_destinations())
        self._stop_workers(self._workers.keys() - destinations)
        for destination in destinations - self._workers.keys():
            self._workers[destination] = _DeliveryWorker(self._registry, destination, self._ca_file)
            self._workers[destination].start()

    def stop(self) -> None:
        self._stop_workers(list(self._workers))

    def _stop_workers(self, destinations: Iterable[Destination]) -> None:
        workers = [self._workers.pop(destination) for destination in destinations]
        for worker in workers:
            worker.stopped.set()
        for worker in workers:
            worker.join(_JOIN_TIMEOUT_SECONDS)


class _DeliveryWorker(threading.Thread):
    def __init__(self, registry: Registry, destination: Destination, ca_file: Path | None) -> None:
        super().__init__(name=f"destination {destination.id}", daemon=True)
        self.stopped = threading.Event()
        self._registry, self._destination, self._ca_file = registry, destination, ca_file
        self._sender: _Sender | None = None
        self._recorded_error: str | None = ""

    def run(self) -> None:
        retrying = tenacity.Retrying(
            sleep=self.stopped.wait,  # type: ignore[arg-type]
            wait=_compute_retry_delay,
            before_sleep=lambda state: self._record_error(_describe_error(_get_error(state))),
        )
        while not self.stopped.wait(0 if retrying(self._dispatch_batch) else _POLL_SECONDS):
            pass
        if self._sender:
            self._sender.close()

    def _dispatch_batch(self) -> bool:
        if self.stopped.is_set():
            return False
        if not self._sender:
            self._sender = self._create_sender()
            self._dispatcher = OutboxDispatcher(
                self._registry.outbox, self._destination.id, self._sender.send_event
            )
        self._sender.sync_state()
        has_sent = self._dispatcher.dispatch_batch()
        sender_error = self._sender.error if isinstance(self._sender, MqttSender) else None
        self._record_error(self._dispatcher.error or sender_error)
        return has_sent

    def _create_sender(self) -> _Sender:
        if is_notification_url(self._destination.url):
            return NotificationSender(self._destination.url)
        tls = create_tls_context(self._ca_file)
        if self._destination.is_broker:
            return MqttSender(self._destination, self._registry, tls)
        return WebhookSender(self._destination, tls)

    def _record_error(self, message: str | None) -> None:
        if message != self._recorded_error:
            with suppress(NotFoundError, SQLAlchemyError):
                self._registry.outbox.update_destination(self._destination.id, last_error=message)
                self._recorded_error = message
            if message:
                log.warning("Destination %d: %s; trying again", self._destination.id, message)


def _get_error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _compute_retry_delay(state: tenacity.RetryCallState) -> float:
    error = _get_error(state)
    return max(_BACKOFF(state), error.seconds if isinstance(error, BusyError) else 0)


def _describe_error(error: BaseException | None) -> str:
    if message := describe_certificate_error(error):
        return message
    return (error.strerror or str(error)) if isinstance(error, OSError) else type(error).__name__
