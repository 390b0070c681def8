"""One picture, saved in the ways that phones, scanners and editors save it."""

import io

import numpy as np
from PIL import ExifTags, Image

_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def encode_rotated(image, image_format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    transposed = image.transpose(_UNDO_ORIENTATION[orientation])
    return encode_image(transposed, image_format, exif=exif.tobytes(), quality=95)


def encode_16_bit_gray(image):
    return encode_image(Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257), "PNG")


def _encode_16_bit_color(image):
    import cv2

    return cv2.imencode(".png", np.asarray(image, np.uint16)[..., ::-1] * 257)[1].tobytes()


def _encode_48_megapixels(image):
    scale = (48e6 / image.width / image.height) ** 0.5
    large = image.resize((round(image.width * scale), round(image.height * scale)))
    return encode_rotated(large, "JPEG", 6)


VARIANTS = {
    "rotated JPEG": lambda image: encode_rotated(image, "JPEG", 6),
    "progressive JPEG": lambda image: encode_image(image, "JPEG", progressive=True, quality=95),
    "CMYK JPEG": lambda image: encode_image(image.convert("CMYK"), "JPEG", quality=95),
    "48 megapixels": _encode_48_megapixels,
    "PNG with alpha": lambda image: encode_image(image.convert("RGBA"), "PNG"),
    "palette PNG": lambda image: encode_image(image.quantize(256, Image.Quantize.MEDIANCUT), "PNG"),
    "16-bit PNG": _encode_16_bit_color,
    "rotated WebP": lambda image: encode_rotated(image, "WEBP", 8),
    "HEIC": lambda image: encode_image(image, "HEIF", quality=90),
    "rotated HEIC": lambda image: encode_rotated(image, "HEIF", 6),
    "rotated TIFF": lambda image: encode_image(
        image.transpose(Image.Transpose.ROTATE_90), "TIFF", tiffinfo={274: 6}
    ),
}
