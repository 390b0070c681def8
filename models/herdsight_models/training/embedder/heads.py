"""The network's heads: feature compression, local descriptors and pose."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_POSE_CHANNELS = 64
_COMPRESSION_RATIO = 1 / 4


class Compression(nn.Module):
    """PCA over each tap's channels, applied per grid cell. The herd's projection is fitted on it.

    Unlike a learned embedding, it preserves directions in which only real cows differ.
    """

    def __init__(self, channels: Sequence[int], counts: Sequence[int]) -> None:
        super().__init__()
        self._channels, self._counts = list(channels), list(counts)
        self.mean = nn.Parameter(torch.zeros(sum(counts)))
        self.spread = nn.Parameter(torch.ones(sum(counts)))
        self.taps = nn.ModuleList(
            nn.Linear(count, round(count * _COMPRESSION_RATIO), bias=False) for count in channels
        )
        self.dimensions = sum(
            round(channel_count * _COMPRESSION_RATIO) * count // channel_count
            for channel_count, count in zip(channels, counts, strict=True)
        )
        self.requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        parts = zip(self.taps, self._split_cells(features), strict=True)
        return torch.cat([projection(cells).flatten(1) for projection, cells in parts], dim=1)

    def fit(self, features: Tensor) -> None:
        # Every tap gets equal weight, and a feature that hardly varies is not blown up.
        deviations = features.std(dim=0).split(self._counts)
        self.spread.copy_(
            torch.cat(
                [
                    (deviation + 0.3 * deviation.mean()) * len(deviation) ** 0.5
                    for deviation in deviations
                ]
            )
        )
        self.mean.copy_(features.mean(dim=0))
        for projection, cells in zip(self.taps, self._split_cells(features), strict=True):
            assert isinstance(projection, nn.Linear)
            rows = cells.flatten(0, 1).double()
            projection.weight.copy_(
                torch.linalg.eigh(rows.T @ rows)[1][:, -projection.out_features :].T
            )

    def _split_cells(self, features: Tensor) -> list[Tensor]:
        parts = ((features - self.mean) / self.spread).split(self._counts, dim=1)
        return [
            part.reshape(-1, channels, count // channels).transpose(1, 2)
            for part, channels, count in zip(parts, self._channels, self._counts, strict=True)
        ]


class DescriptorHead(nn.Module):
    """For each cell of the last tap's grid: a unit descriptor, then the cell's weight."""

    def __init__(self, shapes: Sequence[torch.Size], dimensions: int) -> None:
        super().__init__()
        strides = [shape[2] // shapes[-1][2] for shape in shapes]
        self.taps = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(shape[1], eps=1e-2),
                nn.Conv2d(shape[1], dimensions + 1, stride, stride),
            )
            for shape, stride in zip(shapes, strides, strict=True)
        )

    def forward(self, maps: Mapping[str, Tensor]) -> Tensor:
        parts = [branch(stage) for branch, stage in zip(self.taps, maps.values(), strict=True)]
        cells = torch.stack(parts).sum(dim=0).flatten(2).transpose(1, 2)
        weights = (cells[..., -1:] / 4).softmax(dim=1)
        return torch.cat([functional.normalize(cells[..., :-1], dim=2), weights], dim=2)


class PoseHead(nn.Module):
    """Logits of the trunk mask, at twice the grid resolution, and of an overhead view."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm2d(channels, eps=1e-2),
            nn.Conv2d(channels, _POSE_CHANNELS, 1),
            nn.ReLU(),
            nn.Conv2d(_POSE_CHANNELS, _POSE_CHANNELS, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_POSE_CHANNELS, 5, 3, padding=1),
        )

    def forward(self, stage: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.layers(stage)
        return functional.pixel_shuffle(logits[:, :4], 2)[:, 0], logits[:, 4].mean(dim=(1, 2))
