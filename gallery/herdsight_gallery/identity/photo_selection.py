"""Selects gallery photos from confirmed sightings, and the older photos that make room for them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import batched

from sqlalchemy import case, func, select, update
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.activity.snapshots import SnapshotKey
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import EvidenceRow, PhotoRow, RfidReadRow, SightingRow
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.herd.photo_rows import delete_photo_row
from herdsight_gallery.herd.photo_store import PhotoStore
from herdsight_gallery.herd.photos import NewPhoto, PhotoRepository
from herdsight_gallery.identity.animal_references import MergeMap
from herdsight_gallery.identity.evidence import BATCH_SIZE, STANDING
from herdsight_gallery.identity.resolver import CONFIRMING_SOURCES, ClaimKind
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache
from herdsight_gallery.reid.gallery_photo import GalleryPhoto
from herdsight_gallery.reid.sampling import sample_farthest_points

MAX_AUTOMATIC_PHOTOS = 40  # of one animal
_RENEWAL_COUNT, _RENEWAL_INTERVAL = 2, timedelta(hours=20)  # replaced once the limit is reached
_MAX_SAMPLED_SIGHTINGS = 40
_NEAR_DUPLICATE_SIMILARITY, _MIN_QUALITY = 0.93, 0.3
_IS_CONFIRMED = SightingRow.identity_source.in_(CONFIRMING_SOURCES)


@dataclass(frozen=True)
class ConfirmedSighting:
    id: int
    start: datetime
    origin: str


@dataclass(frozen=True)
class PhotoRequest:
    """One animal's sightings whose crops have yet to be considered, and an even sample of them."""

    animal_id: int | None  # None: the sightings are no longer confirmed
    sighting_ids: list[int]
    sample: dict[int, ConfirmedSighting]


def describe_origin(sighting_id: int, reader_stream_id: int | None = None) -> str:
    """Return the `origin` of a photo that is cut from a sighting."""
    reader = f"tag reader of stream {reader_stream_id}, " if reader_stream_id else ""
    return f"{reader}sighting {sighting_id}"


