"""Stores the tracks of another tracker, such as Frigate, from the crops that it sends."""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from pydantic_core import to_json

from herdsight.app.container import AppContext
from herdsight.photos.uploads import PhotoUpload, locate_animal
from herdsight.tracking.snapshot_selection import create_snapshot
from herdsight.tracking.tracklet import to_appearance_match
from herdsight_gallery.activity.sighting_reports import ExternalReference, SightingReport
from herdsight_gallery.activity.sightings import Sighting
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.identifiers import clean_text
from herdsight_gallery.identity.reads import MAX_CLOCK_LEAD
from herdsight_gallery.reid.embedding import Embedding

MAX_CROPS = 32
_MAX_SNAPSHOTS = 6
_MAX_DURATION = timedelta(days=1)


def add_external_track(
    context: AppContext,
    stream_id: int,
    start: datetime,
    end: datetime,
    crops: Sequence[PhotoUpload],
    external_id: str | None = None,
    label: str | None = None,
) -> Sighting:
    """Identify and store a track. A repeated request returns the sighting that it first added."""
    if not timedelta() <= end - start <= _MAX_DURATION:
        raise InvalidValueError("the end must follow the start, by at most a day")
    if start.year <= 1970 or end > get_utc_now() + MAX_CLOCK_LEAD:
        raise InvalidValueError(
            "start and end must lie between 1971 and now. With no zone, they are UTC"
        )
    if len(crops) > MAX_CROPS:
        raise InvalidValueError(f"there are {len(crops)} images, and the limit is {MAX_CROPS}")
    external_id = clean_text(external_id, "external_id") if external_id else None
    label = clean_text(label, "label") if label else None
    images = sorted((hashlib.sha256(crop.read()).hexdigest(), str(crop.box)) for crop in crops)
    content = to_json([start.timestamp(), end.timestamp(), external_id, label, images])
    reference = ExternalReference(hashlib.sha256(content).hexdigest(), external_id, label)
    recognizer, repository = context.get_recognizer(), context.registry.sighting_reports
    if stored := repository.find_external_sighting(stream_id, reference):
        return stored

    def embed_upload(upload: PhotoUpload) -> tuple[Embedding, Snapshot]:
        photo, box = locate_animal(context, upload)
        (embedding,) = recognizer.embed_crops([image := photo.crop(box)])
        return embedding, create_snapshot(image, embedding, recognizer.fingerprint)

    results = [context.scheduler.submit(partial(embed_upload, upload)) for upload in crops]
    usable = sorted(
        (result for result in results if result[0].weight), key=lambda result: -result[0].weight
    )
    if not usable:
        raise InvalidValueError("in every image the animal is too small, blurred or blank")
    embeddings, snapshots = zip(*usable, strict=True)
    vote = recognizer.index_manager.get_classifier().classify_track(embeddings)
    candidate = vote.candidates[0] if vote.animal_id else vote.tentative_identity
    report = SightingReport(
        start.timestamp(),
        end.timestamp(),
        to_appearance_match(candidate, vote.animal_id is not None) if candidate else None,
        () if context.disk.is_nearly_full() else snapshots[:_MAX_SNAPSHOTS],
        finished=True,
    )
    return repository.add_external_report(stream_id, report, reference)
