"""Coat patterns as flat textures, and painting them on sprites. See `synthetic.sprites`."""

import torch
from torch import Tensor
from torch.nn import functional

from herdsight_models.synthetic.sprites import FACE_START, HIDE_HALF_SIZE, HIDE_X_OFFSET
from herdsight_models.training.scenes.sampling import draw_gain, draw_mask, draw_noise, draw_rows

_TEXTURE_SIZE = 224
_PIGMENTS = [(0.06, 0.06, 0.065)] * 12 + [(0.4, 0.19, 0.09), (0.28, 0.14, 0.08), (0.6, 0.4, 0.2)]


def draw_hides(count: int, look_alike_rate: float = 0) -> Tensor:
    """Return (count, 4, size, size): the RGB of the pigment, then whiteness in [0, 1].

    With probability `look_alike_rate`, a hide shares the large markings of the one before it.
    """
    size = _TEXTURE_SIZE
    axis = torch.linspace(-HIDE_HALF_SIZE, HIDE_HALF_SIZE, size)
    along, from_spine = axis + HIDE_X_OFFSET, axis.abs()[:, None]

    def get_bump(center: Tensor | float, width: float) -> Tensor:
        return (-(((along - center) / width) ** 2)).exp()

    # Melanocytes spread from the spine, so the legs, belly, shoulders and hips are often white.
    coarse = 0.9 * draw_noise(count, (6, 8), size) + draw_gain(count, 0.2, 1.1) * draw_noise(
        count, (9, 15), size
    )
    bias = 0.95 * torch.randn(count, 1, 1, 1) - 0.45 - draw_gain(count, 0.8, 2, 0.15)
    coarse += bias + 4 * (from_spine - draw_gain(count, 0.55, 1.15)).clamp(0, 0.6)
    for center in (0.42, -0.55):
        coarse += draw_gain(count, 0, 1.5) * get_bump(center + draw_gain(count, -0.1, 0.1), 0.17)
    coarse -= draw_gain(count, 0, 2) * get_bump(1.05, 0.3)
    pigments = draw_rows(torch.tensor(_PIGMENTS), count)[..., None, None]
    source = torch.arange(count) - draw_mask(count, look_alike_rate).long()
    field, pigments, bias = coarse[source], pigments[source], bias[source]

    roughness = draw_gain(count, 0.35, 1.6)
    for cells, amplitude in (((18, 26), 0.36), ((44, 56), 0.2), ((96, 112), 0.09)):
        field += roughness * amplitude * draw_noise(count, cells, size)
    spots = draw_noise(count, (20, 24), size) + 0.3 * draw_noise(count, 60, size)
    spots = (spots - draw_gain(count, 1, 2.2)).clamp(min=0)
    field += spots * torch.where(bias > -0.3, -14, 7)
    speckles = draw_noise(count, (44, 54), size) + 0.6 * draw_noise(count, 9, size)
    speckles = (speckles - draw_gain(count, 0.3, 1.5)).clamp(min=0)
    is_speckled = draw_gain(count, 1, 1, 0.2)
    field += is_speckled * (draw_gain(count, 0.5, 2.5) - 12 * speckles)

    blaze = draw_gain(count, -0.1, 0.45) + 0.15 * draw_noise(count, (2, 22), size) - from_spine
    field = torch.where(along > FACE_START, 5 * blaze + 0.2 * field.clamp(-1, 1), field)
    whiteness = (8 * field + 0.5).clamp(0, 1)
    return torch.cat([pigments.expand(-1, -1, size, size), whiteness], dim=1)


def paint_sprites(sprites: Tensor, hides: Tensor, slip: float = 0.02) -> Tensor:
    """Return premultiplied RGBA from uint8 `sprites`, each painted with its row of `hides`.

    `slip` is the largest standard deviation, in meters, of the hide's shift over the body.
    """
    count, size = len(sprites), sprites.shape[-1]
    color, coordinates, is_hide, alpha = (sprites / 255).split([3, 2, 1, 1], dim=1)
    coordinates = 2 * coordinates - 1
    shift = draw_noise(count, 4, size, 2) * draw_gain(count, 0, slip / HIDE_HALF_SIZE)
    grid = (coordinates + shift).permute(0, 2, 3, 1)
    texels = functional.grid_sample(hides, grid, padding_mode="border", align_corners=True)

    yellowing = 1 - draw_gain(count, 0, 0.2) * torch.tensor([0, 0.4, 1])[:, None, None]
    dark = texels[:, :3] + draw_gain(count, 0, 0.4) ** 2
    albedo = torch.lerp(dark, draw_gain(count, 0.6, 1) * yellowing, texels[:, 3:])
    dirt = draw_noise(count, 8, size) + 0.7 * draw_noise(count, 36, size)
    dirt += 3 * coordinates[:, 1:].abs() - draw_gain(count, 1.5, 5)
    manure = draw_gain(count, 0.5, 1.3) * torch.tensor([0.33, 0.27, 0.18])[:, None, None]
    albedo = torch.lerp(albedo, manure, dirt.clamp(0, 1) * draw_gain(count, 0.15, 0.8))

    # A sprite stores half of the diffuse light, so that highlights above 1 fit in a byte.
    light = 2 * color * (1 + draw_noise(count, 7, size) * draw_gain(count, 0, 0.2))
    light *= 1 + draw_noise(count, (14, 30), size) * draw_gain(count, 0, 0.1)
    gloss = 2 * (light.mean(dim=1, keepdim=True) - 0.9) + 0.7 * draw_noise(count, 5, size)
    gloss += 0.25 * draw_noise(count, (16, 28), size)
    painted = albedo * light + gloss.clamp(0, 1.5) * draw_gain(count, 0, 0.52) ** 2
    return torch.cat([torch.lerp(color, painted, is_hide).clamp(0, 1) * alpha, alpha], dim=1)
