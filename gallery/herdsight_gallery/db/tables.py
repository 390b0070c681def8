"""The registry's tables. A change here needs a migration in `migrations/versions`."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Compiled,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    TypeDecorator,
    UniqueConstraint,
    false,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from herdsight_gallery.db.change_clock import change_clock

_IDS_NEVER_REUSED = {"sqlite_autoincrement": True}


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def to_datetime(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)


class UtcTime(TypeDecorator[datetime]):
    """Stored without a zone, since SQLite has none. A time given without one is UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value and value.tzinfo else value

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


class Base(DeclarativeBase):
    type_annotation_map = {datetime: UtcTime}
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )


class AnimalRow(Base):
    __tablename__ = "animals"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    tag: Mapped[str]
    tag_key: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str | None]
    eid: Mapped[str | None] = mapped_column(unique=True)
    national_id: Mapped[str | None] = mapped_column(index=True)
    birth_date: Mapped[date | None]
    sex: Mapped[str | None]
    left_on: Mapped[date | None]
    group: Mapped[str | None]
    notes: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)


class _PhotoColumns:
    file: Mapped[str]
    media_type: Mapped[str]
    sha256: Mapped[str] = mapped_column(index=True)
    box: Mapped[list[float]] = mapped_column(JSON)
    origin: Mapped[str]
    infrared: Mapped[bool]
    thumbnail: Mapped[bytes]
    taken_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)
    evidence_id: Mapped[int | None] = mapped_column(index=True)  # None: enrolled directly
    is_automatic: Mapped[bool] = mapped_column(default=False, server_default=false())


class PhotoRow(_PhotoColumns, Base):
    __tablename__ = "photos"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    animal_id: Mapped[int] = mapped_column(ForeignKey("animals.id", ondelete="CASCADE"), index=True)


class RemovedPhotoRow(_PhotoColumns, Base):
    __tablename__ = "removed_photos"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # as in `photos`
    position: Mapped[int] = mapped_column("turn")  # in the order of removal
    # None while the photo is suspended.
    animal_id: Mapped[int | None] = mapped_column(
        ForeignKey("animals.id", ondelete="CASCADE"), index=True
    )


class VectorRow(Base):
    __tablename__ = "vectors"

    photo_id: Mapped[int] = mapped_column(
        ForeignKey("photos.id", ondelete="CASCADE"), primary_key=True
    )
    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]  # a packed embedding


class PreviewRow(Base):
    __tablename__ = "previews"

    photo_id: Mapped[int] = mapped_column(
        ForeignKey("photos.id", ondelete="CASCADE"), primary_key=True
    )
    box: Mapped[list[float]] = mapped_column(JSON)  # the part of the photo that it shows
    jpeg: Mapped[bytes]


class GalleryRevisionRow(Base):
    """One row, incremented with every change of photos, which other processes poll."""

    __tablename__ = "gallery_revision"

    id: Mapped[int] = mapped_column(primary_key=True)
    revision: Mapped[int]
    applied: Mapped[int | None]  # the revision that the stored sightings were last voted on with


class OrphanedFileRow(Base):
    """A photo file that is being added or deleted. The sweep deletes no other file."""

    __tablename__ = "loose_files"

    file: Mapped[str] = mapped_column(primary_key=True)
    since: Mapped[datetime] = mapped_column(default=get_utc_now)


class StreamRow(Base):
    __tablename__ = "streams"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    url: Mapped[str | None]  # None: the camera pushes its frames
    username: Mapped[str | None]
    password: Mapped[str | None]
    fps: Mapped[float]
    enabled: Mapped[bool]
    detector: Mapped[str | None]
    detector_size: Mapped[int | None]
    rotation: Mapped[int] = mapped_column(server_default="0")
    groups: Mapped[list[str]] = mapped_column(JSON, server_default="[]")  # empty: any group
    certificate: Mapped[str | None]  # the SHA-256 of the trusted one
    removed: Mapped[bool] = mapped_column(default=False)  # the row stays for its sightings


class CameraFrameRow(Base):
    __tablename__ = "camera_frames"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    stream_id: Mapped[int] = mapped_column(ForeignKey("streams.id"), index=True)
    taken_at: Mapped[datetime]
    infrared: Mapped[bool]
    boxes: Mapped[list[list[float]] | None] = mapped_column(JSON(none_as_null=True))
    audited_detector: Mapped[str | None]
    teacher_found: Mapped[int | None]
    detector_missed: Mapped[int | None]
    thumbnail: Mapped[bytes]
    jpeg: Mapped[bytes]


