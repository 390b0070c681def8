"""From uploaded photos to gallery entries."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from herdsight.app.container import AppContext
from herdsight.app.inference.crop_quality import create_thumbnail
from herdsight.photos.previews import create_preview
from herdsight.photos.uploads import PhotoUpload, locate_animal
from herdsight_gallery.activity.snapshots import SnapshotKey
from herdsight_gallery.errors import InvalidValueError, NotFoundError
from herdsight_gallery.herd.animal_lookup import AnimalSelector, find_animal
from herdsight_gallery.herd.photos import Enrollment, NewPhoto, is_same_box
from herdsight_gallery.system.preferences import PreferenceRepository


def enroll_uploads(
    context: AppContext,
    tag: str,
    uploads: Sequence[PhotoUpload],
    name: str | None = None,
    eid: str | None = None,
) -> Enrollment:
    """Enroll all of `uploads` in one transaction."""
    photos = prepare_new_photos(context, AnimalSelector(tag, name, eid), uploads)
    return context.registry.photos.enroll_photos(tag, photos, name, eid)


def prepare_new_photos(
    context: AppContext, selector: AnimalSelector, uploads: Sequence[PhotoUpload]
) -> list[NewPhoto]:
    """Embed the `uploads` that the animal does not have yet, or has with another box."""
    with context.registry.database.begin_read() as session:
        find_animal(session, selector)  # fail early, before any inference

    def prepare_if_new(upload: PhotoUpload) -> NewPhoto | None:
        box = context.registry.photos.get_enrolled_box(selector, upload.read())
        has_box = upload.box or upload.cropped
        if box and (not has_box or is_same_box(box, locate_animal(context, upload)[1])):
            return None
        return prepare_photo(context, upload)

    # Files are read on the models' thread, so that waiting requests hold none in memory.
    photos = [context.scheduler.submit(partial(prepare_if_new, upload)) for upload in uploads]
    return [photo for photo in photos if photo]


def prepare_photo(context: AppContext, upload: PhotoUpload) -> NewPhoto:
    photo, box = locate_animal(context, upload)
    crop, recognizer = photo.crop(box), context.get_recognizer()
    (embedding,) = recognizer.embed_crops([crop], for_gallery=True)
    if not embedding.weight:
        raise InvalidValueError(f"{upload.name}: the animal is too small, blurred or blank")
    return NewPhoto(
        upload.read,
        photo.media_type,
        box,
        upload.name,
        _normalize_capture_time(context.registry.preferences, upload.taken_at or photo.taken_at),
        embedding.infrared,
        create_thumbnail(crop),
        embedding.to_bytes(),
        recognizer.fingerprint,
        create_preview(crop),
        photo.full_box,
        can_move=upload.box is not None,
    )


def _normalize_capture_time(
    preferences: PreferenceRepository, taken_at: datetime | None
) -> datetime | None:
    if taken_at and 1 < taken_at.year < 9999:  # at the calendar's ends, no zone can be applied
        return preferences.get_preferences().to_utc(taken_at)
    return None


def convert_snapshot_to_photo(
    context: AppContext, key: SnapshotKey, origin: str, time: datetime
) -> NewPhoto | None:
    """Return None if the snapshot has just expired, or its quality is too low to enroll."""
    with suppress(NotFoundError, InvalidValueError):
        read = partial(bytes, context.registry.snapshots.get_jpeg(*key))
        upload = PhotoUpload(origin, read, None, True, time)
        photo = context.scheduler.submit(partial(prepare_photo, context, upload))
        return replace(photo, sighting_id=key[0])
    return None
