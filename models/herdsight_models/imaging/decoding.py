"""Reads a photo, however it was saved, as upright 8-bit RGB."""

import io
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageCms, ImageFile, JpegImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from herdsight_models import allocator
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.imaging import exif
from herdsight_models.imaging.preprocessing import crop_image
from herdsight_models.imaging.weighted_semaphore import WeightedSemaphore

MAX_MEGABYTES = 100
MAX_MEGAPIXELS = 120
MAX_SIDE = 65_535
SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".bmp", ".tif", ".tiff")
)
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF")
_DECODE_SIDE = 2000  # minimum longer side, in pixels, after downscaling a large photo
_STRIP_PIXELS = 10**6
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_ORIENTATIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Process-wide budgets for decoding. Frames and crops have their own, so that they never wait for a
# large photo.
_FRAME_PIXELS, _LARGE_PIXELS = 9 * 10**6, 40 * 10**6
_SMALL_IMAGE_SEMAPHORE, _LARGE_IMAGE_SEMAPHORE = (
    WeightedSemaphore(2 * _FRAME_PIXELS),
    WeightedSemaphore(_LARGE_PIXELS),
)
_FILE_BYTES = WeightedSemaphore(MAX_MEGABYTES * 10**6)

StripReader = Callable[[int, int], Image.Image]  # (first row, end row) to those rows

register_heif_opener()
# The resolution is not needed, and Pillow rejects the whole JPEG if that EXIF tag is empty.
JpegImagePlugin.JpegImageFile._read_dpi_from_exif = lambda self: None  # type: ignore[method-assign]
# glibc keeps freed blocks of up to 32 MB for the thread that used them, and Pillow's are 16 MB.
Image.core.set_block_size(2**28)
Image.MAX_IMAGE_PIXELS = None  # `decode_photo` has its own limit, with a clearer message


class PhotoError(Exception):
    """The bytes are not a photo that can be read."""


class PhotoTooLargeError(PhotoError):
    pass


@dataclass(frozen=True)
class Photo:
    """`image` may be downscaled from `width` by `height`. Boxes are in full-size pixels."""

    image: ImageArray
    width: int
    height: int
    taken_at: datetime | None = None  # naive if the camera recorded no offset
    media_type: str = "image/jpeg"

    @classmethod
    def from_image(cls, image: ImageArray) -> Photo:
        return cls(image, image.shape[1], image.shape[0])

    @property
    def full_box(self) -> Box:
        return (0, 0, self.width, self.height)

    def to_full_size(self, box: Box) -> Box:
        rows, columns = self.image.shape[:2]
        return _scale_box(box, self.width / columns, self.height / rows)

    def crop(self, box: Box) -> ImageArray:
        rows, columns = self.image.shape[:2]
        return crop_image(self.image, _scale_box(box, columns / self.width, rows / self.height))


def read_photo_bytes(path: Path) -> bytes:
    """Read at most one byte past the size limit, so that `decode_photo` can reject the file."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_MEGABYTES * 10**6) + 1)
    except OSError as error:
        raise PhotoError(f"the file cannot be read: {error.strerror}") from error


def has_photo_signature(path: Path) -> bool:
    """Return whether the header is that of a supported format, ignoring the suffix."""
    try:
        with _open_image(path):
            return True
    except OSError, ValueError, SyntaxError, EOFError, RuntimeError:
        return False


def load_photo(path: Path) -> Photo:
    """Read and decode `path`. Blocks before reading while the memory budget is exhausted."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise PhotoError(f"the file cannot be read: {error.strerror}") from error
    with _FILE_BYTES.acquire(size):
        return decode_photo(read_photo_bytes(path))


