"""`herdsight train-detector generated`: the recipe and the file format of a general detector."""

import logging
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from torch import Tensor
from transformers import Dinov2Model
from ultralytics.nn.tasks import DetectionModel

from herdsight_models.detection.yolo import POSTURE_METADATA_KEY
from herdsight_models.training.detector.scene_batches import SceneBatches
from herdsight_models.training.detector.scene_training import TEACHER, SceneTraining, build_yolov5s
from herdsight_models.training.device import get_training_device
from herdsight_models.training.loop import Checkpoint, fit_module
from herdsight_models.training.onnx_weights import trace_network
from herdsight_models.training.scenes.photo_sets import load_photo_set, prepare_banks
from herdsight_models.training.schedule import Schedule

RECIPE = Schedule(
    steps=10_000, batch=128, schedule="one-cycle", learning_rate=2.5e-3, weight_decay=0.05, seed=1
)
TRAINING_SIZE, POSE_COUNT, SERVING_SIZE = 384, 30, 640

log = logging.getLogger(__name__)


def train_on_scenes(
    photo_sets: Mapping[Path, float], schedule: Schedule, size: int, checkpoint_path: Path
) -> DetectionModel:
    """`photo_sets` maps each directory to the relative probability of drawing a photo from it."""
    assert schedule.steps
    device, photos, weights = get_training_device(), [], []
    for directory, weight in photo_sets.items():
        photos += (photo_set := load_photo_set(directory))
        weights += [weight / len(photo_set)] * len(photo_set)
    # A short run draws too few sprites to need them all.
    pose_count = min(1 + schedule.steps * schedule.batch // 10_000, POSE_COUNT)
    batches = SceneBatches(prepare_banks(photos, pose_count, device), photos, weights)
    torch.manual_seed(schedule.seed)
    network = build_yolov5s().to(device)
    teacher = Dinov2Model.from_pretrained(TEACHER).to(device)
    training = SceneTraining(network, teacher, batches, schedule.batch, size)
    if device.type == "cuda":
        training.backbone.compile(dynamic=False)
    checkpoint = Checkpoint(checkpoint_path, f"{schedule} {size} {photo_sets}")
    fit_module(training, _make_empty_batch, schedule, schedule.steps, checkpoint)
    return network


def export_with_posture(network: DetectionModel, path: Path) -> None:
    """Write Ultralytics' output layout for one class, followed by a row for P(lying)."""
    head = network.model[-1]
    head.export, head.dynamic, head.format = True, True, "onnx"
    axes = {"images": {0: "batch", 2: "height", 3: "width"}, "output0": {0: "batch", 2: "anchors"}}
    model = trace_network(network, torch.zeros(1, 3, 96, 160), axes)
    metadata = {"names": {0: "cow"}, "imgsz": [SERVING_SIZE] * 2, POSTURE_METADATA_KEY: "lying"}
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


def _make_empty_batch(*_: object) -> list[Tensor]:
    return []
