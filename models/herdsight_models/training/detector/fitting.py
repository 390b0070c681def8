"""Ultralytics' trainer, with settings for a fixed camera and a few hundred frames."""

import json
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from herdsight_models.arrays import ImageArray
from herdsight_models.detection.detector import compute_areas
from herdsight_models.imaging.decoding import encode_jpeg
from herdsight_models.imaging.preprocessing import resize_image
from herdsight_models.training.detector.copy_paste import paste_synthetic_cattle
from herdsight_models.training.detector.yolo_export import configure_ultralytics_offline
from herdsight_models.training.device import cpu_has_bfloat16, get_training_device
from herdsight_models.training.frames import LabeledFrame
from herdsight_models.training.labels.yolo import write_boxes

_MIN_BOX_PIXELS = 36  # pixels
_SIZES, _STRIDE = (192, 1280), 32
_BATCH, _WARM_UP_EPOCHS = 8, 3
_MAX_VERSIONS, _MIN_EPOCHS, _TARGET_IMAGE_COUNT = 8, 5, 2000  # of frames with pasted cows
_PADDING = 114  # the gray that the trainer itself fills with


@dataclass(frozen=True)
class TrainingBudget:
    """The duration of training: `epochs` if given, and otherwise `minutes`."""

    epochs: int | None = None
    minutes: float = 0

    def scale_budget(self, fraction: float) -> TrainingBudget:
        epochs = self.epochs and max(round(self.epochs * fraction), 1)
        return replace(self, epochs=epochs, minutes=self.minutes * fraction)

    def __str__(self) -> str:
        return f"{self.epochs} epochs" if self.epochs else f"{self.minutes:g} minutes"


