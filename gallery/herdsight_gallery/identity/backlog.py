"""The background work that identity still needs. It is kept in SQL, so all processes agree."""

from sqlalchemy import exists, func, or_, select, update

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    GalleryRevisionRow,
    ReadState,
    ResolutionQueueRow,
    RfidReadRow,
    SightingRow,
    SnapshotRow,
)
from herdsight_gallery.identity.sources.appearance import REVISABLE
from herdsight_gallery.identity.sources.rfid import reopen_reads

_UNPROCESSED = ~SightingRow.is_processed & ~SightingRow.ongoing
_HAS_READS = exists().where(RfidReadRow.stream_id == SightingRow.stream_id)
# One query, because work passes from one of these to the next. Each is an index lookup.
_HAS_PENDING_EVIDENCE = select(
    or_(
        exists().where(RfidReadRow.state == ReadState.NEW),
        exists().where(SightingRow.needs_photos),
        exists().where(_UNPROCESSED, _HAS_READS),
        select(ResolutionQueueRow.sighting_id).exists(),
    )
)
_IS_REVISION_PENDING = select(
    GalleryRevisionRow.revision.is_distinct_from(GalleryRevisionRow.applied)
)
_HAS_UNPROCESSED = select(exists().where(_UNPROCESSED))


def is_empty(database: Database) -> bool:
    """Whether every read, decision and gallery change has taken full effect."""
    if has_pending_evidence(database):
        return False
    if not is_revision_pending(database):
        return True
    oldest_with_crops = select(func.min(SnapshotRow.sighting_id)).scalar_subquery()
    query = select(SightingRow.id).where(SightingRow.id >= oldest_with_crops, *REVISABLE)
    return not database.fetch_rows(query.limit(1))


def has_pending_evidence(database: Database) -> bool:
    """Whether reads have yet to be paired, sightings resolved, or their photos selected."""
    return bool(database.fetch_rows(_HAS_PENDING_EVIDENCE)[0][0])


def is_revision_pending(database: Database) -> bool:
    """Whether the gallery has changed since the stored sightings were last voted on."""
    return bool(database.fetch_rows(_IS_REVISION_PENDING)[0][0])


def mark_revision_applied(database: Database, revision: int) -> None:
    with database.begin_write() as session:
        session.execute(update(GalleryRevisionRow).values(applied=revision))


def has_unprocessed_sightings(database: Database) -> bool:
    return bool(database.fetch_rows(_HAS_UNPROCESSED)[0][0])


def process_ended_sightings(database: Database) -> None:
    """Mark the sightings that have ended as processed, and reopen the reads around them."""
    if not has_unprocessed_sightings(database):
        return
    query = select(
        SightingRow.stream_id, func.min(SightingRow.started_at), func.max(SightingRow.ended_at)
    )
    with database.begin_write() as session:
        for stream_id, start, end in session.execute(
            query.where(_UNPROCESSED).group_by(SightingRow.stream_id)
        ).all():
            reopen_reads(session, stream_id, start, end)
        session.execute(update(SightingRow).where(_UNPROCESSED).values(is_processed=True))
