"""Detector batches: labeled photos and crowds of pasted cows, behind steelwork.

A label is x1, y1, x2, y2 in [-1, 1] and the posture. A row of zeros is padding.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from herdsight_models.synthetic.sprites import UNKNOWN_POSTURE
from herdsight_models.training.scenes.banks import LabeledImage, SceneBanks, draw_from_range
from herdsight_models.training.scenes.camera_effects import apply_camera_effects
from herdsight_models.training.scenes.hides import draw_hides, paint_sprites
from herdsight_models.training.scenes.layers import (
    Placement,
    composite_layers,
    draw_mirrored_scale,
    place_layers,
    scatter_layers,
)
from herdsight_models.training.scenes.sampling import (
    draw_gain,
    draw_log_uniform,
    draw_mask,
    draw_rows,
    draw_uniform,
)

_PHOTO_SIZE, _MAX_PHOTO_LABELS, _MAX_LABELS = 512, 24, 48
_PHOTO_FRACTION = 0.55
# The fraction of the crowd scenes that has each layer of cows, from the back to the front.
_LAYER_FRACTIONS = (0.15, 0.2, 0.25, 0.35, 0.45, 0.6, 0.8, 1.0)
_MIN_VISIBLE_FRACTION = 0.17


class SceneBatches:
    def __init__(
        self, banks: SceneBanks, photos: Sequence[LabeledImage], weights: Sequence[float]
    ) -> None:
        """`weights` are the relative probabilities with which `photos` are drawn."""
        self._banks, device = banks, banks.backgrounds.device
        pixels = np.zeros((len(photos), 4, _PHOTO_SIZE, _PHOTO_SIZE), np.uint8)
        labels = np.zeros((len(photos), _MAX_PHOTO_LABELS, 5), np.float32)
        for row, photo in enumerate(photos):
            square = cv2.resize(photo.image, (_PHOTO_SIZE, _PHOTO_SIZE))
            pixels[row, :3], pixels[row, 3] = square.transpose(2, 0, 1), 255
            kept = photo.labels[:_MAX_PHOTO_LABELS]
            labels[row, : len(kept)] = np.column_stack([2 * kept[:, :4] - 1, kept[:, 4]])
        sizes = np.array([photo.image.shape[1::-1] for photo in photos], np.float32)
        self._pixels, self._labels, self._extents, self._weights = (
            torch.from_numpy(array).to(device)
            for array in (pixels, labels, sizes / sizes.max(1, keepdims=True), np.array(weights))
        )

    def draw_batch(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        """Return images (count, 3, size, size) in [0, 1] and their labels, largest first."""
        banks, photo_start = self._banks, round(count * (1 - _PHOTO_FRACTION))
        images = scatter_layers(banks.backgrounds, count, size, (0.9, 2.4), padding="reflection")
        photo_labels = torch.zeros(count, _MAX_PHOTO_LABELS, 5)
        layers, photo_labels[photo_start:] = self._place_photos(count - photo_start, size)
        images[photo_start:] = composite_layers(images[photo_start:], layers)
        for _ in range(2):
            rows = torch.randperm(photo_start)[: photo_start // 2 + 1]
            objects = scatter_layers(banks.distractors, len(rows), size, (0.12, 0.6), spread=0.6)
            images[rows] = composite_layers(images[rows], objects)

        # A few backgrounds stay empty, and some of the photos get pasted cows as well.
        rows = torch.arange(photo_start // 10, photo_start + (count - photo_start) // 4)
        rows = rows[torch.randperm(len(rows))]
        pasted_labels = torch.zeros(count, len(_LAYER_FRACTIONS), 5)
        images[rows], pasted_labels[rows], is_pasted = self._paste_cows(images[rows])
        photo_labels[rows] *= (_measure_coverage(photo_labels[rows], is_pasted) < 0.7)[..., None]

        rows = torch.randperm(count)[: round(0.4 * count) + 1]
        steelwork = scatter_layers(banks.steelwork, len(rows), size, (0.8, 1.7))
        images[rows] = composite_layers(images[rows], steelwork)
        images, labels = _tile_mosaics(images, torch.cat([photo_labels, pasted_labels], dim=1))
        sides = (labels[..., 2:4] - labels[..., :2]) * size / 2
        labels *= (sides.amin(dim=2) >= 4)[..., None]
        order = get_areas(labels).argsort(dim=1, descending=True)[:, :_MAX_LABELS]
        return apply_camera_effects(images, 0.9), labels.take_along_dim(order[..., None], dim=1)

    def _place_photos(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        rows = torch.multinomial(self._weights, count, replacement=True)
        zoom = draw_log_uniform(count, 0.55, 2.1) * _PHOTO_SIZE / size
        scale = draw_mirrored_scale(zoom, 1.2) * self._extents[rows]
        quarter_turns = draw_mask(count, 0.15) * torch.randint(1, 4, (count,))
        angle = 0.13 * torch.randn(count) * draw_mask(count, 0.5) + quarter_turns * math.pi / 2
        labels = self._labels[rows]
        # Half of the views are drawn towards the first cow, or a zoomed one would often be empty.
        focus = (2 * torch.rand(count, 2) - 1) * (1 - 0.8 / scale.abs()).clamp(min=0.1)
        first_center = (labels[:, 0, :2] + labels[:, 0, 2:4]) / 2
        focus = torch.lerp(focus, first_center, 0.6 * draw_mask(count, 0.5)[:, None])
        matrix = Placement(scale, angle, focus).get_rotation() * scale[:, None]
        placement = Placement(scale, angle, -(matrix * focus[:, None]).sum(dim=2))

        centers = (labels[..., :2] + labels[..., 2:4]) / 2 @ matrix.mT + placement.center[:, None]
        half_sides = (labels[..., 2:4] - labels[..., :2]) / 2
        # The extent of a rotated superellipse, whose corners are as round as a cow's.
        half_sides = (half_sides**1.5 @ matrix.mT.abs() ** 1.5) ** (1 / 1.5)
        boxes = torch.cat([centers - half_sides, centers + half_sides], dim=2)
        clipped = boxes.clamp(-1, 1)
        is_visible = get_areas(clipped) > _MIN_VISIBLE_FRACTION * get_areas(boxes)
        postures = labels[..., 4:].masked_fill(quarter_turns[:, None, None] > 0, UNKNOWN_POSTURE)
        layers = place_layers(self._pixels[rows] / 255, placement, size)
        return layers, torch.cat([clipped, postures], dim=2) * is_visible[..., None]

    def _paste_cows(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the images, the label of each layer's visible part, and the pasted pixels."""
        banks, count, size = self._banks, len(images), images.shape[-1]
        is_overhead, is_row = draw_mask(count, 0.4), draw_mask(count, 0.5)
        elevation = torch.where(
            is_overhead, draw_uniform(count, 55, 88), draw_uniform(count, 0, 55)
        )
        bearing, roll = draw_uniform(count, 0, 360), draw_uniform(count, 0, math.tau) * is_overhead
        # The first scenes have the most layers, and so the smallest cows.
        cow_size = draw_log_uniform(count, 0.17, 0.6) * torch.linspace(0.8, 2, count)
        row_step = torch.stack([torch.randn(count).sign(), 0.35 * torch.rand(count)], dim=1)
        row_step *= (cow_size * draw_uniform(count, 0.7, 2.2))[:, None]
        row_center = 0.35 * torch.randn(count, 2)
        photographed_rate = torch.where(is_overhead, 0.3, 0.55) * draw_uniform(count, 0, 1.8)
        brightness = images.mean(dim=(1, 2, 3), keepdim=True).sqrt() * draw_gain(count, 0.9, 2)
        hides = draw_hides(max(count // 2, 2))

        layer_count = len(_LAYER_FRACTIONS)
        owners = torch.zeros(count, 1, size // 2, size // 2, dtype=torch.uint8)
        full_areas, postures = torch.ones(count, layer_count), torch.zeros(count, layer_count)
        for layer, fraction in enumerate(_LAYER_FRACTIONS):
            n = math.ceil(count * fraction)
            in_row = is_row[:n]
            turn = torch.where(in_row, 18 * torch.randn(n), draw_uniform(n, 0, 360))
            rows = banks.draw_generated_rows(bearing[:n] + turn, elevation[:n] + 5 * torch.randn(n))
            real_rows = torch.where(
                draw_mask(n, 0.5),
                draw_from_range(banks.photographed_rows, n),
                draw_from_range(banks.paintable_rows, n),
            )
            is_real = torch.rand(n) < photographed_rate[:n]
            rows = torch.where(is_real, real_rows, rows)
            sprites = paint_sprites(banks.sprites.pixels[rows], draw_rows(hides, n))

            extent = banks.sprites.aspects[rows, None] ** torch.tensor([0.5, -0.5])
            scale = cow_size[:n] * draw_log_uniform(n, 0.8, 1.2) * (0.75 + 0.04 * layer)
            scale = draw_mirrored_scale(scale) * extent
            angle = roll[:n] + 0.12 * torch.randn(n) + is_overhead[:n] * is_real * turn.deg2rad()
            queued = row_center[:n] + (layer - 5) * row_step[:n]
            queued += 0.15 * cow_size[:n, None] * torch.randn(n, 2)
            scattered = (2 * torch.rand(n, 2) - 1) * (0.95 + 0.3 * cow_size[:n, None])
            center = torch.where(in_row[:, None], queued, scattered)
            gain = brightness[:n].clamp(0.4, 1.1) * draw_gain(n, 0.75, 1.2)
            sprites[:, :3] = (sprites[:, :3] + draw_gain(n, 0, 0.4) ** 2 * sprites[:, 3:]) * gain
            placed = place_layers(sprites, Placement(scale, angle, center), size)

            shadow = functional.avg_pool2d(placed[:, 3:], 16).roll(int(layer % 2), dims=2)
            shadow = 1 - shadow * draw_gain(n, 0, 0.7)
            shadow = functional.interpolate(shadow, size, mode="bilinear")
            images[:n] = composite_layers(images[:n] * shadow, placed)
            owners[:n].masked_fill_(placed[:, 3:, ::2, ::2] > 0.5, layer + 1)
            full_areas[:n, layer] = sprites[:, 3].mean(dim=(1, 2)) * scale.prod(dim=1).abs()
            postures[:n, layer] = banks.sprites.postures[rows].masked_fill(
                is_overhead[:n] & is_real, UNKNOWN_POSTURE
            )
        masks = owners == torch.arange(1, layer_count + 1, dtype=torch.uint8)[:, None, None]
        visible_areas = masks.sum(dim=(2, 3)) / masks.shape[-1] ** 2
        is_visible = visible_areas > (_MIN_VISIBLE_FRACTION * full_areas).clamp(max=0.025)
        labels = torch.cat([_get_mask_boxes(masks), postures[..., None]], dim=2)
        return images.clamp(0, 1), labels * is_visible[..., None], owners[:, 0] > 0


def get_areas(labels: Tensor) -> Tensor:
    return (labels[..., 2:4] - labels[..., :2]).clamp(min=0).prod(dim=-1)


def _get_mask_boxes(masks: Tensor) -> Tensor:
    is_occupied = torch.stack([masks.any(dim=-2), masks.any(dim=-1)], dim=-2).byte()
    margins = is_occupied.argmax(dim=-1), is_occupied.flip(-1).argmax(dim=-1)
    low, high = (2 * margin / masks.shape[-1] - 1 for margin in margins)
    return torch.cat([low, -high], dim=-1)


def _measure_coverage(labels: Tensor, mask: Tensor) -> Tensor:
    """Return the fraction of each label's box that lies in its image's `mask`."""
    axis = torch.linspace(-1, 1, mask.shape[-1])
    is_inside = (axis > labels[..., :2, None]) & (axis < labels[..., 2:4, None])
    columns, rows = is_inside.float().unbind(dim=2)
    covered = torch.einsum("nby,nyx,nbx->nb", rows, mask.float(), columns)
    return covered / is_inside.sum(dim=3).prod(dim=2).clamp(min=1)


def _tile_mosaics(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Replace a sixth of the images with 2×2 grids of others, which gives small cows."""
    rows = torch.randperm(len(images))[: len(images) // 6 + 1]
    sources = torch.randint(len(images), (len(rows), 4))
    tiles = functional.avg_pool2d(images, 2)[sources].unflatten(1, (2, 2))
    images[rows] = tiles.permute(0, 3, 1, 4, 2, 5).reshape(len(rows), *images.shape[1:])
    offsets = torch.tensor([(x, y, x, y, 0) for y in (-0.5, 0.5) for x in (-0.5, 0.5)])
    tiled = labels[sources] * torch.tensor([0.5, 0.5, 0.5, 0.5, 1]) + offsets[:, None]
    labels = functional.pad(labels, (0, 0, 0, 3 * labels.shape[1]))
    labels[rows] = tiled.flatten(1, 2)
    return images, labels