class SightingRow(Base):
    __tablename__ = "sightings"
    __table_args__ = (
        Index(None, "animal_id", "id"),
        Index(None, "started_at", "id"),
        Index(None, "animal_id", "started_at", "id"),
        Index(None, "stream_id", "started_at", "id"),
        Index(None, "animal_id", "ended_at"),
        Index(None, "contested_id", "ended_at"),
        Index("ix_sightings_days", "ended_at", "started_at", "animal_id", "stream_id"),
        _IDS_NEVER_REUSED,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    stream_id: Mapped[int] = mapped_column(ForeignKey("streams.id"))
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime]
    ongoing: Mapped[bool] = mapped_column(index=True)
    updated_micros: Mapped[int] = mapped_column(
        BigInteger, default=change_clock.get_next_timestamp, server_default="0", index=True
    )

    # Derived from the evidence, by `IdentityWriter` alone. See `resolver.Identity`.
    animal_id: Mapped[int | None] = mapped_column(ForeignKey("animals.id", ondelete="SET NULL"))
    identity_source: Mapped[str | None] = mapped_column("basis")
    probability: Mapped[float | None]
    similarity: Mapped[float | None]
    decision_id: Mapped[int | None] = mapped_column(ForeignKey("decisions.id"))
    tentative_animal_id: Mapped[int | None] = mapped_column("likely_id")
    tentative_probability: Mapped[float | None] = mapped_column("likely_probability")
    contested_animal_id: Mapped[int | None] = mapped_column("contested_id")

    # Background work: its cluster, whether reads were reopened for it, and photo selection.
    cluster_id: Mapped[int | None] = mapped_column("nameless_id", index=True)
    is_processed: Mapped[bool] = mapped_column(
        "studied", default=False, server_default=false(), index=True
    )
    needs_photos: Mapped[bool] = mapped_column(default=False, server_default=false(), index=True)

    # Set for the sightings of an external tracker.
    external_id: Mapped[str | None] = mapped_column(index=True)
    label: Mapped[str | None]
    request_digest: Mapped[str | None] = mapped_column(index=True)


class DeletedSightingRow(Base):
    """A tombstone, from which a client that synchronizes learns of the deletion."""

    __tablename__ = "deleted_sightings"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    sighting_id: Mapped[int] = mapped_column(index=True)
    stream_id: Mapped[int]
    replaced_by: Mapped[int | None]
    updated_micros: Mapped[int] = mapped_column(
        BigInteger, default=change_clock.get_next_timestamp, index=True
    )


class EvidenceRow(Base):
    """One claim about a sighting's identity. It is revoked, and only deleted with the sighting.

    The animal, photo, read and decision ids have no foreign keys, because a claim outlives them.
    """

    __tablename__ = "identity_evidence"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), index=True
    )
    source: Mapped[str]  # an `IdentitySource`
    kind: Mapped[str]  # a `ClaimKind`
    animal_id: Mapped[int | None] = mapped_column(index=True)
    eid: Mapped[str | None] = mapped_column(index=True)  # RFID evidence has it, and no animal id
    probability: Mapped[float | None]
    similarity: Mapped[float | None]
    photo_id: Mapped[int | None] = mapped_column(index=True)  # the nearest gallery photo
    read_id: Mapped[int | None] = mapped_column(index=True)
    decision_id: Mapped[int | None] = mapped_column(index=True)
    is_suspended: Mapped[bool] = mapped_column(default=False)  # its photo is not its animal's now
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)
    revoked_at: Mapped[datetime | None]


class ResolutionQueueRow(Base):
    """A sighting whose evidence changed in a transaction that was too large to resolve it."""

    __tablename__ = "resolution_queue"

    sighting_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)


class AnimalMergeRow(Base):
    __tablename__ = "animal_merges"

    animal_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    into_id: Mapped[int]


class FormerEidRow(Base):
    """An eid that an animal no longer has, and whose earlier reads still name that animal."""

    __tablename__ = "former_eids"

    eid: Mapped[str] = mapped_column(primary_key=True)
    animal_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    worn_until: Mapped[datetime]
    is_reusable: Mapped[bool]  # the animal had left, so another may wear the same transponder


