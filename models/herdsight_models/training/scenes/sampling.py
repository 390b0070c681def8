"""Random tensors on torch's default device."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def draw_uniform(count: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(count)


def draw_log_uniform(count: int, low: float, high: float) -> Tensor:
    return draw_uniform(count, math.log(low), math.log(high)).exp()


def draw_mask(count: int, probability: float) -> Tensor:
    return torch.rand(count) < probability


def draw_gain(count: int, low: float, high: float, probability: float = 1) -> Tensor:
    """Return shape (count, 1, 1, 1): uniform with `probability`, and 0 otherwise."""
    return (draw_uniform(count, low, high) * draw_mask(count, probability)).view(-1, 1, 1, 1)


def draw_noise(count: int, cells: int | tuple[int, int], size: int, channels: int = 1) -> Tensor:
    """Return smooth noise of shape (count, channels, size, size) from a grid of `cells`."""
    grid = torch.randn(count, channels, *((cells, cells) if isinstance(cells, int) else cells))
    return functional.interpolate(grid, (size, size), mode="bilinear", align_corners=True)


def draw_rows(bank: Tensor, count: int) -> Tensor:
    return bank[torch.randint(len(bank), (count,))]
