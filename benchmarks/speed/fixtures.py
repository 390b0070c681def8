"""The inputs of both pipelines: a detector, and a data directory with the herd enrolled.

Each is built once, and kept in the model cache.
"""

import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import footage
from benchmarks.speed.detector import generate_calibration_frames, train_detector
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight_models.imaging.decoding import encode_jpeg
from herdsight_models.runtime.agreement import EXAMPLES_DIRECTORY
from herdsight_models.runtime.model_cache import DETECTOR_FILE
from herdsight_models.training.detector.yolo_export import export_yolo

DIRECTORY = load_settings().cache / "speed-benchmark"
WEIGHTS_PATH, DETECTOR_PATH = DIRECTORY / "yard.pt", DIRECTORY / "detector" / DETECTOR_FILE
CALIBRATION_DIRECTORY = DETECTOR_PATH.parent / EXAMPLES_DIRECTORY  # for both quantizers


def prepare_fixtures(seed: int) -> None:
    CALIBRATION_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if not WEIGHTS_PATH.exists():
        train_detector(WEIGHTS_PATH)
    if not DETECTOR_PATH.exists():
        for index, image in enumerate(generate_calibration_frames(np.random.default_rng(0), 48)):
            (CALIBRATION_DIRECTORY / f"{index}.jpg").write_bytes(encode_jpeg(image, 640))
        export_yolo(WEIGHTS_PATH, DETECTOR_PATH)
    with closing(
        AppContext(load_settings(data=_get_herd_directory(seed), detector=str(DETECTOR_PATH)))
    ) as context:
        if not context.registry.animals.get_labels({footage.ENROLLED_COUNT}):
            for cow_index in range(footage.ENROLLED_COUNT):
                crops = footage.create_busy_footage(seed).render_portraits(cow_index)
                loaders = [partial(encode_jpeg, crop, 640) for crop in crops]
                enroll_uploads(
                    context,
                    str(cow_index),
                    [PhotoUpload("", load, cropped=True) for load in loaders],
                )
        context.warm_up()
        context.wait_until_indexed()


def copy_data_directory(seed: int, temporary_directory: Path) -> Path:
    return shutil.copytree(_get_herd_directory(seed), temporary_directory / "data")


def open_context(data_directory: Path, detector_size: int) -> AppContext:
    """Open a warmed-up context with one inference thread."""
    settings = load_settings(
        data=data_directory, detector=str(DETECTOR_PATH), detector_size=detector_size, threads=1
    )
    context = AppContext(settings)
    context.warm_up()
    context.wait_until_indexed()
    return context


def _get_herd_directory(seed: int) -> Path:
    return DIRECTORY / f"herd-{seed}"