class ImportRow(Base):
    """An upload of reads, a recording or a herd list, with what is needed to delete it again."""

    __tablename__ = "imports"
    __table_args__ = (Index(None, "stream_id", "started_at"), _IDS_NEVER_REUSED)

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]  # reads, recording or herd_list
    name: Mapped[str | None]
    stream_id: Mapped[int | None] = mapped_column(ForeignKey("streams.id"))
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    row_count: Mapped[int]
    fingerprint: Mapped[str | None]  # of a recording's content
    time_source: Mapped[str | None]  # where a recording's start time came from
    details: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict, deferred=True)
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)


class SightingDuration(ColumnElement[Any]):
    """A sighting's duration, as exactly the SQL expression that its index has."""

    inherit_cache = True


@compiles(SightingDuration)
def _compile_duration(element: SightingDuration, compiler: Compiled, **_: object) -> str:
    if compiler.dialect.name == "sqlite":
        return "(julianday(ended_at) - julianday(started_at))"
    return "(ended_at - started_at)"


Base.metadata.tables["sightings"].append_constraint(
    Index("ix_sightings_length", SightingDuration())
)


class SnapshotRow(Base):
    __tablename__ = "snapshots"

    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), primary_key=True
    )
    rank: Mapped[int] = mapped_column(primary_key=True)
    size: Mapped[int]
    fingerprint: Mapped[str]
    vector: Mapped[bytes]
    jpeg: Mapped[bytes]
    box: Mapped[list[float] | None] = mapped_column(JSON)  # in the camera's frame
    taken_at: Mapped[datetime | None]
    quality: Mapped[float | None]
    infrared: Mapped[bool | None]
    frame: Mapped[bytes | None] = mapped_column(deferred=True)  # a JPEG with the box drawn on it


class ReadState(StrEnum):
    NEW = "new"  # waiting to be paired, or to be paired again
    OPEN = "open"  # it has no confident pairing
    DOUBLE = "double"  # it repeats another read of the same pass
    PAIRED = "paired"  # it has a sighting, but no animal has its eid
    NAMED = "named"  # it has a sighting and an animal


class RfidReadRow(Base):
    """One read of an electronic tag, by the reader at a camera or in one of its zones."""

    __tablename__ = "reads"
    __table_args__ = (
        UniqueConstraint("stream_id", "zone_id", "read_at", "eid"),
        Index(None, "state", "read_at"),
        _IDS_NEVER_REUSED,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    stream_id: Mapped[int] = mapped_column(ForeignKey("streams.id"))
    zone_id: Mapped[int]  # 0: the whole picture
    eid: Mapped[str]
    read_at: Mapped[datetime]  # by the reader's clock
    state: Mapped[str]
    sighting_id: Mapped[int | None] = mapped_column(
        ForeignKey("sightings.id", ondelete="SET NULL"), index=True
    )
    offset: Mapped[float | None]  # seconds that the reader's clock was ahead
    outcome: Mapped[str | None]  # of the vote against this read: right, wrong, unnamed or no_photos
    import_id: Mapped[int | None] = mapped_column(index=True)  # the first import that held it


class CameraLinkRow(Base):
    """The learned transition from one camera to another."""

    __tablename__ = "camera_links"

    from_id: Mapped[int] = mapped_column(ForeignKey("streams.id"), primary_key=True)
    to_id: Mapped[int] = mapped_column(ForeignKey("streams.id"), primary_key=True)
    kind: Mapped[str]
    seconds: Mapped[float | None]
    spread: Mapped[float | None]
    share: Mapped[float | None]


class RunningTimeRow(Base):
    """For each hour of running time: the total seconds, and the newest sighting id by then."""

    __tablename__ = "running_time"

    hour: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    seconds: Mapped[float] = mapped_column(Double)
    newest_sighting: Mapped[int]


class DecisionRow(Base):
    __tablename__ = "decisions"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    summary: Mapped[str]
    animal_id: Mapped[int | None]  # no foreign key: undoing a merge brings an animal back
    undo: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)
    undone: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    state: Mapped[str]
    progress: Mapped[float]
    stage: Mapped[str]
    error: Mapped[str | None]
    result: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)
    ended_at: Mapped[datetime | None]
    stream: Mapped[int | None]  # the camera that a detector job teaches

    parameters: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    attempts: Mapped[int] = mapped_column(default=0, server_default="0")


