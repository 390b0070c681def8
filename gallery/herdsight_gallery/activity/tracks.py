"""Reads and expires stored tracks: each sighting's boxes and postures over time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sightings import Sighting, require_sightings
from herdsight_gallery.activity.track_points import (
    TrackPoints,
)
from herdsight_gallery.activity.track_segments import decode_segment, load_segments
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import SightingRow, TrackSegmentRow
from herdsight_gallery.errors import NotFoundError


@dataclass(frozen=True)
class StoredTrack:
    sighting: Sighting
    frame_size: tuple[int, int]  # width and height in pixels
    points: TrackPoints
    recording: str | None  # the file in which the sighting starts
    recording_offset: float | None  # seconds into that file


class TrackRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_track(self, sighting_id: int) -> StoredTrack:
        with self._database.begin_read() as session:
            (sighting,) = require_sightings(session, [sighting_id])
            if track := _load_track(session, sighting):
                return track
        raise NotFoundError(f"sighting {sighting_id} has no stored track, or it has expired")

    def iterate_tracks(self, sightings: Iterable[Sighting]) -> Iterator[StoredTrack]:
        """Skip the sightings that have no track."""
        for batch in batched(sightings, 100, strict=False):
            with self._database.begin_read() as session:
                tracks = [_load_track(session, sighting) for sighting in batch]
            yield from filter(None, tracks)

    def delete_tracks(self, last_sighting_id: int) -> None:
        """Delete the tracks of finished sightings up to this id. Their intervals stay."""
        expired = select(TrackSegmentRow.sighting_id).join(SightingRow)
        expired = expired.where(
            TrackSegmentRow.sighting_id <= last_sighting_id, ~SightingRow.ongoing
        )
        while ids := [row[0] for row in self._database.fetch_rows(expired.limit(1000))]:
            with self._database.begin_write() as session:
                session.execute(delete(TrackSegmentRow).where(TrackSegmentRow.sighting_id.in_(ids)))


def _load_track(session: Session, sighting: Sighting) -> StoredTrack | None:
    if not (segments := load_segments(session, sighting.id)):
        return None
    first, points = segments[0], np.concatenate([*map(decode_segment, segments)])
    return StoredTrack(
        sighting, (first.width, first.height), points, first.recording, first.recording_offset
    )
