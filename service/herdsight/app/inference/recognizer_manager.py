"""Holds the recognizer that serves, and switches to another when the adapted model changes."""

import logging
import threading
import time
from concurrent import futures

from herdsight.app.data_directory import get_adapted_model_name
from herdsight.app.inference.recognizer import Recognizer
from herdsight.app.settings import Settings
from herdsight.app.storage import ModelStore
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.registry import Registry
from herdsight_gallery.reid.adaptations import Adaptation
from herdsight_models.model_directory import ModelDirectory
from herdsight_models.runtime.model_cache import ModelCache

_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class RecognizerManager:
    """A new model loads in the background. The old one serves until the new one is indexed."""

    def __init__(
        self, registry: Registry, settings: Settings, store: ModelStore, defer_tuning: bool = False
    ) -> None:
        self._registry, self._settings, self._store = registry, settings, store
        self._current = self._load_recognizer(
            next(iter(self._list_adaptations()), None), defer_tuning
        )
        self._next: Recognizer | None = None
        self._loader = futures.ThreadPoolExecutor(1, "load model")
        self._loading: futures.Future[None] | None = None
        self._failure: tuple[int | None, float] | None = None  # the adaptation, and when to retry
        self._lock = threading.Lock()

    @property
    def is_switching(self) -> bool:
        return self._next is not None or self._loading is not None

    def get_recognizer(self, wait: float | None = 0) -> Recognizer:
        """`wait` is the timeout for a switch under way. Keep the result for one operation only."""
        adaptations = self._registry.adaptations
        newest_id = adaptations.get_newest_id() if self._settings.allows_adaptation else None
        with self._lock:
            failed_id, retry_at = self._failure or (None, 0)
            is_backing_off = failed_id == newest_id and time.monotonic() < retry_at
            if not (self._loading or is_backing_off) and newest_id != self._get_loaded_id():
                self._loading = self._loader.submit(self._load_newest, newest_id)
            loading = self._loading
        if wait != 0:
            futures.wait(filter(None, [loading]), wait)
            if upcoming := self._next:
                upcoming.index_manager.wait_until_indexed(wait)
        with self._lock:
            if self._next and self._next.index_manager.has_fitted():
                self._current.index_manager.close(wait=False)
                self._current, self._next = self._next, None
                log.info("Switched to the model %s", self._current.embedder.spec.name)
            return self._current

    def finish_tuning(self) -> None:
        """Select the engine that `defer_tuning` skipped, and switch to it as to a new model."""
        if (untuned := self._current).is_tuning_deferred:
            tuned = self._load_recognizer(untuned.adaptation)
            with self._lock:
                if self._current is untuned and self._next is None:
                    self._queue_recognizer(tuned)
            self.get_recognizer(wait=None)

    def roll_back(self) -> None:
        """The current model serves until the previous one has indexed the newer photos."""
        if not (adaptations := self._list_adaptations()):
            raise ConflictError("no adapted model is serving, so there is none to roll back")
        previous = self._load_recognizer(next(iter(adaptations[1:]), None))
        try:
            previous.index_manager.wait_until_indexed()
            with self._lock:
                self._registry.adaptations.delete_adaptation(adaptations[0].id)
                self._queue_recognizer(previous)
        except BaseException:
            previous.index_manager.close()
            raise

    def close(self) -> None:
        self._loader.shutdown()
        for recognizer in filter(None, (self._current, self._next)):
            recognizer.index_manager.close()

    def _get_loaded_id(self) -> int | None:
        adaptation = (self._next or self._current).adaptation
        return adaptation.id if adaptation else None

    def _load_newest(self, expected_id: int | None) -> None:
        try:
            adaptation = next(iter(self._list_adaptations()), None)
            if (adaptation and adaptation.id) != self._get_loaded_id():
                recognizer = self._load_recognizer(adaptation)
                with self._lock:
                    self._queue_recognizer(recognizer)
        except Exception as error:
            log.error(
                "The new model cannot be loaded, so the current one goes on serving: %s", error
            )
            self._failure = expected_id, time.monotonic() + _RETRY_SECONDS
        finally:
            with self._lock:
                self._loading = None

    def _queue_recognizer(self, recognizer: Recognizer) -> None:
        if self._next:
            self._next.index_manager.close(wait=False)
        self._next = recognizer

    def _list_adaptations(self) -> list[Adaptation]:
        return (
            self._registry.adaptations.list_adaptations()
            if self._settings.allows_adaptation
            else []
        )

    def _load_recognizer(
        self, adaptation: Adaptation | None, defer_tuning: bool = False
    ) -> Recognizer:
        if adaptation:
            directory = ModelDirectory(
                self._store.fetch_model(get_adapted_model_name(adaptation.id))
            )
        else:
            directory = ModelCache(self._settings.cache).get_embedder(self._settings.model)
        return Recognizer(directory, self._registry, self._settings, adaptation, defer_tuning)
