"""A YOLOv5s that really finds the cows of `pen`. Its data's licence keeps it out of the repository.

It is trained once, in a few minutes, and kept in the model cache.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from herdsight.app.settings import load_settings
from herdsight_models.training.detector.yolo_export import configure_ultralytics_offline
from tests.support.data import DATA, ROOT


def get_pen_weights():
    weights = load_settings().cache / "tests" / "pen-yolov5s.pt"
    weights.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(weights.with_suffix(".lock")):  # or two workers would each train it
        if not weights.exists():
            subprocess.run([sys.executable, "-m", __name__, weights], cwd=ROOT, check=True)
    return weights


def _train_weights(weights, temporary):
    configure_ultralytics_offline(temporary)
    from ultralytics import YOLO

    pen = shutil.copytree(DATA / "pen", temporary / "pen", copy_function=shutil.copyfile)
    for directory in (pen, *pen.glob("**/")):
        directory.chmod(0o755)
    config = {"path": str(pen), "train": "images/train", "val": "images/train", "names": ["cow"]}
    (temporary / "pen.yaml").write_text(json.dumps(config))
    YOLO("yolov5s.yaml").train(
        data=temporary / "pen.yaml", project=temporary, name="run", device="cpu", pretrained=False,
        epochs=25, imgsz=128, batch=8, nbs=8, mosaic=0, optimizer="AdamW", lr0=1e-3,
        cache=True, amp=False, val=False, plots=False,
    )  # fmt: skip
    (temporary / "run" / "weights" / "last.pt").replace(weights)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with TemporaryDirectory(dir=target.parent) as base_directory:
        _train_weights(target, Path(base_directory))
