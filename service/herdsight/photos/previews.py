"""Small JPEGs of enrolled crops, for pages that show dozens."""

import threading
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.herd.photos import StoredPhoto
from herdsight_gallery.registry import Registry
from herdsight_models.arrays import ImageArray
from herdsight_models.imaging import decoding

_MAX_SIDE = 640
_PREVIEW_LOCK = threading.Lock()  # or several requests for one photo would each decode it


def create_preview(crop: ImageArray) -> bytes:
    return decoding.encode_jpeg(crop, _MAX_SIDE)


def get_preview(registry: Registry, photo: StoredPhoto) -> bytes:
    """Return the stored preview of `photo`, and create it first if it is missing."""
    if jpeg := registry.previews.get_preview(photo):
        return jpeg
    with _PREVIEW_LOCK:
        if not (jpeg := registry.previews.get_preview(photo)):
            jpeg = create_preview(decoding.load_photo(require_file(photo).path).crop(photo.box))
            with suppress(OperationalError):  # a full disk need not hide the picture
                registry.previews.save_preview(photo, jpeg)
    return jpeg


def require_file(photo: StoredPhoto) -> StoredPhoto:
    if not photo.path.is_file():
        raise NotFoundError(f"the file of photo {photo.id} is missing from the data folder")
    return photo
