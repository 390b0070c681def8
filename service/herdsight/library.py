"""The Python API: a data folder used from a program, with no server. See docs/python.md."""

import io
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from PIL import Image as Pillow

from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from herdsight.photos.enrollment import prepare_new_photos
from herdsight.photos.identification import Identified, identify_photo
from herdsight.photos.uploads import PhotoUpload
from herdsight.records.timestamps import DateOrder
from herdsight.records.track_exports import (
    BUDGET_COLUMNS,
    TRACK_COLUMNS,
    iterate_budget_rows,
    iterate_track_rows,
    to_track_record,
)
from herdsight.video.recordings.clips import TimeOptions, TimeSource, build_clips
from herdsight.video.recordings.ingestion import DEFAULT_FPS, Tally, ingest_clips
from herdsight.video.recordings.media import find_media
from herdsight_gallery.activity.sightings import Sighting, SightingFilter
from herdsight_gallery.analytics.time_budgets import Interval, build_time_budgets
from herdsight_gallery.errors import GalleryError, InvalidValueError
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.herd.animals import Animal
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.imaging import decoding
from herdsight_models.imaging.decoding import Photo, PhotoError

__all__ = [
    "Animal",
    "GalleryError",
    "Herdsight",
    "Identified",
    "Image",
    "PhotoError",
    "Sighting",
    "Tally",
]

Image = str | PathLike[str] | bytes | ImageArray  # a file, its bytes, or an array in RGB order


class Herdsight:
    """Opens a data folder, or makes it. `settings` are those of docs/settings.md."""

    def __init__(self, data: str | PathLike[str], **settings: Any) -> None:
        self._context = AppContext(load_settings(None, data=Path(data), **settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._context.close()

    def enroll(
        self,
        tag: str,
        *images: Image,
        name: str | None = None,
        eid: str | None = None,
        box: Box | None = None,
        cropped: bool = False,
        taken_at: datetime | None = None,
    ) -> Animal:
        """Adds all of the photos or none. A tag that is not known adds a cow."""
        if not images:
            raise InvalidValueError("give at least one image of her")
        selector = AnimalSelector(tag, name, eid)
        uploads = [
            PhotoUpload(
                _get_image_name(image, number),
                partial(_read_image_bytes, image),
                box,
                cropped,
                taken_at,
            )
            for number, image in enumerate(images, 1)
        ]
        photos = prepare_new_photos(self._context, selector, uploads)
        return self._context.registry.decisions.enroll_photos(selector, photos)[0].animal

    def identify(self, image: Image, *, cropped: bool = False) -> list[Identified]:
        """Every animal in the picture. It first waits until all that is enrolled is learned."""
        is_encoded = isinstance(image, str | PathLike | bytes)
        photo = (
            decoding.decode_photo(_read_image_bytes(image))
            if is_encoded
            else Photo.from_image(_validate_array(image))
        )
        self._context.wait_until_indexed()
        return self._context.scheduler.submit(
            partial(identify_photo, self._context, photo, cropped)
        )

    def ingest(
        self,
        camera: str,
        *paths: str | PathLike[str],
        start: datetime | None = None,
        interval: float | None = None,
        fps: float = DEFAULT_FPS,
        time_source: TimeSource | None = None,
        date_order: DateOrder | None = None,
        replace: bool = False,
    ) -> Tally:
        """Puts videos and time-lapse photos into the records. A second run adds nothing twice."""
        if fps <= 0 or (interval is not None and interval <= 0):
            raise InvalidValueError("fps and interval must be above 0")
        context, (files, others) = self._context, find_media([Path(path) for path in paths])
        options = TimeOptions(start, interval, time_source, date_order)
        clips, unread = build_clips(
            files, context.registry.preferences.get_preferences().zone, options
        )
        tally = ingest_clips(context, camera, clips, fps, replace_existing=replace)
        tally.skipped += others + unread
        return tally

    def animals(self) -> list[Animal]:
        """The whole herd, with those who have left."""
        return list(self._context.registry.animals.iterate_animals())

    def sightings(
        self, tag: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Sighting]:
        """The latest first. A time without a zone is the farm's."""
        farm = self._context.registry.preferences.get_preferences()
        since, until = (moment and farm.to_utc(moment) for moment in (since, until))
        return self._context.registry.sightings.iterate_sightings(
            SightingFilter(None, None, since, until, tag)
        )

    def tracks(
        self, tag: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> list[dict[str, Any]]:
        """Return a row for each stored point of a track, for `pandas.DataFrame`."""
        registry = self._context.registry
        preferences = registry.preferences.get_preferences()
        since, until = (moment and preferences.to_utc(moment) for moment in (since, until))
        tracks = registry.tracks.iterate_tracks(self.sightings(tag, since, until))
        rows = iterate_track_rows(to_track_record(track, since, until) for track in tracks)
        return [dict(zip(TRACK_COLUMNS, row, strict=True)) for row in rows]

    def time_budget(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        group: str | None = None,
        interval: Interval = "day",
    ) -> list[dict[str, Any]]:
        """Return a row of minutes for each cow and day or hour, for `pandas.DataFrame`."""
        if interval not in ("day", "hour"):
            raise InvalidValueError("interval must be 'day' or 'hour'")
        budgets = build_time_budgets(self._context.registry.database, since, until, group, interval)
        return [
            dict(zip(BUDGET_COLUMNS, row, strict=True))
            for row in iterate_budget_rows(budgets.items)
        ]


def _get_image_name(image: Image, number: int) -> str:
    return Path(image).name if isinstance(image, str | PathLike) else f"image {number}"


def _read_image_bytes(image: Image) -> bytes:
    if isinstance(image, str | PathLike):
        return decoding.read_photo_bytes(Path(image))
    if isinstance(image, bytes):
        return image
    Pillow.fromarray(_validate_array(image)).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _validate_array(array: Any) -> ImageArray:
    if getattr(array, "shape", ())[2:] != (3,) or array.dtype != "uint8" or not array.size:
        raise PhotoError("an image is a path, bytes, or a uint8 array of height × width × 3")
    return array