def iterate_requests(database: Database) -> Iterator[PhotoRequest]:
    query = select(
        case((_IS_CONFIRMED, SightingRow.animal_id)),
        SightingRow.id,
        SightingRow.started_at,
        case((SightingRow.identity_source == IdentitySource.RFID, SightingRow.stream_id)),
    ).where(SightingRow.needs_photos)
    by_animal = defaultdict[int | None, list[ConfirmedSighting]](list)
    for animal_id, key, start, reader_id in database.fetch_rows(query):
        by_animal[animal_id].append(ConfirmedSighting(key, start, describe_origin(key, reader_id)))
    for animal_id, sightings in by_animal.items():
        sightings.sort(key=lambda sighting: sighting.start)
        sample = sightings[:: -(len(sightings) // _MAX_SAMPLED_SIGHTINGS + 1)] if animal_id else []
        yield PhotoRequest(
            animal_id,
            [sighting.id for sighting in sightings],
            {sighting.id: sighting for sighting in sample},
        )


def select_crops(
    database: Database,
    embeddings: TrackEmbeddingCache,
    request: PhotoRequest,
    gallery: Sequence[GalleryPhoto],
) -> list[SnapshotKey]:
    """Return the crops to enroll, each the least similar to `gallery` and to those before it."""
    if not request.sample:
        return []
    query = select(func.count(), func.max(PhotoRow.taken_at))
    query = query.where(PhotoRow.animal_id == request.animal_id, PhotoRow.is_automatic)
    ((photo_count, newest_photo_time),) = database.fetch_rows(query)
    free_count = max(MAX_AUTOMATIC_PHOTOS - photo_count, 0)
    newest_start = max(sighting.start for sighting in request.sample.values())
    if not free_count and newest_start - newest_photo_time < _RENEWAL_INTERVAL:
        return []
    crops = {
        (sighting_id, rank): crop
        for sighting_id, sighting_crops in embeddings.load_crops(list(request.sample))
        for rank, crop in enumerate(sighting_crops)
        if crop.weight >= _MIN_QUALITY
    }
    if not crops:
        return []
    keys, compute_appearances = list(crops), embeddings.model.compute_appearances
    enrolled = compute_appearances([photo.embedding for photo in gallery]) if gallery else None
    points, count = compute_appearances(list(crops.values())), free_count or _RENEWAL_COUNT
    return [
        keys[index]
        for index in sample_farthest_points(points, count, enrolled, _NEAR_DUPLICATE_SIMILARITY)
    ]


def enroll_selected(
    photos: PhotoRepository, store: PhotoStore, animal_id: int, crops: Sequence[NewPhoto]
) -> None:
    """Enroll the `crops` whose sightings are still confirmed as `animal_id`, within the limit."""
    sighting_ids = {crop.sighting_id for crop in crops}

    def find_evidence(session: Session, _: int) -> dict[int, int]:
        query = select(EvidenceRow.sighting_id, EvidenceRow.id).join(SightingRow)
        query = query.where(
            SightingRow.id.in_(sighting_ids),
            SightingRow.animal_id == animal_id,
            _IS_CONFIRMED,
            EvidenceRow.source == SightingRow.identity_source,
            EvidenceRow.decision_id.is_not_distinct_from(SightingRow.decision_id),
            EvidenceRow.kind == ClaimKind.ACCEPTED,
            STANDING,
        )
        return dict(session.execute(query).all())

    automatic = [replace(crop, is_automatic=True) for crop in crops]
    with photos.begin_enrollment(AnimalSelector(id=animal_id), automatic, find_evidence) as (
        session,
        enrollment,
    ):
        for photo in _find_surplus_photos(session, animal_id, enrollment.photo_ids):
            delete_photo_row(session, store, photo)


def complete_request(database: Database, request: PhotoRequest) -> None:
    """Clear the request, and score each sighting's appearance vote against its read."""
    sources = select(EvidenceRow.sighting_id).select_from(PhotoRow)
    sources = sources.outerjoin(EvidenceRow, PhotoRow.evidence_id == EvidenceRow.id)
    rows = database.fetch_rows(sources.where(PhotoRow.animal_id == request.animal_id))
    had_photos = bool({row.sighting_id for row in rows} - set(request.sighting_ids))
    for batch in batched(request.sighting_ids, BATCH_SIZE, strict=False):
        with database.begin_write() as session:
            # A sighting that has changed hands meanwhile keeps its request.
            owner = case((_IS_CONFIRMED, SightingRow.animal_id))
            is_unchanged = SightingRow.id.in_(batch) & owner.is_not_distinct_from(request.animal_id)
            session.execute(update(SightingRow).where(is_unchanged).values(needs_photos=False))
            if request.animal_id:
                _score_votes(session, request.animal_id, batch, had_photos)


def _score_votes(
    session: Session, animal_id: int, sighting_ids: Collection[int], had_photos: bool
) -> None:
    query = select(EvidenceRow.sighting_id, EvidenceRow.animal_id).where(
        EvidenceRow.sighting_id.in_(sighting_ids),
        EvidenceRow.source.not_in(CONFIRMING_SOURCES),
        EvidenceRow.kind == ClaimKind.ACCEPTED,
        STANDING,
    )
    aliases = MergeMap(session).find_aliases([animal_id])
    outcomes = {
        key: "right" if voted in aliases else "wrong" for key, voted in session.execute(query)
    }
    reads = (
        select(RfidReadRow.id, RfidReadRow.sighting_id)
        .join(SightingRow)
        .where(
            SightingRow.id.in_(sighting_ids),
            SightingRow.decision_id.is_(None),
            RfidReadRow.outcome.is_(None),
        )
    )
    rows = [
        {"id": read_id, "outcome": outcomes.get(key or 0, "unnamed" if had_photos else "no_photos")}
        for read_id, key in session.execute(reads)
    ]
    if rows:
        session.execute(update(RfidReadRow), rows)


def _find_surplus_photos(
    session: Session, animal_id: int, new_ids: Collection[int]
) -> list[PhotoRow]:
    """Return the oldest automatic photos past the limit, sparing a scarce kind of lighting."""
    query = select(PhotoRow).where(PhotoRow.animal_id == animal_id, PhotoRow.is_automatic)
    photos = session.scalars(query.order_by(PhotoRow.taken_at)).all()
    counts = Counter(photo.infrared for photo in photos if photo.id not in new_ids)
    new_lightings = {photo.infrared for photo in photos if photo.id in new_ids}
    replaceable = [
        photo
        for photo in photos
        if photo.id not in new_ids and counts[photo.infrared] > MAX_AUTOMATIC_PHOTOS / 4
    ]
    replaceable.sort(key=lambda photo: photo.infrared not in new_lightings)
    return replaceable[: max(len(photos) - MAX_AUTOMATIC_PHOTOS, 0)]
