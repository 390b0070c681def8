"""Reads the EXIF orientation and capture time. A malformed tag counts as missing."""

import struct
from contextlib import suppress
from datetime import UTC, datetime

from PIL import Image
from PIL.ExifTags import IFD, Base

_TAG_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    OverflowError,
    struct.error,
)


def read_orientation(image: Image.Image) -> int:
    with suppress(*_TAG_ERRORS):
        value = _get_first_value(image.getexif().get(Base.Orientation, 1))
        return ord(value) if isinstance(value, bytes) else int(float(str(value)))
    return 1


def read_capture_time(image: Image.Image) -> datetime | None:
    """Return UTC, or a naive time if the camera recorded no offset."""
    with suppress(*_TAG_ERRORS):
        exif_ifd = image.getexif().get_ifd(IFD.Exif)
        timestamp = _to_text(exif_ifd[Base.DateTimeOriginal]).replace(":", "-", 2)
        with suppress(*_TAG_ERRORS):  # a blank offset is how EXIF says that it is unknown
            aware = datetime.fromisoformat(timestamp + _to_text(exif_ifd[Base.OffsetTimeOriginal]))
            if aware.tzinfo:
                return aware.astimezone(UTC)
        return datetime.fromisoformat(timestamp)
    return None


def _get_first_value(value: object) -> object:
    return value[0] if isinstance(value, tuple) and value else value


def _to_text(value: object) -> str:
    text = value.decode("ascii") if isinstance(value, bytes) else str(value)
    return text.partition("\0")[0].strip()
