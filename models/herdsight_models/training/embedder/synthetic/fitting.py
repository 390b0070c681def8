"""Training on generated identities, each of which appears in one batch only.

Per-class centers cannot be learned for such classes. Instead a small network predicts a cow's
centers, one per view, from her coat maps. Negative classes then need no rendering.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from herdsight_models.errors import ModelError
from herdsight_models.imaging.preprocessing import Preprocessing, preprocess_crop
from herdsight_models.synthetic.coat_maps import MAP_COUNT, MAP_LENGTH, MAP_SIDE
from herdsight_models.synthetic.pairs import generate_pairs
from herdsight_models.synthetic.viewpoints import View
from herdsight_models.training.device import get_training_device
from herdsight_models.training.embedder.network import EmbeddingNetwork
from herdsight_models.training.embedder.recipe import Recipe
from herdsight_models.training.embedder.synthetic.barn_crops import BarnCrops, draw_barn_crops
from herdsight_models.training.embedder.synthetic.batch_augmentation import augment_batch
from herdsight_models.training.embedder.synthetic.batches import IMAGES_PER_ANIMAL, SyntheticBatches
from herdsight_models.training.embedder.synthetic.replay import (
    ImageBatch,
    ReplayBuffer,
    SyntheticBatch,
    concatenate_batches,
)
from herdsight_models.training.loop import Checkpoint, TrainingModule, fit_module
from herdsight_models.training.losses.local_matching import compute_matching_loss, compute_pose_loss
from herdsight_models.training.losses.multi_center_agent import (
    compute_agent_losses,
    compute_agent_similarities,
)
from herdsight_models.training.scenes.banks import resize_to_layer
from herdsight_models.training.scenes.photo_sets import load_photo_set, prepare_banks

_MARKING_LENGTH = MAP_SIDE**2
_AGENT_WEIGHT, _BARN_WEIGHT = 0.2, 1.5
_POSE_COUNT = 30


class CoatLoss(nn.Module):
    """The multi-center agent loss, with centers made from coat maps."""

    def __init__(self, dimensions: int, gamma: float, **agent_options: float) -> None:
        super().__init__()
        self.gamma, self.agent_options = gamma, agent_options
        self.center_makers = nn.ModuleList(
            nn.Sequential(nn.Linear(MAP_LENGTH, 256), nn.GELU(), nn.Linear(256, dimensions))
            for _ in range(MAP_COUNT)
        )

    def forward(self, embeddings: Tensor, labels: Tensor, maps: Tensor) -> Tensor:
        features = functional.normalize(embeddings)
        similarities = compute_agent_similarities(features, self._compute_centers(maps), self.gamma)
        return compute_agent_losses(similarities, labels, **self.agent_options).mean()  # type: ignore[arg-type]

    def _compute_centers(self, maps: Tensor) -> Tensor:
        mean_maps = maps.mean(dim=0)
        centers = [
            layer(maps[:, view] - mean_maps[view]) for view, layer in enumerate(self.center_makers)
        ]
        # From above she may point either way, and each way has its center.
        top = maps[:, View.TOP]
        rotated = torch.cat([top[:, :_MARKING_LENGTH].flip(1), top[:, _MARKING_LENGTH:]], dim=1)
        centers.append(self.center_makers[View.TOP](rotated - mean_maps[View.TOP]))
        return functional.normalize(torch.stack(centers, dim=1), dim=2)


class SyntheticTraining(TrainingModule):
    """The loss of a batch of `SyntheticBatches`, plus that of the crops from `draw_crops`."""

    def __init__(
        self,
        network: EmbeddingNetwork,
        loss: CoatLoss,
        replay: ReplayBuffer,
        draw_crops: Callable[[], BarnCrops] | None,
    ) -> None:
        assert network.descriptors and network.pose
        backbone = nn.Sequential(network.entry[-1], network.backbone)  # drawn at their size
        heads = nn.ModuleList([network.pool, network.head, network.descriptors, network.pose])
        super().__init__(backbone, heads, loss)
        self._replay, self._draw_crops = replay, draw_crops

    def forward(self, *parts: Tensor) -> Tensor:
        loss, device = self._compute_portrait_loss(*parts), parts[0].device
        if self._draw_crops is None:
            return loss
        with device, torch.no_grad(), torch.autocast(device.type, enabled=False):
            crops = self._draw_crops()
        return loss + _BARN_WEIGHT * self._compute_barn_loss(crops)

    def _compute_barn_loss(self, crops: BarnCrops) -> Tensor:
        """The identity losses, plus the cell weight that falls outside the cow's mask."""
        preprocessing, (pool, head, descriptor_head, _) = Preprocessing(), self.head.children()
        mean, std = crops.images.new_tensor([preprocessing.mean, preprocessing.std])[
            ..., None, None
        ]
        images = ((crops.images - mean) / std).contiguous(memory_format=torch.channels_last)
        maps = self.backbone(images)
        embeddings, cells = head(pool(maps)), descriptor_head(maps)
        coverage = functional.adaptive_avg_pool2d(crops.masks, round(cells.shape[1] ** 0.5))
        background_weight = (cells[..., -1] * (coverage.flatten(1) < 0.05)).sum(dim=1).mean()
        return self._compute_identity_loss(embeddings, cells, crops.coat_maps) + background_weight

    def _compute_identity_loss(self, embeddings: Tensor, cells: Tensor, maps: Tensor) -> Tensor:
        labels = torch.arange(len(cells), device=cells.device) // IMAGES_PER_ANIMAL
        with torch.autocast(cells.device.type, enabled=False):
            matching_loss = compute_matching_loss(cells.float(), labels, IMAGES_PER_ANIMAL)
            return matching_loss + _AGENT_WEIGHT * self.loss(embeddings.float(), labels, maps)

    def _compute_portrait_loss(self, *parts: Tensor) -> Tensor:
        *image_parts, labels, coats, view = parts
        matched, posed = zip(
            *(part.tensor_split([len(labels)]) for part in image_parts), strict=True
        )
        own_maps, negative_maps = coats.tensor_split([len(labels) // IMAGES_PER_ANIMAL])
        batch = self._replay.extend_batch(
            SyntheticBatch(ImageBatch(*matched), ImageBatch(*posed), own_maps), int(view)
        )
        count, device = len(batch.matched.images), labels.device
        with torch.autocast(device.type, enabled=False):
            images, trunks, overhead = augment_batch(
                concatenate_batches(batch.matched, batch.posed)
            )

        pool, head, descriptor_head, pose = self.head.children()
        maps = self.backbone(images.contiguous(memory_format=torch.channels_last))
        matched_maps = {name: stage[:count] for name, stage in maps.items()}
        embeddings, cells = head(pool(matched_maps)), descriptor_head(matched_maps)
        poses = pose(list(maps.values())[-1])
        coat_maps = torch.cat([batch.coats, negative_maps])
        with torch.autocast(device.type, enabled=False):
            pose_loss = compute_pose_loss(poses, trunks, overhead, count)
        return self._compute_identity_loss(embeddings, cells, coat_maps) + pose_loss


def fit_synthetic(
    network: EmbeddingNetwork, recipe: Recipe, checkpoint: Checkpoint, is_fine_tuning: bool
) -> list[float]:
    """With `is_fine_tuning`, the backbone keeps its batch norm statistics."""
    required_options = {"scale", "gamma", "margin", "negatives", "beta"}
    if (
        recipe.loss != "multi-center-agent"
        or set(recipe.loss_options) != required_options
        or not (recipe.steps and recipe.descriptors)
    ):
        raise ModelError(
            "generated cattle need the starter recipe's loss, options, descriptors and steps"
        )
    _measure_statistics(network, network.head if is_fine_tuning else network, recipe)
    loss = CoatLoss(network.dimensions, **recipe.loss_options)
    training = SyntheticTraining(
        network, loss, ReplayBuffer(recipe.replays), _prepare_barn_crops(recipe)
    )
    return fit_module(
        training, SyntheticBatches(recipe, recipe.steps), recipe, recipe.steps, checkpoint
    )


def _prepare_barn_crops(recipe: Recipe) -> Callable[[], BarnCrops] | None:
    if not (recipe.barn_cows and recipe.steps):
        return None
    photos = [photo for directory in recipe.scene_photos for photo in load_photo_set(directory)]
    # A short run draws too few sprites to need them all.
    pose_count = min(1 + recipe.steps * recipe.barn_cows // 2500, _POSE_COUNT)
    banks = prepare_banks(photos, pose_count, get_training_device())
    images = [resize_to_layer(photo.image) for photo in photos if len(photo.labels)]
    barns = (
        torch.from_numpy(np.stack(images)).to(banks.backgrounds) if images else banks.backgrounds
    )
    return partial(draw_barn_crops, banks, barns, recipe.barn_cows, recipe.size // recipe.shrink)


@torch.no_grad()
def _measure_statistics(network: EmbeddingNetwork, part: nn.Module, recipe: Recipe) -> None:
    """Set the batch norm statistics from all views, since each training batch has only one."""
    preprocessing = Preprocessing(size=recipe.size)
    images = generate_pairs(recipe.seed, recipe.batch, recipe.size // recipe.shrink)
    norms = [
        module for module in part.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
    ]
    for norm in norms:
        norm.momentum = 1
    network.eval()
    part.train()
    network(torch.from_numpy(np.stack([preprocess_crop(image, preprocessing) for image in images])))
    for norm in norms:
        assert norm.running_var is not None
        norm.running_var += 0.01 * norm.running_var.mean()  # a silent unit may wake
    network.eval()
