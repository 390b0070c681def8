"""The layers from which scenes are composed, held on the training device."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.synthetic.barn_layers import LAYER_SIZE, render_floor, render_steelwork
from herdsight_models.synthetic.sprites import Sprite, make_paintable, render_sprite

BEARING_BINS, ELEVATION_BINS = 40, 10
MAX_ELEVATION = 88


class LabeledImage(NamedTuple):
    image: ImageArray
    labels: FloatArray  # rows of normalized x1, y1, x2, y2 and posture


class SpriteBank(NamedTuple):
    pixels: Tensor
    aspects: Tensor
    postures: Tensor


@dataclass(frozen=True)
class SceneBanks:
    """`sprites` holds the generated cows, then the photographed ones, then the paintable ones.

    Without photos, the two ranges cover the generated cows.
    """

    sprites: SpriteBank
    pose_count: int  # generated cows for each bin of bearing and elevation
    photographed_rows: range
    paintable_rows: range
    distractors: Tensor  # premultiplied RGBA of objects that are no cow
    backgrounds: Tensor  # RGB with no cow
    steelwork: Tensor

    def draw_generated_rows(self, bearing: Tensor, elevation: Tensor) -> Tensor:
        """Return rows of `sprites` with a random pose, seen from about those angles in degrees."""
        bearing_bin = (bearing * BEARING_BINS / 360).floor().long() % BEARING_BINS
        elevation_bin = (elevation * ELEVATION_BINS / MAX_ELEVATION).long()
        view = bearing_bin * ELEVATION_BINS + elevation_bin.clamp(0, ELEVATION_BINS - 1)
        return view * self.pose_count + torch.randint(self.pose_count, view.shape)


def build_banks(
    photographed: Sequence[Sprite],
    distractors: Sequence[Sprite],
    empty_images: Sequence[ImageArray],
    pose_count: int,
    device: torch.device,
) -> SceneBanks:
    rng = np.random.default_rng(0)
    bins = np.array(list(np.ndindex(BEARING_BINS, ELEVATION_BINS, pose_count)))[:, :2]
    angles = (bins + rng.random(bins.shape)) * (360 / BEARING_BINS, MAX_ELEVATION / ELEVATION_BINS)
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(0,)) as pool:

        def render_all[Layer](render: Callable[..., Layer], *arguments: Iterable) -> list[Layer]:
            return list(pool.map(render, *arguments, chunksize=32))

        generated = render_all(render_sprite, range(len(angles)), *angles.T)
        floors = render_all(render_floor, range(50 * pose_count))
        steelwork = render_all(render_steelwork, range(60 * pose_count))
    paintable = [sprite for cow in photographed if (sprite := make_paintable(rng, cow))]
    sprites = [*generated, *photographed, *paintable]

    def stack_arrays(arrays: Sequence) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(device)

    objects = [sprite.pixels[[0, 1, 2, 6]] for sprite in distractors]
    for rgba in objects:
        rgba[:3] = rgba[:3] * (rgba[3] / 255)
    paintable_start = len(generated) + len(photographed)
    return SceneBanks(
        SpriteBank(
            stack_arrays([sprite.pixels for sprite in sprites]),
            stack_arrays([np.float32(sprite.aspect) for sprite in sprites]),
            stack_arrays([np.float32(sprite.posture) for sprite in sprites]),
        ),
        pose_count,
        range(len(generated), paintable_start) or range(len(generated)),
        range(paintable_start, len(sprites)) or range(len(generated)),
        stack_arrays(objects or steelwork),
        stack_arrays(floors + [resize_to_layer(image) for image in empty_images]),
        stack_arrays(steelwork),
    )


def resize_to_layer(image: ImageArray) -> np.ndarray:
    return cv2.resize(image, (LAYER_SIZE, LAYER_SIZE)).transpose(2, 0, 1)


def draw_from_range(rows: range, count: int) -> Tensor:
    return torch.randint(rows.start, rows.stop, (count,))
