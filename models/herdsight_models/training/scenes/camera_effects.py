"""What a barn's light and a cheap camera do to a batch of RGB images in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional

from herdsight_models.training.scenes.sampling import draw_gain, draw_noise


def apply_camera_effects(images: Tensor, severity: float) -> Tensor:
    """`severity`, from 0 to 1, scales how often an image is veiled, dim or blurred."""
    count, size = len(images), images.shape[-1]
    is_color = draw_gain(count, 1, 1, 0.68)
    mixing = torch.randn(count, 1, 3, 1).mul(0.6).softmax(dim=2)
    saturation = is_color * draw_gain(count, 0.35, 1.35)
    matrix = saturation * torch.eye(3)[..., None] + (1 - saturation) * mixing
    matrix *= (is_color * draw_gain(count, 0, 0.11) * torch.randn(count, 3, 1, 1)).exp()
    images = (matrix[..., 0] @ images.flatten(2)).view_as(images).clamp(1e-3, 1)

    # Fields that vary slowly are drawn at a quarter of the resolution.
    small = size // 4
    exposure = draw_gain(count, -0.3, 0.25) + draw_noise(count, 3, small) * draw_gain(count, 0, 0.3)
    exposure += draw_noise(count, 5, small).mul(6).tanh() * draw_gain(count, 0, 0.4, 0.15)
    # Dust and cobwebs reflect an infrared lamp, which veils part of the image.
    veil = draw_gain(count, 0, 0.75, 0.35 * severity) * (1 + 0.25 * draw_noise(count, 3, small))
    veil = veil.clamp(0, 0.85)
    dimming = 1 - draw_gain(count, 0.3, 0.75, 0.18 * severity)
    fields = torch.cat([exposure.exp(), (1 - veil) * dimming, veil * dimming], dim=1)
    fields[:, 2:] *= draw_gain(count, 0.1, 0.7)
    gain, transmission, glow = functional.interpolate(fields, size, mode="bilinear").split(1, dim=1)
    images = (images ** draw_gain(count, -0.4, 0.4).exp() * gain).clamp(max=1)
    images = torch.addcmul(glow, images, transmission)

    # A negative weight sharpens.
    for factor, weight in (
        (2, draw_gain(count, -0.9, severity, 0.8)),
        (4, draw_gain(count, 0, 0.9, 0.15 * severity)),
    ):
        coarse = functional.avg_pool2d(images, factor)
        images = torch.lerp(images, functional.interpolate(coarse, size, mode="bilinear"), weight)
    noise = torch.randn(count, 1, size, size) * (dimming * draw_gain(count, 0, 0.18) ** 2)
    return (images + noise).clamp(0, 1)
