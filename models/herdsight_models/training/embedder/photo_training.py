"""Training modules for labeled photos: the metric loss, and the local matcher's loss."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from herdsight_models.arrays import FloatArray
from herdsight_models.training.embedder.network import EmbeddingNetwork
from herdsight_models.training.embedder.synthetic.batches import IMAGES_PER_ANIMAL, SyntheticBatches
from herdsight_models.training.loop import MakeBatch, TrainingModule
from herdsight_models.training.losses.local_matching import compute_matching_loss, compute_pose_loss

_GENERATED_WEIGHT = 0.3


class EmbeddingTraining(TrainingModule):
    """With `head_only` a batch holds the backbone's features, and not crops."""

    def __init__(
        self, network: EmbeddingNetwork, head: nn.Module, loss: nn.Module, head_only: bool
    ) -> None:
        stages = () if head_only else (network.entry, network.backbone, network.pool)
        super().__init__(nn.Sequential(*stages), head, loss)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        if inputs.ndim == 4:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        embeddings = self.head(self.backbone(inputs))
        with torch.autocast(inputs.device.type, enabled=False):
            return self.loss(embeddings.float(), labels)


class MatcherTraining(TrainingModule):
    """Each batch includes generated cows, which prevents forgetting the pose outputs."""

    def __init__(
        self,
        network: EmbeddingNetwork,
        head: nn.Module,
        loss: nn.Module,
        photos_per_animal: int | None,
    ) -> None:
        assert network.descriptors and network.pose
        heads = [nn.Sequential(network.pool, head), network.descriptors, network.pose]
        super().__init__(network.backbone, nn.ModuleList(heads), loss)
        self.entry, self._photos_each = network.entry, photos_per_animal

    def forward(
        self,
        photos: Tensor,
        labels: Tensor,
        generated_images: Tensor,
        trunks: Tensor,
        overhead: Tensor,
        generated_labels: Tensor,
    ) -> Tensor:
        embed, descriptor_head, pose = self.head.children()
        crops = torch.cat([self.entry(photos), self.entry[-1](generated_images)])
        maps = self.backbone(crops.contiguous(memory_format=torch.channels_last))
        embeddings = embed({name: stage[: len(photos)] for name, stage in maps.items()})
        real, generated = descriptor_head(maps).float().tensor_split([len(photos)])
        poses = pose(list(maps.values())[-1][len(photos) :])
        with torch.autocast(photos.device.type, enabled=False):
            replay_loss = compute_matching_loss(
                generated[: len(generated_labels)], generated_labels, IMAGES_PER_ANIMAL
            )
            replay_loss += compute_pose_loss(poses, trunks, overhead, len(generated_labels))
            photo_loss = self.loss(embeddings.float(), labels)
            photo_loss += compute_matching_loss(real, labels, self._photos_each)
            return photo_loss + _GENERATED_WEIGHT * replay_loss


@dataclass(frozen=True)
class MixedBatches:
    photos: MakeBatch
    generated: SyntheticBatches

    def __call__(self, step: int, rng: np.random.Generator) -> list[Tensor]:
        return [*self.photos(step, rng), *self.generated(step, rng)]


def create_fixed_layer(matrix: FloatArray) -> nn.Module:
    layer = nn.Linear(len(matrix), matrix.shape[1], bias=False).requires_grad_(False)
    layer.weight.copy_(torch.from_numpy(matrix.T / np.linalg.norm(matrix, axis=0).mean()))
    return layer
