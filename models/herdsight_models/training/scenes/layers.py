"""Affine placement and alpha compositing. Coordinates run from -1 to 1 across an image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from herdsight_models.training.scenes.sampling import (
    draw_log_uniform,
    draw_mask,
    draw_rows,
    draw_uniform,
)


class Placement(NamedTuple):
    """A layer is scaled along its own axes, rotated, and then moved to `center`."""

    scale: Tensor  # (count, 2); a negative x mirrors the layer
    angle: Tensor  # (count,), radians
    center: Tensor  # (count, 2)

    def select_rows(self, rows: Tensor) -> Placement:
        return Placement(self.scale[rows], self.angle[rows], self.center[rows])

    def get_rotation(self) -> Tensor:
        cos, sin = self.angle.cos(), self.angle.sin()
        return torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)


def place_layers(layers: Tensor, placement: Placement, size: int, padding: str = "zeros") -> Tensor:
    """Return float `layers` of shape (count, channels, h, w) on canvases of `size` pixels."""
    inverse = placement.get_rotation().mT / placement.scale[:, :, None]
    origin = -(inverse * placement.center[:, None]).sum(dim=2)
    axis = torch.linspace(-1 + 1 / size, 1 - 1 / size, size)[:, None]
    along_x = origin[:, None] + axis * inverse[:, None, :, 0]
    grid = along_x[:, None] + (axis * inverse[:, None, :, 1])[:, :, None]
    return functional.grid_sample(layers, grid, padding_mode=padding, align_corners=False)


def draw_mirrored_scale(scale: Tensor, max_stretch: float = 1.15) -> Tensor:
    """Return (count, 2) scales around `scale`, half of which mirror."""
    stretch = draw_log_uniform(len(scale), 1 / max_stretch, max_stretch)
    sign = torch.where(draw_mask(len(scale), 0.5), -1, 1)
    return torch.stack([sign * scale * stretch, scale / stretch], dim=1)


def scatter_layers(
    bank: Tensor,
    count: int,
    size: int,
    scale_range: tuple[float, float],
    spread: float = 0.3,
    padding: str = "zeros",
) -> Tensor:
    """Return `count` layers of the uint8 `bank`, placed at random. Most stay nearly upright."""
    angle = torch.where(
        draw_mask(count, 0.3), draw_uniform(count, 0, math.tau), 0.12 * torch.randn(count)
    )
    scale = draw_mirrored_scale(draw_log_uniform(count, *scale_range), 1.3)
    placement = Placement(scale, angle, spread * torch.randn(count, 2))
    return place_layers(draw_rows(bank, count) / 255, placement, size, padding)


def composite_layers(images: Tensor, layers: Tensor) -> Tensor:
    """Return premultiplied RGBA `layers` over RGB `images`."""
    return torch.addcmul(layers[:, :3], images, 1 - layers[:, 3:])
