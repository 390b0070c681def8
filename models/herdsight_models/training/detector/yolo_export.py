"""Downloads Ultralytics weights, and exports them to ONNX for images of any shape."""

import os
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

PUBLISHED_WEIGHTS = "https://github.com/ultralytics/assets/releases/download/v8.4.0/yolov5su.pt"
RETRY_SECONDS = (1, 2, 4)


def configure_ultralytics_offline(temporary_directory: Path) -> None:
    """No usage reports, no downloads, and no settings file in the user's home."""
    os.environ["YOLO_CONFIG_DIR"] = str(temporary_directory)
    from ultralytics import settings
    from ultralytics.data import utils
    from ultralytics.utils import downloads

    settings.update(sync=False)
    utils.check_font = lambda font: None
    # Every load goes through this, and it would strip the apostrophe from C:\Users\O'Neill.
    downloads.attempt_download_asset = lambda file, **_: str(file)


def download_published(target: Path) -> Path:
    """Ultralytics' YOLOv5s for COCO. Its own downloader does not retry while it is kept offline."""
    print(f"Downloading {PUBLISHED_WEIGHTS} ...", flush=True)
    for delay in RETRY_SECONDS:
        try:
            return _download_weights(target)
        except httpx.HTTPError:
            time.sleep(delay)
    return _download_weights(target)


def export_yolo(weights: Path, target: Path) -> None:
    with TemporaryDirectory(dir=target.parent) as name:
        # Ultralytics writes beside the weights, so it gets a copy.
        configure_ultralytics_offline(temporary_directory := Path(name))
        from ultralytics import YOLO

        print("Exporting the detector to ONNX ...", flush=True)
        model = YOLO(shutil.copyfile(weights, temporary_directory / "copy.pt"))
        Path(model.export(format="onnx", dynamic=True, simplify=False, device="cpu")).replace(
            target
        )


def _download_weights(target: Path) -> Path:
    response = httpx.get(
        PUBLISHED_WEIGHTS, follow_redirects=True, timeout=httpx.Timeout(60, connect=10)
    )
    target.write_bytes(response.raise_for_status().content)
    return target
