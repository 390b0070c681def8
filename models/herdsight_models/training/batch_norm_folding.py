"""Batch norm with fixed statistics, computed as part of the convolution before it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from torch import Tensor, nn


@contextmanager
def fold_batch_norms(backbone: nn.Module) -> Iterator[None]:
    """Saves a pass over every feature map, which is a sixth of a step's time on a CPU."""
    pairs = [
        (convolution, norm)
        for convolution, norm in pairwise(backbone.modules())
        if type(convolution) is nn.Conv2d
        and type(norm) is nn.BatchNorm2d
        and convolution.bias is None
        and convolution.out_channels == norm.num_features
    ]
    for convolution, norm in pairs:
        _fold_batch_norm(convolution, norm)
    try:
        yield
    finally:
        for convolution, norm in pairs:
            del convolution.forward, norm.forward


def _fold_batch_norm(convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
    def forward(maps: Tensor) -> Tensor:
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = convolution.weight * scale[:, None, None, None], scale * norm.running_mean
        return convolution._conv_forward(maps, weight, norm.bias - bias)

    vars(convolution)["forward"], vars(norm)["forward"] = forward, lambda maps: maps
