"""A timm backbone under an embedding layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import timm
import torch
from scipy.special import softmax
from timm.data import resolve_model_data_config
from torch import Tensor, nn
from torchvision.models.feature_extraction import create_feature_extractor

from herdsight_models.errors import ModelError
from herdsight_models.model_directory import Architecture
from herdsight_models.training.embedder.heads import Compression, DescriptorHead, PoseHead


class GridPool(nn.Module):
    """Pools each tap to a coarse grid, which preserves the position of markings."""

    def __init__(self, taps: Mapping[str, int]) -> None:
        super().__init__()
        self.taps = taps

    def forward(self, maps: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([_pool_stage(maps[name], side) for name, side in self.taps.items()], dim=1)


class GrayNormalization(nn.Module):
    """Gray conversion and contrast normalization, since lighting varies more than coats do."""

    def forward(self, crops: Tensor) -> Tensor:
        gray = (crops * crops.new_tensor([0.3, 0.59, 0.11])[:, None, None]).sum(1, keepdim=True)
        gray = gray - gray.mean(dim=(2, 3), keepdim=True)
        # The addend keeps the noise of a plain coat from passing for markings.
        contrast = gray.square().mean(dim=(2, 3), keepdim=True).sqrt() + 0.14
        return torch.cat([1.2 * gray / contrast] * 3, dim=1)


class EmbeddingNetwork(nn.Module):
    def __init__(self, architecture: Architecture, size: int, pretrained: bool = True) -> None:
        super().__init__()
        self.architecture, self._size = architecture, size
        self.entry = nn.Sequential(
            nn.AvgPool2d(architecture.shrink) if architecture.shrink > 1 else nn.Identity(),
            GrayNormalization() if architecture.grey else nn.Identity(),
        )
        self.backbone = _create_backbone(
            architecture.backbone, size // architecture.shrink, pretrained
        )
        self.published = resolve_model_data_config(self.backbone)
        self.pool: nn.Module = nn.Identity()
        if architecture.taps:
            self.set_taps(architecture.taps)
        self.head: nn.Module = nn.Identity()
        self.reset_head(architecture.dimensions)
        if architecture.compressed:
            self.fit_compression()
        self.descriptors: DescriptorHead | None = None
        self.pose: PoseHead | None = None
        if architecture.descriptors:
            if not architecture.taps:
                raise ModelError("descriptors are read from taps, and there are none")
            shapes = [stage.shape for stage in self._compute_blank_maps().values()]
            self.descriptors = DescriptorHead(shapes, architecture.descriptors)
            self.pose = PoseHead(shapes[-1][1])

    def with_architecture(self, architecture: Architecture) -> EmbeddingNetwork:
        """Return a network with this backbone, truncated after the last tap, and a new head."""
        network = EmbeddingNetwork(architecture, self._size, pretrained=False)
        weights = self.backbone.state_dict()
        if missing := network.backbone.load_state_dict(weights, strict=False).missing_keys:
            raise ModelError(f"the model to start from ends before {missing[0]}: tap earlier")
        same_taps = list(architecture.taps) == list(self.architecture.taps)
        if same_taps and architecture.descriptors == self.architecture.descriptors:
            network.descriptors, network.pose = self.descriptors, self.pose
        return network

    def set_taps(self, taps: Mapping[str, int]) -> None:
        """Features now come from these modules, so the head has to be renewed."""
        try:
            self.backbone = create_feature_extractor(self.backbone, list(taps))
        except ValueError as error:
            raise ModelError(f"the backbone cannot be tapped: {error}") from error
        self.pool = GridPool(taps)
        self.architecture = self.architecture.model_copy(update={"taps": dict(taps)})

    def reset_head(self, dimensions: int | None) -> None:
        count = sum(self.count_features())
        self.dimensions = dimensions or count
        self.architecture = self.architecture.model_copy(update={"dimensions": dimensions})
        self.head = nn.Identity()
        if dimensions:
            self.head = nn.Sequential(
                nn.BatchNorm1d(count), nn.Linear(count, dimensions, bias=False)
            )

    def fit_compression(self, features: Tensor | None = None) -> None:
        """In place of the head. `features` are examples to fit the compression on."""
        counts, sides = self.count_features(), self.architecture.taps.values() or [1]
        channels = [count // side**2 for count, side in zip(counts, sides, strict=True)]
        self.head = compression = Compression(channels, counts)
        if features is not None:
            compression.fit(features)
        self.dimensions = compression.dimensions
        self.architecture = self.architecture.model_copy(update={"compressed": True})

    def count_features(self) -> list[int]:
        """One for each tap."""
        maps, taps = self._compute_blank_maps(), self.architecture.taps
        return [maps[name].shape[1] * side**2 for name, side in taps.items()] or [maps.shape[1]]

    @torch.no_grad()
    def _compute_blank_maps(self) -> Any:
        blank_input = torch.zeros(
            1, 3, self._size, self._size, device=next(self.parameters()).device
        )
        return self.eval().backbone(self.entry(blank_input))

    def extract_features(self, crops: Tensor) -> Tensor:
        return self.pool(self.backbone(self.entry(crops)))

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Return unit vectors and, with a local matcher, cells, trunk masks and overhead scores."""
        maps = self.backbone(self.entry(crops))
        vectors = nn.functional.normalize(self.head(self.pool(maps)))
        if self.descriptors is None or self.pose is None:
            return (vectors,)
        trunk, overhead = self.pose(list(maps.values())[-1])
        return vectors, self.descriptors(maps), trunk.sigmoid(), overhead.sigmoid()

    def freeze_modules(self, parts: Sequence[str]) -> None:
        """`parts` are the backbone's own module names, such as `layer1`."""
        modules = dict(self.backbone.named_modules())  # "" is all of it
        for part in parts:
            if part not in modules:
                names = ", ".join(name for name, _ in self.backbone.named_children())
                raise ModelError(f"the backbone has no part '{part}' to freeze: it has {names}")
            modules[part].requires_grad_(False)


def _create_backbone(name: str, size: int, pretrained: bool) -> nn.Module:
    if not timm.is_model(name):
        raise ModelError(f"timm has no backbone '{name}'")
    config = timm.get_pretrained_cfg(name.split(".")[0])
    size_options = {"img_size": size} if config and config.fixed_input_size else {}
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **size_options)
    except (OSError, RuntimeError) as error:
        raise ModelError(f"the weights of '{name}' cannot be had: {error}") from error


def _pool_stage(stage: Tensor, side: int) -> Tensor:
    if side == 1:
        return stage.mean(dim=(2, 3))
    # Overlapping windows, so that a marking does not jump from one cell to the next.
    positions, cells = ((np.arange(count) + 0.5) / count for count in (int(stage.shape[2]), side))
    windows = softmax(-2 * ((positions - cells[:, None]) * side) ** 2, axis=1)
    weights = torch.tensor(np.kron(windows, windows).T, dtype=torch.float32, device=stage.device)
    return (stage.flatten(2).square() @ weights + 1e-6).sqrt().flatten(1)
