"""The loss of the shipped YOLOv5s: boxes, posture, and distillation from DINOv2."""

from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.loss import v8DetectionLoss

from herdsight_models.training.detector.scene_batches import SceneBatches, get_areas
from herdsight_models.training.loop import TrainingModule

TEACHER = "facebook/dinov2-small"
_TEACHER_PATCH, _TEACHER_CHANNELS = 14, 384
_DISTILLED_LAYERS, _DISTILLED_CHANNELS = (6, 9), 256 + 512  # strides 16 and 32
_DISTILLED_FRACTION, _DISTILLATION_WEIGHT, _POSTURE_WEIGHT = 0.25, 5, 0.8


def build_yolov5s() -> DetectionModel:
    """Score channel 0 is the cow, and channel 1 the logit that she is lying."""
    network = DetectionModel("yolov5s.yaml", nc=2, verbose=False)
    for branch in network.model[-1].cv3:
        nn.init.zeros_(branch[-1].bias[1:])
    return network


class TappedYolo(nn.Module):
    """Returns the raw predictions, and the feature maps of `_DISTILLED_LAYERS`."""

    def __init__(self, network: DetectionModel) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[dict, list[Tensor]]:
        outputs = [images]
        for layer in self.network.model:
            if isinstance(layer.f, int):
                outputs.append(layer(outputs[-1]))
            else:
                outputs.append(layer([outputs[1:][source] for source in layer.f]))
        return outputs[-1], [outputs[1 + index] for index in _DISTILLED_LAYERS]  # type: ignore[return-value]


class SceneTraining(TrainingModule):
    """Draws its own batches on the training device.

    A few thousand photos cannot replace ImageNet pretraining, so the backbone also learns to
    predict the teacher's patch features.
    """

    def __init__(
        self,
        network: DetectionModel,
        teacher: nn.Module,
        batches: SceneBatches,
        count: int,
        size: int,
    ) -> None:
        projection = nn.Sequential(
            nn.Conv2d(_DISTILLED_CHANNELS, 1024, 1),
            nn.GELU(),
            nn.Conv2d(1024, _TEACHER_CHANNELS, 1),
        )
        super().__init__(TappedYolo(network), projection, nn.Identity())
        self._run_teacher = teacher.requires_grad_(False).eval().__call__  # not in checkpoints
        self._batches, self._count, self._size = batches, count, size
        network.args = SimpleNamespace(box=7.5, cls=0.8, dfl=1.5)
        self._criterion = v8DetectionLoss(network)
        self._criterion.nc = self._criterion.assigner.num_classes = 1

    def forward(self) -> Tensor:
        device = self._criterion.device
        with device, torch.no_grad(), torch.autocast(device.type, enabled=False):
            images, labels = self._batches.draw_batch(self._count, self._size)
        predictions, maps = self.backbone(images.contiguous(memory_format=torch.channels_last))
        distillation = self._compute_distillation(images, *maps)
        with torch.autocast(device.type, enabled=False):
            detection, posture = self._compute_detection_loss(predictions, labels)
        return detection + _POSTURE_WEIGHT * posture + _DISTILLATION_WEIGHT * distillation

    def _compute_distillation(self, images: Tensor, fine: Tensor, coarse: Tensor) -> Tensor:
        step = round(1 / _DISTILLED_FRACTION)
        with torch.no_grad():
            pixels = functional.interpolate(
                images[::step], fine.shape[-1] * _TEACHER_PATCH, mode="bilinear"
            )
            tokens = self._run_teacher((pixels - 0.45) / 0.226).last_hidden_state[:, 1:].float()
        coarse = functional.interpolate(coarse[::step], scale_factor=2.0)
        predicted = self.head(torch.cat([fine[::step], coarse], dim=1)).flatten(2).mT.float()
        centered = tokens - tokens.mean(dim=(0, 1))
        return 1 - functional.cosine_similarity(predicted, centered, dim=2).mean()

    def _compute_detection_loss(self, predictions: dict, labels: Tensor) -> tuple[Tensor, Tensor]:
        image_rows, label_rows = get_areas(labels).nonzero(as_tuple=True)
        low, high = (labels[image_rows, label_rows, :4] / 2 + 0.5).chunk(2, dim=1)
        targets = {
            "batch_idx": image_rows.float(),
            "cls": torch.zeros_like(low[:, 0]),
            "bboxes": torch.cat([(low + high) / 2, high - low], dim=1),
        }
        cow_logits, lying_logits = predictions["scores"].float().chunk(2, dim=1)
        cows = predictions | {"boxes": predictions["boxes"].float(), "scores": cow_logits}
        assignment, losses, _ = self._criterion.get_assigned_targets_and_loss(cows, targets)
        # Labels are sorted by area, so the padding is last and the assigner's rows are theirs.
        postures = labels[..., 4].gather(1, assignment[1].long())
        weights = assignment[0].bool() & (postures >= 0)
        posture_loss = functional.binary_cross_entropy_with_logits(
            lying_logits[:, 0],
            0.02 + 0.96 * postures.clamp(min=0),
            weights.float(),
            reduction="sum",
        )
        return losses.sum(), posture_loss / weights.sum().clamp(min=1)