def select_input_size(frames: Sequence[LabeledFrame]) -> int:
    """Return the smallest input size at which 90% of the boxes reach `_MIN_BOX_PIXELS`."""
    sizes, boxed = [], [frame for frame in frames if frame.boxes]
    for frame in boxed[:: max(len(boxed) // 200, 1)]:
        photo = frame.load_photo()
        sizes += list(
            np.sqrt(compute_areas(frame.boxes) * min(photo.full_box[2:]) / max(photo.full_box[2:]))
        )
    required_size = np.clip(_MIN_BOX_PIXELS / max(np.quantile(sizes, 0.1), 1e-3), *_SIZES)
    return math.ceil(required_size / _STRIDE) * _STRIDE


def fit_detector(
    training_set: Sequence[LabeledFrame],
    start: Path | None,
    size: int,
    work_directory: Path,
    budget: TrainingBudget,
    progress: Callable[[float], object],
    mosaic: bool = True,
    pasting: bool = False,
) -> Path:
    """Return the last weights, in which no test frame has a say.

    Given the directory of an interrupted run, it goes on from that run's last whole epoch.
    Without `mosaic` the frames keep their shape, which halves the cost of a step.
    With `pasting`, most epochs see a version of each frame that generated cows have joined.
    """
    result, checkpoint = work_directory / "fitted.pt", work_directory / "checkpoint.pt"
    if result.exists():
        return result
    work_directory.mkdir(parents=True, exist_ok=True)
    configure_ultralytics_offline(work_directory)
    from ultralytics import YOLO

    def save_checkpoint(trainer: Any) -> None:
        # Its own file is rewritten in place, so a power cut may leave half of it.
        partial = shutil.copyfile(trainer.last, work_directory / "partial.pt")
        Path(partial).replace(result if trainer.stop else checkpoint)
        progress(min((trainer.epoch + 1) / trainer.epochs, 1))

    versions = _count_versions(len(training_set), budget) if pasting else 1
    epoch_count = budget.epochs and round(budget.epochs / versions)
    if resumed := checkpoint.exists():
        model = YOLO(checkpoint)
    else:
        _write_dataset(training_set, size, versions, work_directory)
        # Under a name with "yolov5s" in it, Ultralytics would look for other weights.
        model = YOLO(
            shutil.copyfile(start, work_directory / "start.pt") if start else "yolov5s.yaml"
        )
    model.add_callback("on_train_start", _optimize_for_cpu)
    model.add_callback("on_model_save", save_checkpoint)
    model.train(
        resume=resumed,
        data=work_directory / "data.yaml",
        project=work_directory,
        name="run",
        exist_ok=True,
        device=str(get_training_device()),
        pretrained=start is not None,
        **({"epochs": epoch_count} if epoch_count else {"time": budget.minutes / 60}),
        imgsz=size,
        batch=_BATCH,
        nbs=_BATCH,
        optimizer="AdamW",
        lr0=5e-4 if start else 1.5e-3,
        warmup_epochs=_WARM_UP_EPOCHS / versions,
        warmup_bias_lr=0,
        flipud=0.25,
        scale=0.35,
        hsv_s=0.9,  # down to the gray of infrared
        **(
            {"close_mosaic": math.ceil(3 / versions)}
            if mosaic
            else {"rect": True, "close_mosaic": 0, "translate": 0.2}
        ),
        cache=len(training_set) * versions * size**2 * 3 < 10**9,
        patience=0,
        amp=False,  # its self-test downloads another model
        val=False,
        plots=False,
        verbose=False,
    )
    checkpoint.unlink(missing_ok=True)
    shutil.copyfile(model.trainer.last, work_directory / "partial.pt")  # now without its optimizer
    return (work_directory / "partial.pt").replace(result)


def _optimize_for_cpu(trainer: Any) -> None:
    """Ultralytics keeps channels-last and bfloat16 for GPUs. The loss stays in float32.

    The weights that are saved are a running mean in a copy, which this leaves as it is.
    """
    import torch
    from torch.utils._pytree import tree_map_only

    if trainer.device.type != "cpu":
        return
    network = trainer.model.to(memory_format=torch.channels_last)
    predict = network.predict

    def predict_optimized(images: torch.Tensor) -> dict[str, Any]:
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bfloat16()):
            predictions = predict(images.contiguous(memory_format=torch.channels_last))
        return tree_map_only(
            torch.Tensor, torch.Tensor.float, predictions
        )  # heads nest them differently

    network.predict = predict_optimized


def _count_versions(frames: int, budget: TrainingBudget) -> int:
    """Return how many copy-paste versions of each frame still leave `_MIN_EPOCHS` epochs."""
    max_versions = budget.epochs // _MIN_EPOCHS if budget.epochs else int(budget.minutes)
    return max(min(max_versions, _TARGET_IMAGE_COUNT // frames, _MAX_VERSIONS), 1)


def _write_dataset(
    training_set: Sequence[LabeledFrame], size: int, versions: int, work_directory: Path
) -> None:
    """Copies, since Ultralytics writes beside its data and reads fewer kinds of photo."""
    shutil.rmtree(work_directory / "frames", ignore_errors=True)
    (work_directory / "frames").mkdir()
    rng, cow_boxes = (
        np.random.default_rng(0),
        [box for frame in training_set for box in frame.boxes],
    )
    for index, frame in enumerate(training_set):
        image = mask_uncertain_boxes(frame)
        scale = min(2 * size / max(image.shape[:2]), 1)
        image = resize_image(image, *(max(round(scale * side), 1) for side in image.shape[1::-1]))
        pasted = [
            paste_synthetic_cattle(rng, image, frame.boxes, cow_boxes) for _ in range(versions - 1)
        ]
        for version, (augmented, boxes) in enumerate([(image, frame.boxes), *pasted]):
            copy = work_directory / "frames" / f"{index * versions + version}.jpg"
            copy.write_bytes(encode_jpeg(augmented, 2 * size))
            write_boxes(copy.with_suffix(".txt"), boxes)
    (work_directory / "one.txt").write_text(
        "./frames/0.jpg\n"
    )  # it insists on something to validate
    config = {"path": str(work_directory), "train": "frames", "val": "one.txt", "names": ["cow"]}
    (work_directory / "data.yaml").write_text(json.dumps(config))


def mask_uncertain_boxes(frame: LabeledFrame) -> ImageArray:
    """Fill the ignore regions with gray, so that an unlabeled cow is not learned as background."""
    image = frame.load_photo().image
    is_masked, sizes = np.zeros(image.shape[:2], bool), np.tile(image.shape[1::-1], 2)
    for boxes, value in ((frame.uncertain_boxes, True), (frame.boxes, False)):
        for x1, y1, x2, y2 in (np.reshape(boxes, (-1, 4)) * sizes).round().astype(int):
            is_masked[y1:y2, x1:x2] = value
    return np.where(is_masked[..., None], np.uint8(_PADDING), image)
