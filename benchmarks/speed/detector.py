"""A YOLOv5s for generated yards, trained from scratch on cows and yards that are never scored.

It has to serve at 320 and at 640 pixels in a few minutes of training, so it learns from small
tiles that are drawn afresh at each step, in bfloat16.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.speed.scenery import Sprite, render_background
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.synthetic.coats import Coat
from herdsight_models.training.detector.yolo_export import configure_ultralytics_offline

_SEED, _STEP_COUNT, _BATCH_SIZE = 100, 1100, 8
_TILE_SIZE = (224, 160)
_PIXELS_PER_METER_RANGE = (22, 80)  # a far cow at 320 pixels, and a near one at 640
_PADDING_VALUE = 114


def train_detector(weights_path: Path) -> None:
    configure_ultralytics_offline(weights_path.parent)
    import torch
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(_SEED)
    rng = np.random.default_rng(_SEED)
    sprites = [
        Sprite.render(
            Coat.sample(rng), 10**6 + seed, rng.random(), seed % 2 == 0, _PIXELS_PER_METER_RANGE[1]
        )
        for seed in range(600)
    ]
    backgrounds = [render_background(rng, width, width * 9 // 16) for width in (320, 640) * 40]
    model = DetectionModel("yolov5s.yaml", nc=1, verbose=False)
    model.args, model.names = get_cfg(), {0: "cow"}
    model.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, _STEP_COUNT, pct_start=0.1)
    for step in range(_STEP_COUNT):
        images, boxes = zip(
            *(_render_tile(rng, sprites, backgrounds) for _ in range(_BATCH_SIZE)), strict=True
        )
        corners = torch.tensor([box for tile_boxes in boxes for box in tile_boxes]).reshape(
            -1, 2, 2
        )
        corners = corners / torch.tensor(_TILE_SIZE)
        batch = {
            "img": torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255,
            "batch_idx": torch.tensor(
                [n for n, tile_boxes in enumerate(boxes) for _ in tile_boxes]
            ),
            "cls": torch.zeros(len(corners), 1),
            "bboxes": torch.hstack([corners.mean(1), corners[:, 1] - corners[:, 0]]),
        }
        with torch.autocast("cpu", torch.bfloat16):
            predictions = model(batch["img"])
        predictions |= {name: predictions[name].float() for name in ("boxes", "scores")}
        loss = model.loss(batch, predictions)[0].sum()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        scheduler.step()
        if step % 50 == 0:
            print(f"step {step} of {_STEP_COUNT}: loss {loss.item() / _BATCH_SIZE:.2f}", flush=True)
    model.criterion = None
    model.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    torch.save({"model": model, "train_args": {"imgsz": 640, "task": "detect"}}, weights_path)


def generate_calibration_frames(rng: Generator, count: int) -> Iterator[ImageArray]:
    for index in range(count):
        image = render_background(rng, 640, 360)
        for row, y in enumerate((100, 180, 270)):
            seed, scale = 2 * 10**6 + 3 * index + row, rng.uniform(35, 75)
            sprite = Sprite.render(Coat.sample(rng), seed, rng.random(), seed % 2 == 0, scale)
            sprite.paste(image, rng.uniform(0, 640), y)
        yield image


def _render_tile(
    rng: Generator, sprites: list[Sprite], backgrounds: list[ImageArray]
) -> tuple[ImageArray, list[Box]]:
    background, (width, height) = backgrounds[rng.integers(len(backgrounds))], _TILE_SIZE
    top, left = rng.integers(np.subtract(background.shape[:2], (height, width)))
    tile, boxes = background[top : top + height, left : left + width].copy(), []
    scale = np.exp(rng.uniform(*np.log(_PIXELS_PER_METER_RANGE)))
    for y in sorted(rng.uniform(0.1, 0.9, rng.integers(1, 5)) * height):
        sprite = sprites[rng.integers(len(sprites))].resize(
            scale * rng.uniform(0.9, 1.1) / _PIXELS_PER_METER_RANGE[1]
        )
        candidate_tile = tile.copy()
        box = sprite.paste(candidate_tile, rng.uniform(-0.05, 1.05) * width, y)
        if box and min(box[2] - box[0], box[3] - box[1]) > 0.4 * scale:
            covered_fractions = (
                max(min(box[2], b[2]) - max(box[0], b[0]), 0)
                * max(min(box[3], b[3]) - max(box[1], b[1]), 0)
                / ((b[2] - b[0]) * (b[3] - b[1]))
                for b in boxes
            )
            if max(covered_fractions, default=0) < 0.5:
                tile, boxes = candidate_tile, [*boxes, box]
    if rng.random() < 0.2:
        tile[: rng.integers(1, 8)] = _PADDING_VALUE
    noisy_tile = tile * rng.uniform(0.8, 1.2) + rng.normal(0, rng.uniform(0, 4), (height, width, 1))
    return noisy_tile.clip(0, 255).astype(np.uint8), boxes
