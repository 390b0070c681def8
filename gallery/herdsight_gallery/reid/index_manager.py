"""Keeps one model's gallery index synchronized with SQL, across processes.

A change is indexed immediately under the current projection. A background thread then refits the
projection, index and thresholds, and swaps them in atomically.
"""

import logging
import threading
import time
from dataclasses import replace
from datetime import date

from herdsight_gallery.errors import GalleryError
from herdsight_gallery.reid.calibrated_index import CalibratedIndex, IndexFitter
from herdsight_gallery.reid.embedding_store import EmbeddingStore
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, group_by_animal
from herdsight_gallery.reid.open_set_classifier import OpenSetClassifier

_LOAD_BATCH_SIZE = 64  # more new photos than this wait for the refit
_POLL_SECONDS, _RETRY_SECONDS = 0.25, 2
_UNREADABLE_RETRY_SECONDS = 30
_DEBOUNCE_SECONDS = (0.2, 2)  # bounds on the debounce interval, which is half a refit's duration
_MAX_DEBOUNCE_ROUNDS = 10

log = logging.getLogger(__name__)


class IndexManager:
    def __init__(self, store: EmbeddingStore, fitter: IndexFitter) -> None:
        self.fitter, self._store = fitter, store
        self.photos_to_embed = 0
        self._photos: dict[int, GalleryPhoto] = {}
        self.unreadable_ids: frozenset[int] = frozenset()  # left out until a retry succeeds
        self._next_retry_time = 0.0
        self._calibrated_index: CalibratedIndex | None = None
        self._classifier: OpenSetClassifier | None = None
        self._today: date | None = None
        self._zone: str | None = None
        self._indexed_revision = self._fitted_revision = -1  # revisions of the gallery
        self._failure: Exception | None = None
        self._state = threading.Condition()
        self._skip_debounce, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="refit", daemon=True)

    def get_classifier(self) -> OpenSetClassifier:
        """For the gallery as it is now."""
        with self._state:
            self._start()
            if self._classifier is None:
                self._activate_index(self.fitter.fit_index({}))
            if (revision := self._store.get_revision()) != self._indexed_revision:
                self._apply_revision(revision)
            assert self._classifier
            return self._classifier

    def get_calibrated_index(self) -> CalibratedIndex:
        """The newest, which may lack the last changes."""
        with self._state:
            self.get_classifier()
            assert self._calibrated_index
            return self._calibrated_index

    def has_fitted(self) -> bool:
        """Return whether the first refit has finished, and start it if necessary."""
        with self._state:
            self._start()
            return self._fitted_revision >= 0

    def is_up_to_date(self) -> bool:
        return self.has_fitted() and self._fitted_revision >= self._store.get_revision()

    def wait_until_indexed(self, timeout: float | None = None) -> None:
        """Block until all changes so far are refitted, or for `timeout` seconds."""
        revision = self._store.get_revision()
        with self._state:
            self._start()
            self._failure = None
            if self._fitted_revision < revision:
                self._skip_debounce.set()
            self._state.wait_for(
                lambda: self._fitted_revision >= revision or self._failure or self._closed.is_set(),
                timeout,
            )
            if self._failure and timeout is None:
                raise GalleryError(f"the herd could not be learned: {self._failure}")

    def close(self, wait: bool = True) -> None:
        with self._state:
            self._closed.set()
            self._skip_debounce.set()
            self._state.notify_all()
        if wait and self._thread.is_alive():
            self._thread.join(5)  # a long refit stores nothing, and may be left to end unseen

    def _start(self) -> None:
        """Start the refit thread lazily, since only processes that classify need it."""
        if self._thread.ident is None:
            self._thread.start()

    def _activate_index(self, calibrated_index: CalibratedIndex) -> None:
        self._calibrated_index, self._classifier, self._indexed_revision = (
            calibrated_index,
            calibrated_index.create_classifier(),
            -1,
        )

    def _apply_revision(self, revision: int) -> None:
        assert self._calibrated_index and self._classifier
        animal_ids = self._store.get_animal_ids_by_photo(self._today or self._store.get_today())
        if len(new_ids := list(animal_ids.keys() - self._photos.keys())) <= _LOAD_BATCH_SIZE:
            self._photos.update((photo.id, photo) for photo in self._store.load_photos(new_ids))
        self._photos = _assign_animals(self._photos, animal_ids)
        index, herd = self._classifier.index, group_by_animal(self._photos.values())
        changes = {
            animal: herd.get(animal, [])
            for animal in herd.keys() | index.herd.keys()
            if herd.get(animal) != index.herd.get(animal)
        }
        has_pending_photos = bool(animal_ids.keys() - self._photos.keys() - self.unreadable_ids)
        self._classifier = OpenSetClassifier(
            index.with_changes(changes),
            self._calibrated_index.thresholds,
            self._calibrated_index.index.herd,
            has_pending_photos,
        )
        self._indexed_revision = revision

    def _run(self) -> None:
        debounce_seconds, is_logged = _DEBOUNCE_SECONDS[0], False
        while not self._closed.is_set():
            try:
                self._retry_unreadable()
                if (
                    self._store.get_revision() != self._fitted_revision
                    or self._has_membership_changed()
                ):
                    self._debounce_changes(debounce_seconds if self._fitted_revision >= 0 else 0)
                    fit_seconds = self._refit_index()
                    debounce_seconds = min(
                        max(fit_seconds / 2, _DEBOUNCE_SECONDS[0]), _DEBOUNCE_SECONDS[1]
                    )
                    is_logged = False
                elif (
                    self._skip_debounce.wait(_POLL_SECONDS)
                    and self._store.get_revision() == self._fitted_revision
                ):
                    self._skip_debounce.clear()
            except Exception as error:  # the last fit serves until the fault has passed
                if not (is_logged or self._closed.is_set()):
                    log.error("Learning the herd failed, and will be tried again: %r", error)
                with self._state:
                    self._failure, is_logged = error, True
                    self._state.notify_all()
                self._closed.wait(_RETRY_SECONDS)

    def _retry_unreadable(self) -> None:
        """Refit if a photo's file has become readable, as after an outage of its storage."""
        if self.unreadable_ids and time.monotonic() >= self._next_retry_time:
            self._next_retry_time = time.monotonic() + _UNREADABLE_RETRY_SECONDS
            if recovered := set(filter(self._store.embed_photo, self.unreadable_ids)):
                self._fitted_revision = min(self._fitted_revision, self._store.get_revision() - 1)
                self.unreadable_ids -= recovered

    def _has_membership_changed(self) -> bool:
        """A leaving date may come with no change to the registry."""
        before, self._today = self._today, self._store.get_today()
        if before is None or before == self._today:
            return False
        return self._store.get_animal_ids_by_photo(before) != self._store.get_animal_ids_by_photo(
            self._today
        )

    def _debounce_changes(self, timeout: float) -> None:
        """So that a burst of enrolments shares one refit."""
        for _ in range(_MAX_DEBOUNCE_ROUNDS):
            revision = self._store.get_revision()
            if self._skip_debounce.wait(timeout) or self._store.get_revision() == revision:
                break
        self._skip_debounce.clear()

    def _refit_index(self) -> float:
        """Return the duration of fitting in seconds."""
        revision, self._today = self._store.get_revision(), self._store.get_today()
        animal_ids = self._store.get_animal_ids_by_photo(self._today)
        self.unreadable_ids = self.unreadable_ids.intersection(animal_ids)
        zone, self._zone = self._zone, self._store.preferences.get_preferences().timezone
        with self._state:
            photos = dict(self._photos) if zone == self._zone else {}  # a zone sets their days
        photos.update(
            (photo.id, photo)
            for photo in self._store.load_photos(sorted(animal_ids.keys() - photos.keys()))
        )
        photos.update(
            self._embed_photos(sorted(animal_ids.keys() - photos.keys() - self.unreadable_ids))
        )
        if self._closed.is_set():
            return 0
        start_time = time.monotonic()
        photos = _assign_animals(photos, animal_ids)
        calibrated_index = self.fitter.fit_index(group_by_animal(photos.values()))
        with self._state:
            self._photos |= photos
            self._activate_index(calibrated_index)
            self._apply_revision(self._store.get_revision())
            self._fitted_revision = revision
            self._state.notify_all()
        return time.monotonic() - start_time

    def _embed_photos(self, photo_ids: list[int]) -> dict[int, GalleryPhoto]:
        embedded = {}
        for index, photo_id in enumerate(photo_ids):
            self.photos_to_embed = len(photo_ids) - index
            if self._closed.is_set():
                break
            if index % 100 == 0:
                log.info("Embedding photos with the current model: %d of %d", index, len(photo_ids))
            if photo := self._store.embed_photo(photo_id):
                embedded[photo_id] = photo
            else:
                self.unreadable_ids |= {photo_id}
                self._next_retry_time = time.monotonic() + _UNREADABLE_RETRY_SECONDS
        self.photos_to_embed = 0
        return embedded


def _assign_animals(
    photos: dict[int, GalleryPhoto], animal_ids: dict[int, int]
) -> dict[int, GalleryPhoto]:
    """Drop removed photos, and update the animal of moved ones."""
    return {
        photo_id: photo
        if photo.animal_id == animal_ids[photo_id]
        else replace(photo, animal_id=animal_ids[photo_id])
        for photo_id, photo in photos.items()
        if photo_id in animal_ids
    }
