"""Copy-paste augmentation, which adds generated coats and headings to a camera's frames."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.detector import compute_areas, compute_intersections
from herdsight_models.imaging.preprocessing import is_infrared
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import render_cutout
from herdsight_models.synthetic.viewpoints import View, Viewpoint

_VIEWS = (View.TOP, View.TOP, View.TOP, View.OBLIQUE, View.OBLIQUE, View.LEFT, View.RIGHT)
_MAX_ATTEMPTS = 4
_MAX_OCCLUSION = 0.25  # of an existing box's area
_MIN_VISIBLE_FRACTION = 0.35  # of a pasted cow, at the frame's edge


def paste_synthetic_cattle(
    rng: Generator, image: ImageArray, boxes: Sequence[Box], examples: Sequence[Box]
) -> tuple[ImageArray, list[Box]]:
    """Boxes are normalized. The sizes of pasted cows are drawn from `examples`."""
    height, width = image.shape[:2]
    image_size = np.array([width, height] * 2)
    scene, pasted_boxes = (
        image.astype(np.float32) / 255,
        list(np.reshape(boxes, (-1, 4)) * image_size),
    )
    # Match the sprite's white to the brightest part of the scene.
    white_level, infrared = float(np.quantile(scene[::8, ::8], 0.98)), is_infrared(image)
    for _ in range(rng.integers(1, _MAX_ATTEMPTS + 1)):
        x1, y1, x2, y2 = rng.choice(examples) * image_size
        size = max(round(max(x2 - x1, y2 - y1) * rng.uniform(0.9, 1.7)), 16)
        viewpoint = Viewpoint.sample(rng, _VIEWS[rng.integers(len(_VIEWS))])
        sprite, mask = render_cutout(rng, Coat.sample(rng), viewpoint, size)
        left, top = (rng.random(2) * (width, height) - size / 2).astype(int)
        shift = np.array([[1, 0, left], [0, 1, top]], np.float32)
        alpha = cv2.warpAffine(mask, shift, (width, height))
        x, y, box_width, box_height = cv2.boundingRect((alpha > 0.5).view(np.uint8))
        box = np.array([x, y, x + box_width, y + box_height])
        occlusion = compute_intersections(box, np.reshape(pasted_boxes, (-1, 4)))[
            0
        ] / compute_areas(np.array(pasted_boxes))
        if (
            alpha.sum() <= _MIN_VISIBLE_FRACTION * mask.sum()
            or occlusion.max(initial=0) > _MAX_OCCLUSION
        ):
            continue
        if infrared:
            sprite = cv2.merge([sprite[..., 0]] * 3)
        sprite = (sprite + rng.uniform(0, 0.25)) * white_level * rng.uniform(0.6, 1.2)
        shadow = cv2.GaussianBlur(alpha, (0, 0), size * 0.04) * rng.uniform(0, 0.5)
        scene *= 1 - shadow[..., None]
        foreground = cv2.warpAffine(sprite * mask[..., None], shift, (width, height))
        # A tail thinner than a pixel can reach outside the box, and is not drawn there.
        region = np.s_[y : y + box_height, x : x + box_width]
        scene[region] += foreground[region] - scene[region] * alpha[region][..., None]
        pasted_boxes.append(box)
    normalized_boxes = (np.reshape(pasted_boxes, (-1, 4)) / image_size).tolist()
    return (scene.clip(0, 1) * 255).astype(np.uint8), list(map(tuple, normalized_boxes))
