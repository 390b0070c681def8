"""Draws boxes and labels on an image."""

import base64
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import distribution
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.imaging.decoding import Photo, encode_jpeg

_IDENTIFIED_COLOR, _UNKNOWN_COLOR = (20, 130, 70), (190, 95, 0)
_MIN_FONT_SIZE = 10


class LabeledBox(Protocol):
    @property
    def box(self) -> Box: ...

    @property
    def animal(self) -> AnimalLabel | None: ...


def annotate_image(photo: Photo, detections: Iterable[LabeledBox]) -> ImageArray:
    """With Pillow: supervision's labels are either ASCII only or several times slower."""
    image = Image.fromarray(photo.image)
    scale, line_width = image.width / photo.width, max(max(image.size) / 400, 1.5)
    draw = ImageDraw.Draw(image)
    for detection in detections:
        left, top, right, bottom = (side * scale for side in detection.box)
        color = _IDENTIFIED_COLOR if detection.animal else _UNKNOWN_COLOR
        draw.rectangle((left, top, right, bottom), outline=color, width=round(line_width))
        # Scale the label to its box and keep it inside, so that it covers no other animal.
        size = max(min(9 * line_width, (bottom - top) / 7), _MIN_FONT_SIZE)
        font = _load_font(round(size))
        texts = (
            (str(detection.animal), detection.animal.tag) if detection.animal else ("unknown", "?")
        )
        text = texts[draw.textlength(texts[0], font) + size / 2 > right - left]
        width, height = draw.textlength(text, font) + size / 2, size * 1.3
        draw.rectangle((left, top, left + width, top + height), color)
        draw.text((left + size / 4, top + height / 2), text, "white", font, anchor="lm")
    return np.asarray(image)


@lru_cache(maxsize=64)
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own has no accents, and matplotlib is installed anyway."""
    file = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), size)


def encode_data_url(image: ImageArray, longest_side: int) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(image, longest_side)).decode()}"