def decode_photo(data: bytes) -> Photo:
    """Thread-safe. Blocks while other threads hold the decoding memory budget."""
    if not data:
        raise PhotoError("the file is empty")
    if len(data) > MAX_MEGABYTES * 10**6:
        raise PhotoTooLargeError(f"the file is too large: the limit is {MAX_MEGABYTES} MB")
    # Some cameras omit the end marker. `_reject_truncated` checks that no pixels are missing.
    lacks_end_marker = data.startswith(_JPEG_START) and not data.endswith(_JPEG_END)
    data += _JPEG_END * lacks_end_marker
    try:
        with _reserve_memory(image := _open_image(io.BytesIO(data))):
            try:
                return _decode_upright(image, data, lacks_end_marker)
            finally:  # free the pixels before the semaphore is released
                image.close()
                del image
    except UnidentifiedImageError as error:
        raise PhotoError(
            "the file is not an image, or its start is damaged: send JPEG, PNG, WebP or HEIC"
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(f"the image is cut off or damaged ({error})") from error


def encode_jpeg(image: ImageArray, longest_side: int) -> bytes:
    thumbnail, buffer = Image.fromarray(image), io.BytesIO()
    thumbnail.thumbnail((longest_side, longest_side), Image.Resampling.BILINEAR)
    thumbnail.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def _reserve_memory(image: Image.Image) -> AbstractContextManager[None]:
    width, height = image.size
    if width * height > MAX_MEGAPIXELS * 10**6 or max(width, height) > MAX_SIDE:
        raise PhotoTooLargeError(
            f"the image is too large: {width}x{height} pixels is over {MAX_MEGAPIXELS} megapixels, "
            f"or over {MAX_SIDE} on a side"
        )
    semaphore = (
        _SMALL_IMAGE_SEMAPHORE if width * height <= _FRAME_PIXELS else _LARGE_IMAGE_SEMAPHORE
    )
    return semaphore.acquire(width * height)


def _decode_upright(image: Image.Image, data: bytes, lacks_end_marker: bool) -> Photo:
    width, height = image.size
    media_type = "image/jpeg" if image.format == "MPO" else f"image/{image.format}".lower()
    reduction = max(max(width, height) // _DECODE_SIDE, 1)
    image.draft(None, (math.ceil(width / reduction), math.ceil(height / reduction)))
    if width * height > _LARGE_PIXELS:
        allocator.release_free_memory()
    if image.format == "WEBP" and width * height > _FRAME_PIXELS:
        rgb = _downsample_strips(image.size, _create_webp_strip_reader(data))
    else:
        is_high_bit_depth = image.mode == "RGB" and ";16" in str(getattr(image, "tile", ""))
        image.load()  # this turns a TIFF, and takes away its orientation
        if media_type == "image/jpeg":
            _reject_truncated(image, data, lacks_end_marker)
        rgb = _downsample_strips(image.size, _create_strip_reader(image))
        if (
            is_high_bit_depth and image.format != "BMP" and rgb.max() < 64
        ):  # Pillow kept the high byte
            rgb = _decode_high_bit_depth(data)
    orientation = exif.read_orientation(image)
    if orientation in _ORIENTATIONS:
        rgb = np.asarray(Image.fromarray(rgb).transpose(_ORIENTATIONS[orientation]))
        width, height = (height, width) if orientation >= 5 else (width, height)
    return Photo(rgb, width, height, exif.read_capture_time(image), media_type)


def _reject_truncated(image: Image.Image, data: bytes, lacks_end_marker: bool) -> None:
    """Pillow fills missing scan data with gray, so decode a suspect image again strictly."""
    corner = np.asarray(image.getpixel((image.width - 1, image.height - 1)))
    if np.all(abs(corner - 128) <= 1) or (lacks_end_marker and image.info.get("progressive")):
        simplejpeg.decode_jpeg(data, min_height=1, min_width=1, strict=True)


def _create_strip_reader(image: Image.Image) -> StripReader:
    def read_strip(top: int, end: int) -> Image.Image:
        return image.crop((0, top, image.width, min(end, image.height)))

    if not image.mode.startswith("I"):
        return read_strip
    # 16-bit gray, which `convert` would clip to white.
    rows = math.ceil(_STRIP_PIXELS / image.width)
    max_value = max(
        np.asarray(read_strip(top, top + rows)).max() for top in range(0, image.height, rows)
    )
    return lambda top, end: _to_uint8(np.asarray(read_strip(top, end)), max_value)


def _decode_high_bit_depth(data: bytes) -> ImageArray:
    pixels = _decode_with_opencv(data)[..., 2::-1]
    max_value = pixels.max()
    return _downsample_strips(
        pixels.shape[1::-1], lambda top, end: _to_uint8(pixels[top:end], max_value)
    )


def _to_uint8(pixels: np.ndarray, max_value: int) -> Image.Image:
    """Sensors of 10, 12 and 14 bits fill only the low end of a 16-bit file."""
    depth = max(2 * math.ceil(int(max_value).bit_length() / 2), 8)
    return Image.fromarray((pixels.clip(0) >> (depth - 8)).astype(np.uint8))


def _downsample_strips(size: tuple[int, int], read_strip: StripReader) -> ImageArray:
    """Process strips of rows, which avoids a second full-size copy."""
    width, height = size
    factor = max(max(size) // _DECODE_SIDE, 1)
    reduced = np.empty((math.ceil(height / factor), math.ceil(width / factor), 3), np.uint8)
    rows = factor * math.ceil(_STRIP_PIXELS / width / factor)
    for top in range(0, height, rows):
        part = _to_rgb(read_strip(top, min(top + rows, height)))
        part = part.reduce(factor) if factor > 1 else part
        reduced[top // factor : (top + rows) // factor] = np.asarray(part)
    return reduced


def _create_webp_strip_reader(data: bytes) -> StripReader:
    """Pillow would hold four copies of a WebP at once."""
    pixels = _decode_with_opencv(data)
    return lambda top, end: Image.fromarray(cv2.cvtColor(pixels[top:end], cv2.COLOR_BGRA2RGBA))


def _decode_with_opencv(data: bytes) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # a profile left over from the RGB original
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            image = converted or image
    if image.has_transparency_data:
        image = image.convert("RGBA")
        # Fill transparent pixels with gray, since black would look like a coat.
        image.paste("grey", mask=image.getchannel("A").point(lambda alpha: 255 * (alpha == 0)))
    return image if image.mode == "RGB" else image.convert("RGB")


def _scale_box(box: Box, x_scale: float, y_scale: float) -> Box:
    return (box[0] * x_scale, box[1] * y_scale, box[2] * x_scale, box[3] * y_scale)


def _open_image(source: Path | io.BytesIO) -> ImageFile.ImageFile:
    try:
        return Image.open(source, formats=_FORMATS)
    except ImportError as error:
        # Ultralytics patches `Image.open` to import pi-heif when no format matches.
        raise UnidentifiedImageError from error
