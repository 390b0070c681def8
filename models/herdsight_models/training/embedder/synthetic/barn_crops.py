"""Crops of whole cows as a barn's cameras give them, drawn on the training device.

Cows come in groups that share a few scenes: one pose, background, gate and framing. A cow's own
crops are in different scenes, so matching the scene always gives the wrong cow.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from herdsight_models.synthetic.coat_maps import PROBE_POINTS
from herdsight_models.synthetic.sprites import project_on_hide
from herdsight_models.training.embedder.synthetic.batches import IMAGES_PER_ANIMAL
from herdsight_models.training.scenes.banks import SceneBanks, draw_from_range
from herdsight_models.training.scenes.camera_effects import apply_camera_effects
from herdsight_models.training.scenes.hides import draw_hides, paint_sprites
from herdsight_models.training.scenes.layers import (
    Placement,
    composite_layers,
    place_layers,
    scatter_layers,
)
from herdsight_models.training.scenes.sampling import (
    draw_gain,
    draw_log_uniform,
    draw_mask,
    draw_noise,
    draw_uniform,
)

GROUP_SIZE = 8  # cows
_SHARED_SCENE_RATE, _PHOTOGRAPHED_RATE, _TRUNCATION_RATE = 0.6, 0.22, 0.5


class BarnCrops(NamedTuple):
    images: Tensor  # (cows × IMAGES_PER_ANIMAL, 3, size, size) in [0, 1], each cow's in a row
    masks: Tensor  # her visible pixels
    coat_maps: Tensor  # as `render_coat_maps` gives them


def draw_barn_crops(banks: SceneBanks, barn_images: Tensor, cow_count: int, size: int) -> BarnCrops:
    """`barn_images` is uint8 RGB for backgrounds, and may show other cows."""
    count, canvas = cow_count * IMAGES_PER_ANIMAL, size * 3 // 2
    group_crops = GROUP_SIZE * IMAGES_PER_ANIMAL
    rows = torch.arange(count)
    slots = torch.rand(cow_count, IMAGES_PER_ANIMAL).argsort(dim=1).flatten()
    is_shared = draw_mask(count, _SHARED_SCENE_RATE) | (rows % group_crops < IMAGES_PER_ANIMAL)
    scene = torch.where(is_shared, rows - rows % group_crops + slots, rows)

    def draw_per_group(values: Tensor) -> Tensor:
        return values[rows // group_crops]

    side = draw_per_group(torch.randn(count).sign())
    spread = draw_per_group(draw_uniform(count, 10, 32))
    bearing = side * (draw_per_group(102 + 36 * torch.randn(count)) + spread * torch.randn(count))
    elevation = draw_per_group(58 * torch.rand(count) ** 1.5) + 0.45 * spread * torch.randn(count)
    sprite_rows = torch.where(
        draw_mask(count, 0.6),
        banks.draw_generated_rows(bearing, elevation.abs())[scene],
        banks.draw_generated_rows(bearing[scene], elevation[scene].abs()),
    )
    is_photographed = draw_per_group(draw_mask(count, _PHOTOGRAPHED_RATE))
    is_photographed &= banks.paintable_rows.start > 0
    photographed_rows = draw_from_range(banks.paintable_rows, count)[scene]
    sprite_rows = torch.where(is_photographed, photographed_rows, sprite_rows)
    sprites = _orient_flanks(banks.sprites.pixels[sprite_rows], is_photographed, side)
    hides = draw_hides(cow_count, look_alike_rate=0.25)
    cows = paint_sprites(sprites, hides.repeat_interleave(IMAGES_PER_ANIMAL, dim=0), slip=0.045)

    placement = _draw_framing(count).select_rows(scene)
    placement = placement._replace(center=placement.center + 0.04 * torch.randn(count, 2))
    images = torch.where(
        draw_gain(count, 1, 1, 0.6) > 0,
        scatter_layers(barn_images, count, canvas, (1.2, 4), 0.6, "reflection"),
        scatter_layers(banks.backgrounds, count, canvas, (1, 3), 0.6, "reflection"),
    )[scene]

    def place_neighbor(rate: float, min_distance: float, max_distance: float) -> Tensor:
        direction = draw_uniform(count, 0, math.tau)
        offset = torch.stack([direction.cos(), direction.sin()], dim=1) * placement.scale
        offset *= draw_uniform(count, min_distance, max_distance)[:, None]
        mirrored = placement.scale * torch.tensor([-1, 1])  # so she is nobody in this batch
        moved = Placement(mirrored, placement.angle, placement.center + offset)
        neighbors = cows[torch.randperm(count)] * draw_gain(count, 1, 1, rate)
        return place_layers(neighbors, moved, canvas)

    target = place_layers(cows, placement, canvas)
    steelwork = scatter_layers(banks.steelwork, count, canvas, (1, 3.2), 0.5)
    in_front = [place_neighbor(0.2, 1.05, 1.6), (steelwork * draw_gain(count, 1, 1, 0.42))[scene]]
    for layer in (place_neighbor(0.3, 0.5, 1.3), place_neighbor(0.3, 0.5, 1.3), target, *in_front):
        images = composite_layers(images, layer)
    masks = target[:, 3:] * (1 - in_front[0][:, 3:]) * (1 - in_front[1][:, 3:])

    # Perspective and a bending body: a smooth warp, which also brings the canvas to `size`.
    grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, canvas, canvas], False)
    warp = draw_noise(count, 3, canvas, 2) * draw_gain(count, 0, 0.1)
    grid = grid + warp.permute(0, 2, 3, 1)
    warped = functional.grid_sample(
        torch.cat([images, masks], dim=1), grid, padding_mode="reflection", align_corners=False
    )
    warped = functional.interpolate(warped, size, mode="bilinear", antialias=True)
    return BarnCrops(
        apply_camera_effects(warped[:, :3], 0.45), warped[:, 3:], _sample_coat_maps(hides)
    )


def _orient_flanks(sprites: Tensor, is_photographed: Tensor, side: Tensor) -> Tensor:
    """Make photographed sprites show the flank `side` (1 left, -1 right), never mirrored."""
    runs_right = sprites[:, 3, 0, -1] > sprites[:, 3, 0, 0]
    is_mirrored = is_photographed & (runs_right == (side > 0))
    sprites = torch.where(is_mirrored.view(-1, 1, 1, 1), sprites.flip(3), sprites)
    is_right = (is_photographed & (side < 0)).view(-1, 1, 1)
    sprites[:, 4] = torch.where(is_right, 255 - sprites[:, 4], sprites[:, 4])
    return sprites


def _draw_framing(count: int) -> Placement:
    """A tight box, or else part of the cow or a loose box around her."""
    is_truncated = draw_mask(count, _TRUNCATION_RATE)[:, None]
    partial = torch.stack([draw_log_uniform(count, 1, 1.75), draw_log_uniform(count, 0.8, 1.5)], 1)
    partial *= draw_log_uniform(count, 0.8, 1.15)[:, None]
    scale = torch.where(is_truncated, partial, draw_uniform(count, 0.9, 1.08)[:, None])
    # Legs are cut off more often than the back.
    position = torch.stack([draw_uniform(count, -1, 1), draw_uniform(count, -0.4, 1)], dim=1)
    return Placement(scale, 0.11 * torch.randn(count), position * (scale - 1).abs())


def _sample_coat_maps(hides: Tensor) -> Tensor:
    grid = torch.tensor(project_on_hide(PROBE_POINTS.reshape(-1, 3)), dtype=torch.float32)
    grid = grid.view(1, len(PROBE_POINTS), -1, 2).expand(len(hides), -1, -1, -1)
    markings = 2 * functional.grid_sample(hides[:, 3:], grid, align_corners=True)[:, 0] - 1
    markings[:, 0] = 0  # these crops show too little of the face
    pigment = 8 * hides[:, None, :3, 0, 0].expand(-1, len(PROBE_POINTS), -1)
    return torch.cat([markings, pigment], dim=2)
