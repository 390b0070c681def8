"""The configured cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np
from sqlalchemy import delete, select, update

from herdsight_gallery.activity.polygons import rotate_points
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AnimalRow, CameraFrameRow, StreamRow, ZoneRow
from herdsight_gallery.herd.identifiers import get_group_key


@dataclass(frozen=True)
class Camera:
    name: str
    url: str | None = field(default=None, repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    fps: float = 5
    enabled: bool = True
    detector: str | None = None
    detector_size: int | None = None
    rotation: int = 0  # degrees, clockwise
    groups: list[str] = field(default_factory=list)  # those that it watches; empty for any
    certificate: str | None = None  # the SHA-256 of the trusted one, in hexadecimal


class StreamRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_cameras(self) -> dict[int, Camera]:
        with self._database.begin_read() as session:
            rows = session.scalars(select(StreamRow).where(~StreamRow.removed).order_by("id"))
            return {
                row.id: Camera(
                    **{column.name: getattr(row, column.name) for column in fields(Camera)}
                )
                for row in rows
            }

    def find_excluded_animals(self, camera: Camera) -> set[int]:
        """Return the ids of the animals whose group `camera` does not watch."""
        if not camera.groups:
            return set()
        rows = self._database.fetch_rows(select(AnimalRow.id, AnimalRow.group))
        return {animal_id for animal_id, group in rows if not watches_group(camera.groups, group)}

    def save_camera(self, camera: Camera, stream_id: int | None = None) -> int:
        """A change of `rotation` also rotates the stream's zones."""
        with self._database.begin_write() as session:
            previous = session.get(StreamRow, stream_id) if stream_id else None
            if previous and (degrees := camera.rotation - previous.rotation):
                for zone in session.scalars(select(ZoneRow).filter_by(stream_id=stream_id)):
                    zone.points = rotate_points(np.array(zone.points), degrees).round(6).tolist()
            row = session.merge(StreamRow(id=stream_id, **vars(camera)))
        return row.id

    def pin_certificate(self, stream_id: int, url: str | None, fingerprint: str) -> None:
        """Trust `fingerprint`, unless the stream has a certificate or another `url` by now."""
        statement = update(StreamRow).filter_by(id=stream_id, url=url, certificate=None)
        with self._database.begin_write() as session:
            session.execute(statement.values(certificate=fingerprint))

    def remove_camera(self, stream_id: int) -> None:
        """Delete the URL, credentials and frames. The name stays for past sightings."""
        with self._database.begin_write() as session:
            row = session.get_one(StreamRow, stream_id)
            row.removed, row.url, row.username, row.password = True, None, None, None
            session.execute(delete(CameraFrameRow).where(CameraFrameRow.stream_id == stream_id))


def watches_group(camera_groups: Sequence[str], group: str | None) -> bool:
    """A camera without groups watches every animal, and an animal without one can be anywhere."""
    return not (camera_groups and group) or get_group_key(group) in map(
        get_group_key, camera_groups
    )
