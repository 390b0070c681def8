"""Augments a batch on the training device, so that replayed images differ."""

import torch
from torch import Tensor
from torch.nn import functional

from herdsight_models.imaging.preprocessing import Preprocessing
from herdsight_models.training.embedder.synthetic.replay import ImageBatch


def augment_batch(batch: ImageBatch) -> ImageBatch:
    """Apply a random warp to images and trunk masks, and photometric jitter to the images."""
    images, preprocessing = batch.images, Preprocessing()
    mean, std = (
        images.new_tensor(part)[:, None, None] for part in (preprocessing.mean, preprocessing.std)
    )
    warped = _warp_images(torch.cat([images * std + mean, batch.trunks[:, None]], dim=1))
    return ImageBatch((_jitter_lighting(warped[:, :3]) - mean) / std, warped[:, 3], batch.overhead)


def _warp_images(maps: Tensor) -> Tensor:
    """Apply affine jitter and an elastic deformation."""
    transforms = (
        0.98 * torch.eye(2, 3, device=maps.device)
        + 0.035 * maps.new_empty(len(maps), 2, 3).normal_()
    )
    grid = functional.affine_grid(transforms, list(maps.shape), align_corners=False)
    shifts = _generate_noise(maps, 4, 2) * _sample_per_image(maps, 0.045) + _generate_noise(
        maps, 12, 2
    ) * _sample_per_image(maps, 0.009)
    grid += shifts.permute(0, 2, 3, 1)
    return functional.grid_sample(maps, grid, padding_mode="border", align_corners=False)


def _jitter_lighting(images: Tensor) -> Tensor:
    """Apply blur or sharpening, exposure, uneven lighting, stains and noise."""
    blurred = images
    for _ in range(2):
        blurred = functional.avg_pool2d(blurred, 3, 1, 1, count_include_pad=False)
    images = torch.lerp(images, blurred, _sample_per_image(images, 2) - 1).clamp(1e-3, 1)
    gamma, exposure = images.new_empty(2, len(images), 1, 1, 1).normal_()
    light = 0.3 * exposure - 0.15 + _generate_noise(images, 3) * _sample_per_image(images, 0.2)
    images = images ** (0.25 * gamma).exp() * light.exp()
    images += _generate_noise(images, 28) * _sample_per_image(images, 0.14) ** 2
    images += torch.randn_like(images[:, :1]) * _sample_per_image(images, 0.12) ** 2
    return images.clamp(0, 1)


def _sample_per_image(maps: Tensor, maximum: float) -> Tensor:
    """An amount for each image."""
    return maps.new_empty(len(maps), 1, 1, 1).uniform_(0, maximum)


def _generate_noise(maps: Tensor, cells: int, channels: int = 1) -> Tensor:
    coarse = maps.new_empty(len(maps), channels, cells, cells).normal_()
    return functional.interpolate(coarse, maps.shape[2:], mode="bilinear", align_corners=True)