class AdaptationRow(Base):
    __tablename__ = "adaptations"

    id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    fingerprint: Mapped[str]
    lessons: Mapped[list[int]] = mapped_column(JSON)
    report: Mapped[dict[str, Any]] = mapped_column(JSON)


class ZoneRow(Base):
    __tablename__ = "zones"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    stream_id: Mapped[int] = mapped_column(ForeignKey("streams.id"), index=True)
    name: Mapped[str]
    ignore: Mapped[bool]
    points: Mapped[list[list[float]]] = mapped_column(JSON)
    kind: Mapped[str] = mapped_column(default="other", server_default="other")
    # Its creation, or the start of the oldest track from which intervals were derived for it.
    observed_since: Mapped[datetime] = mapped_column("created_at", default=get_utc_now)
    removed_at: Mapped[datetime | None]
    backfill_before: Mapped[int | None]  # sightings below this id await new intervals


class ZoneIntervalRow(Base):
    """A part of a sighting that was spent in a zone."""

    __tablename__ = "stays"

    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), primary_key=True
    )
    zone_id: Mapped[int] = mapped_column(ForeignKey("zones.id"), primary_key=True)
    started_at: Mapped[datetime] = mapped_column(primary_key=True)
    ended_at: Mapped[datetime]
    announced: Mapped[int] = mapped_column(server_default="2")  # see `intervals.Announced`


class TrackSegmentRow(Base):
    __tablename__ = "track_segments"

    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), primary_key=True
    )
    started_at: Mapped[datetime] = mapped_column(primary_key=True)
    width: Mapped[int]
    height: Mapped[int]
    rotation: Mapped[int] = mapped_column(default=0)  # the stream's, when the points were stored
    recording: Mapped[str | None]
    recording_offset: Mapped[float | None] = mapped_column(Double)
    points: Mapped[bytes]  # see `track_points.encode_points`


class PostureBoutRow(Base):
    __tablename__ = "posture_bouts"

    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), primary_key=True
    )
    started_at: Mapped[datetime] = mapped_column(primary_key=True)
    ended_at: Mapped[datetime]
    lying: Mapped[bool]


class AttentionItemRow(Base):
    __tablename__ = "attention_items"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    animal_id: Mapped[int] = mapped_column(ForeignKey("animals.id", ondelete="CASCADE"))
    behavior: Mapped[str]
    created_at: Mapped[datetime]
    acknowledged_at: Mapped[datetime | None]
    urgency: Mapped[float | None] = mapped_column(Double)  # None: the deviation has ended
    details: Mapped[dict[str, Any]] = mapped_column(JSON)


class UptimeRow(Base):
    __tablename__ = "watches"

    id: Mapped[int] = mapped_column(primary_key=True)
    stream_id: Mapped[int] = mapped_column(ForeignKey("streams.id"))
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime] = mapped_column(index=True)


class KeyRow(Base):
    __tablename__ = "keys"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    read_only: Mapped[bool]
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)


class SignInRow(Base):
    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)


class PreferenceRow(Base):
    __tablename__ = "preferences"

    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[Any] = mapped_column(JSON)


class DestinationRow(Base):
    __tablename__ = "destinations"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    url: Mapped[str]
    username: Mapped[str | None]
    secret: Mapped[str | None]
    events: Mapped[list[str]] = mapped_column(JSON)
    last_error: Mapped[str | None]


class OutboxRow(Base):
    __tablename__ = "outbox"
    __table_args__ = _IDS_NEVER_REUSED

    id: Mapped[int] = mapped_column(primary_key=True)
    destination_id: Mapped[int] = mapped_column(
        ForeignKey("destinations.id", ondelete="CASCADE"), index=True
    )
    body: Mapped[str]


class AlertRow(Base):
    """A missing cow or a camera that is down, once it has been announced."""

    __tablename__ = "alerts"

    kind: Mapped[str] = mapped_column(primary_key=True)
    subject_id: Mapped[int] = mapped_column(primary_key=True)


class LeaseRow(Base):
    __tablename__ = "relays"

    stream_id: Mapped[int] = mapped_column(ForeignKey("streams.id"), primary_key=True)
    owner: Mapped[str | None]
    beat: Mapped[datetime]
    status: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    view: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    events: Mapped[list[Any] | None] = mapped_column(JSON)
    watched_until: Mapped[datetime | None]
    pushed: Mapped[bytes | None]
    pushed_at: Mapped[datetime | None]
