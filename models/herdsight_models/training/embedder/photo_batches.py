"""Batches of labeled photos. A mirrored coat is another cow, so none is mirrored."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.datasets import Sample
from herdsight_models.imaging.augmentation import apply_bulge_warp
from herdsight_models.imaging.preprocessing import Preprocessing, preprocess_crop, resize_image
from herdsight_models.training.embedder.recipe import Recipe

_BILINEAR, _GRAY = InterpolationMode.BILINEAR, 110
_AUGMENTATIONS = {
    "turn": v2.RandomRotation(180, _BILINEAR, fill=_GRAY),
    "warp": v2.RandomAffine(15, (0.08, 0.08), (0.85, 1.2), (-10, 10, -10, 10), _BILINEAR, _GRAY),
    "colour": v2.ColorJitter(0.35, 0.35, 0.3),
    "grey": v2.RandomGrayscale(0.5),
    "blur": v2.RandomApply([v2.GaussianBlur(5, (0.3, 1.5))], 0.25),
}
_ERASE = v2.RandomErasing()
_CACHE_BYTES = 400 * 10**6


class Sampler:
    """Photos at random, or a few each of animals at random when the recipe asks for that."""

    def __init__(self, samples: Sequence[Sample], recipe: Recipe) -> None:
        identities = [sample.identity for sample in samples]
        self.numbers = {name: index for index, name in enumerate(sorted(set(identities)))}
        self.animals = len(self.numbers)
        self.labels = np.array([self.numbers[name] for name in identities])
        self._batch, self._photos_per_animal = recipe.batch, recipe.photos_per_animal
        ends = np.cumsum(np.unique_counts(self.labels).counts)
        self._photos = np.split(np.argsort(self.labels), ends[:-1])

    def sample_indices(self, rng: np.random.Generator) -> NDArray[np.intp]:
        if self._photos_per_animal is None:
            return _sample_indices(rng, np.arange(len(self.labels)), self._batch)
        animals = _sample_indices(
            rng, np.arange(len(self._photos)), max(self._batch // self._photos_per_animal, 2)
        )
        return np.concatenate(
            [
                _sample_indices(rng, self._photos[animal], self._photos_per_animal)
                for animal in animals
            ]
        )


class PhotoBatches:
    def __init__(
        self,
        samples: Sequence[Sample],
        sampler: Sampler,
        recipe: Recipe,
        preprocessing: Preprocessing,
        shrink: int,
        steps: int,
    ) -> None:
        self._samples, self._sampler, self._recipe = samples, sampler, recipe
        self._preprocessing, self._steps = preprocessing, steps
        self._side = recipe.size // shrink  # the network sees no more detail than this
        self._squares: dict[int, ImageArray] = {}

    def __call__(self, step: int, rng: np.random.Generator) -> list[Tensor]:
        torch.manual_seed(rng.integers(2**32))
        size = self._recipe.get_input_size(step, self._steps)
        preprocessing = self._preprocessing.model_copy(update={"size": size})
        rows = self._sampler.sample_indices(rng)
        inputs = torch.stack(
            [self._prepare_input(self._load_square(row), preprocessing, rng) for row in rows]
        )
        return [inputs, torch.from_numpy(self._sampler.labels[rows])]

    def _load_square(self, row: int) -> ImageArray:
        if (square := self._squares.get(row)) is None:
            square = resize_image(self._samples[row].load_image(), self._side, self._side)
            if len(self._squares) * square.nbytes < _CACHE_BYTES:
                self._squares[row] = square
        return square

    def _prepare_input(
        self, square: ImageArray, preprocessing: Preprocessing, rng: np.random.Generator
    ) -> Tensor:
        prepared = torch.from_numpy(
            preprocess_crop(augment_crop(square, self._recipe.augment, rng), preprocessing)
        )
        return _ERASE(prepared) if "erase" in self._recipe.augment else prepared


class FeatureBatches:
    """For a frozen backbone, whose features were computed once."""

    def __init__(self, features: FloatArray, sampler: Sampler) -> None:
        self._features, self._sampler = features, sampler

    def __call__(self, step: int, rng: np.random.Generator) -> list[Tensor]:
        rows = self._sampler.sample_indices(rng)
        return [torch.from_numpy(part[rows]) for part in (self._features, self._sampler.labels)]


def augment_crop(
    square: ImageArray, augment: Sequence[str], rng: np.random.Generator
) -> ImageArray:
    image = Image.fromarray(apply_bulge_warp(square, rng) if "swivel" in augment else square)
    for name, transform in _AUGMENTATIONS.items():
        if name in augment:
            image = transform(image)
    return np.asarray(image)


def _sample_indices(
    rng: np.random.Generator, pool: NDArray[np.intp], count: int
) -> NDArray[np.intp]:
    return rng.choice(pool, count, replace=count > len(pool))
