"""Preprocessing of an embedder's input, shared by training and serving."""

import math

import cv2
import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from herdsight_models.arrays import Box, FloatArray, ImageArray


class Preprocessing(BaseModel, frozen=True, extra="forbid"):
    size: int = Field(224, ge=32, le=1024)
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


def crop_image(image: ImageArray, box: Box) -> ImageArray:
    """Return every pixel that `box` touches, and at least one."""
    height, width = image.shape[:2]
    left = min(max(math.floor(box[0]), 0), width - 1)
    top = min(max(math.floor(box[1]), 0), height - 1)
    return image[top : max(math.ceil(box[3]), top + 1), left : max(math.ceil(box[2]), left + 1)]


def resize_image(image: ImageArray, width: int, height: int) -> ImageArray:
    source = Image.fromarray(image)
    return np.asarray(source.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3))


def is_infrared(image: ImageArray) -> bool:
    """Return whether `image` is monochrome, as night vision is."""
    step = max(min(image.shape[:2]) // 32, 1)
    return bool(np.ptp(image[::step, ::step], axis=2).mean() < 2)


def measure_marking_contrast(crop: ImageArray) -> float:
    """Return the brightness range of the crop's center, from 0 to 1."""
    gray = cv2.cvtColor(resize_image(crop, 48, 48), cv2.COLOR_RGB2GRAY)
    center_mask = np.hypot(*(np.indices(gray.shape) - 23.5)) < 19
    darkest, lightest = np.quantile(gray[center_mask], (0.015, 0.985))
    return float(lightest - darkest) / 255


def normalize_image(image: ImageArray, preprocessing: Preprocessing) -> FloatArray:
    channels = image.transpose(2, 0, 1).astype(np.float32, order="C")
    channels -= 255 * np.array(preprocessing.mean, np.float32)[:, None, None]
    channels /= 255 * np.array(preprocessing.std, np.float32)[:, None, None]
    return channels


def preprocess_crop(crop: ImageArray, preprocessing: Preprocessing) -> FloatArray:
    """Resize to a square without preserving the aspect ratio, and normalize to CHW."""
    return normalize_image(
        resize_image(crop, preprocessing.size, preprocessing.size), preprocessing
    )
