"""The gallery's photo coverage, for one animal and for the whole herd."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    AdaptationRow,
    AnimalRow,
    EvidenceRow,
    PhotoRow,
    SightingRow,
    StreamRow,
    UptimeRow,
)
from herdsight_gallery.herd.animals import has_left, require_animal
from herdsight_gallery.reid.diagnostics import MIN_DAY_COUNT, MIN_PHOTO_COUNT
from herdsight_gallery.system.preferences import PreferenceRepository


@dataclass(frozen=True)
class PhotoCoverage:
    photos: int
    days: int
    infrared_photos: int
    missing: list[str]


@dataclass(frozen=True)
class FarmSummary:
    cameras: int
    cows: int
    cows_with_photos: int
    photos: int
    photos_since_adapting: int | None  # None: no adapted model is kept
    any_sighting: bool
    last_watched: dict[int, datetime]  # when each camera's picture was last analysed
    warnings: Sequence[str] = ()


def get_photo_coverage(database: Database, animal_id: int) -> PhotoCoverage:
    is_animal_photo = PhotoRow.animal_id == animal_id
    covered_streams = (
        select(SightingRow.stream_id)
        .join(EvidenceRow)
        .join(PhotoRow, PhotoRow.evidence_id == EvidenceRow.id)
    )
    uncovered = select(StreamRow.name).where(
        ~StreamRow.removed, StreamRow.id.not_in(covered_streams.where(is_animal_photo))
    )
    with database.begin_read() as session:
        require_animal(session, animal_id)
        photos = session.execute(
            select(PhotoRow.taken_at, PhotoRow.infrared).where(is_animal_photo)
        ).all()
        camera_names = session.scalars(uncovered.order_by(StreamRow.id)).all()
    preferences = PreferenceRepository(database).get_preferences()
    days = len({preferences.get_local_date(photo.taken_at) for photo in photos if photo.taken_at})
    infrared = sum(photo.infrared for photo in photos)
    checks = {
        f"{MIN_PHOTO_COUNT - len(photos)} more photos": len(photos) < MIN_PHOTO_COUNT,
        f"photos from {MIN_DAY_COUNT - days} more days": days < MIN_DAY_COUNT,
        "by night, under infrared": not infrared,
        "by day, in colour": infrared == len(photos),
        **{f"from the camera {name}": True for name in camera_names},
    }
    return PhotoCoverage(
        len(photos),
        days,
        infrared,
        [description for description, is_missing in checks.items() if is_missing],
    )


def get_farm_summary(database: Database) -> FarmSummary:
    photos = select(func.count(PhotoRow.id))
    uptime_ends = select(UptimeRow.stream_id, func.max(UptimeRow.ended_at)).group_by(
        UptimeRow.stream_id
    )
    latest_training_set = select(AdaptationRow.lessons).order_by(AdaptationRow.id.desc()).limit(1)
    with database.begin_read() as session:
        present_count = select(func.count(AnimalRow.id)).where(~has_left(session))
        training_set = session.scalar(latest_training_set)
        newer_count = photos.where(PhotoRow.id > max(training_set or [0]))
        count_queries = (
            select(func.count(StreamRow.id)).where(~StreamRow.removed),
            present_count,
            present_count.where(AnimalRow.id.in_(select(PhotoRow.animal_id))),
            photos,
        )
        camera_count, animal_count, enrolled_count, photo_count = (
            session.scalars(query).one() for query in count_queries
        )
        return FarmSummary(
            camera_count,
            animal_count,
            enrolled_count,
            photo_count,
            None if training_set is None else session.scalars(newer_count).one(),
            session.scalar(select(SightingRow.id).limit(1)) is not None,
            dict(session.execute(uptime_ends).all()),
        )
