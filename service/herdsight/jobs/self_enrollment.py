"""The background work of identity: pairs reads, selects photos, votes again, and clusters."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from herdsight.app.container import AppContext
from herdsight.app.inference.recognizer import Recognizer
from herdsight.photos.enrollment import convert_snapshot_to_photo
from herdsight_gallery.activity.snapshots import SnapshotKey
from herdsight_gallery.db.revision import get_revision
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.identity import backlog, clustering, photo_selection
from herdsight_gallery.identity.photo_selection import PhotoRequest
from herdsight_gallery.identity.sources import appearance, cross_camera_association, rfid, topology
from herdsight_gallery.identity.sources.cross_camera_association import LinkPrediction

# New sightings alone are throttled, so that they take at most a tenth of a core.
_THROTTLE_FACTOR, _MIN_THROTTLE_SECONDS, _MAX_THROTTLE_SECONDS = 10, 1, 120
_MIN_PROBABILITY_CHANGE = 0.05  # of a link's prediction, for it to be stored again


class SelfEnrollment:
    def __init__(self, context: AppContext, stopped: threading.Event | None = None) -> None:
        """Setting `stopped` makes a running pass return after its current transaction."""
        self._context, self._registry = context, context.registry
        self._database = context.registry.database
        # For each animal: the model's fingerprint and the photo ids of the last vote.
        self._gallery_versions: dict[int, tuple[object, ...]] = {}
        self._saved_predictions: dict[int, LinkPrediction] = {}
        self._throttled_until = 0.0
        self._stopped = stopped or threading.Event()

    def run_if_due(self) -> None:
        """Run one pass if there is work. Only one process of a registry may call this."""
        if self._is_due():
            start_time = time.thread_time()
            self._run_pass()
            pause = max(_THROTTLE_FACTOR * (time.thread_time() - start_time), _MIN_THROTTLE_SECONDS)
            self._throttled_until = time.monotonic() + min(pause, _MAX_THROTTLE_SECONDS)

    def process_backlog(self) -> None:
        """Return when all that has been stored so far has taken effect."""
        self._run_pass()
        while not backlog.is_empty(self._database):
            self._context.wait_until_indexed()
            self._run_pass()

    def _is_due(self) -> bool:
        if backlog.has_pending_evidence(self._database):
            return True
        if backlog.is_revision_pending(self._database):
            return self._context.get_recognizer().index_manager.is_up_to_date()
        is_throttled = time.monotonic() < self._throttled_until
        return not is_throttled and backlog.has_unprocessed_sightings(self._database)

    def _run_pass(self) -> None:
        recognizer, database = self._context.get_recognizer(), self._database
        revision, is_indexed = get_revision(database), recognizer.index_manager.is_up_to_date()
        backlog.process_ended_sightings(database)
        if backlog.has_pending_evidence(database):
            self._process_evidence(recognizer)
        if self._stopped.is_set():
            return
        is_indexed = is_indexed and revision == get_revision(database)
        changed_ids = self._revote_sightings(recognizer) if is_indexed else set()
        self._update_links(recognizer, changed_ids)
        clustering.cluster_unidentified(database, recognizer.track_embeddings)
        if is_indexed and not self._stopped.is_set():
            backlog.mark_revision_applied(database, revision)

    def _process_evidence(self, recognizer: Recognizer) -> None:
        database, embeddings = self._database, recognizer.track_embeddings
        herd = recognizer.index_manager.get_classifier().index.herd
        embeddings.refit_projection()
        while (
            rfid.pair_next_batch(database, embeddings, herd)
            or self._registry.identity_writer.resolve_queued_sightings()
        ):
            if self._stopped.is_set():
                return
        for request in photo_selection.iterate_requests(database):
            if self._stopped.is_set():
                return
            if request.animal_id:
                keys = photo_selection.select_crops(
                    database, embeddings, request, herd.get(request.animal_id, ())
                )
                self._enroll_crops(request.animal_id, request, keys)
            photo_selection.complete_request(database, request)

    def _enroll_crops(
        self, animal_id: int, request: PhotoRequest, keys: Sequence[SnapshotKey]
    ) -> None:
        sightings = [request.sample[sighting_id] for sighting_id, _ in keys]
        photos = (
            convert_snapshot_to_photo(self._context, key, sighting.origin, sighting.start)
            for key, sighting in zip(keys, sightings, strict=True)
        )
        if crops := [photo for photo in photos if photo]:
            with suppress(NotFoundError):  # the animal has been deleted meanwhile
                photo_selection.enroll_selected(
                    self._registry.photos, self._registry.photo_store, animal_id, crops
                )

    def _revote_sightings(self, recognizer: Recognizer) -> set[int]:
        """Vote again where the gallery has changed. Return the ids of the changed animals."""
        classifier, embeddings = (
            recognizer.index_manager.get_classifier(),
            recognizer.track_embeddings,
        )
        herd, previous = classifier.index.herd, self._gallery_versions
        current = {
            animal_id: (recognizer.fingerprint, *(photo.id for photo in photos))
            for animal_id, photos in herd.items()
        }
        changed_ids = {
            key for key in current.keys() | previous.keys() if current.get(key) != previous.get(key)
        }
        # After a restart every animal seems changed, but the registry knows whether any is.
        if changed_ids and (previous or backlog.is_revision_pending(self._database)):
            sighting_ids = appearance.find_affected_sightings(
                self._database, embeddings, herd, changed_ids
            )
            remaining_ids = takewhile(lambda _: not self._stopped.is_set(), sighting_ids)
            appearance.revote_sightings(self._database, embeddings, classifier, remaining_ids)
        self._gallery_versions = current
        return changed_ids

    def _update_links(self, recognizer: Recognizer, changed_ids: set[int]) -> None:
        database, embeddings = self._database, recognizer.track_embeddings
        traffic = cross_camera_association.load_traffic(database)
        links = topology.learn_links(traffic, stored_links := self._registry.locations.list_links())
        if links != stored_links:
            cross_camera_association.save_links(database, links)
        predictions = cross_camera_association.predict_identities(traffic, links, embeddings)
        saved = self._saved_predictions
        updates = {
            key: prediction
            for key, prediction in predictions.items()
            if key not in saved
            or prediction.animal_id in changed_ids
            or prediction.animal_id != saved[key].animal_id
            or abs(prediction.probability - saved[key].probability) > _MIN_PROBABILITY_CHANGE
        }
        unsupported_ids = (
            cross_camera_association.find_recently_linked(database) - predictions.keys()
        )
        cross_camera_association.save_predictions(
            database,
            embeddings,
            recognizer.index_manager.get_classifier(),
            dict.fromkeys(unsupported_ids) | updates,
        )
        self._saved_predictions = {key: updates.get(key) or saved[key] for key in predictions}
