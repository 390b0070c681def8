"""Batches of newly generated identities, including look-alikes."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from herdsight_models.imaging.preprocessing import Preprocessing, normalize_image
from herdsight_models.synthetic.coat_maps import render_coat_maps
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.pairs import VIEW_PROBABILITIES, sample_aligned_viewpoint
from herdsight_models.synthetic.portraits import Portrait, render_crop
from herdsight_models.synthetic.viewpoints import View, Viewpoint
from herdsight_models.training.embedder.recipe import Recipe

_HARD_NEGATIVE_POOL, _HARD_NEGATIVES_PER_STEP = 2048, 128
IMAGES_PER_ANIMAL = 4
_ANIMALS_PER_VIEWPOINT = 4  # cows
_LOOK_ALIKE_RATE = 0.2  # more would teach it the generator's own small differences
_POSE_FRACTION = 1 / 8  # of the batch, added as cows from above at any heading


class SyntheticBatches:
    """All identities of a batch share one view, since a face is a trivial negative for a flank.

    A batch is: images, trunk masks, overhead targets, and the labels of the leading rows. With coat
    maps, the maps of those identities and of extra negatives follow, and then the view.
    """

    def __init__(self, recipe: Recipe, steps: int, with_coat_maps: bool = True) -> None:
        self._recipe, self._steps = recipe, steps
        rng = np.random.default_rng(recipe.seed)
        count = min(_HARD_NEGATIVE_POOL, steps * _HARD_NEGATIVES_PER_STEP) if with_coat_maps else 0
        self._negative_maps = np.array([render_coat_maps(Coat.sample(rng)) for _ in range(count)])

    def __call__(self, step: int, rng: Generator) -> list[Tensor]:
        side = self._recipe.get_input_size(step, self._steps) // self._recipe.shrink
        view, coats, viewpoints = (
            View(rng.choice(len(View), p=VIEW_PROBABILITIES)),
            list[Coat](),
            [],
        )
        for cow in range(max(self._recipe.batch // IMAGES_PER_ANIMAL, 2)):
            if cow % _ANIMALS_PER_VIEWPOINT == 0:
                base_viewpoint = sample_aligned_viewpoint(rng, view)
            is_look_alike = cow % _ANIMALS_PER_VIEWPOINT and rng.random() < _LOOK_ALIKE_RATE
            coats.append(
                _sample_related_coat(rng, coats[-1]) if is_look_alike else Coat.sample(rng)
            )
            viewpoints += [base_viewpoint.resample(rng) for _ in range(IMAGES_PER_ANIMAL)]
        labels = np.arange(len(coats)).repeat(IMAGES_PER_ANIMAL)
        portraits = [
            render_crop(rng, coats[n], viewpoint, side)
            for n, viewpoint in zip(labels, viewpoints, strict=True)
        ]
        for _ in range(max(round(_POSE_FRACTION * len(portraits)), 1)):
            viewpoints.append(Viewpoint.sample(rng, View.TOP))
            portrait = render_crop(rng, Coat.sample(rng), viewpoints[-1], side)
            portraits.append(
                _rotate_with_padding(rng, portrait) if rng.random() < 0.4 else portrait
            )
        parts = [
            np.stack([normalize_image(portrait.image, Preprocessing()) for portrait in portraits]),
            np.stack([portrait.trunk for portrait in portraits]),
            np.array([viewpoint.overhead for viewpoint in viewpoints], np.float32),
            labels,
        ]
        if len(self._negative_maps):
            negative_maps = self._negative_maps[
                rng.choice(len(self._negative_maps), _HARD_NEGATIVES_PER_STEP, replace=False)
            ]
            parts.append(
                np.concatenate(
                    [np.stack([render_coat_maps(coat) for coat in coats]), negative_maps]
                )
            )
            parts.append(np.array(view))
        return [torch.from_numpy(part) for part in parts]


def _sample_related_coat(rng: Generator, coat: Coat) -> Coat:
    return coat.create_near_twin(rng) if rng.random() < 0.3 else coat.create_look_alike(rng)


def _rotate_with_padding(rng: Generator, portrait: Portrait) -> Portrait:
    """Rotate as an image editor does, with filled corners and a loose box."""
    side, angle = len(portrait.image), rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.array([[cos, -sin], [sin, cos]]) * (portrait.aspect, 1)
    extent = np.abs(rotation).sum(axis=1) * rng.uniform(0.75, 1)
    linear, center = rotation / extent[:, None], np.full(2, (side - 1) / 2)
    matrix = np.column_stack([linear, center - linear @ center])
    fill = (float(rng.choice([0, 255, rng.uniform(60, 170)])),) * 3
    image = cv2.warpAffine(portrait.image, matrix, (side, side), borderValue=fill)
    trunk = cv2.warpAffine(portrait.trunk, matrix, (side, side))
    return Portrait(np.asarray(image, np.uint8), trunk, extent[0] / extent[1])
