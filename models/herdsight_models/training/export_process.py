"""The subprocess that exports models and selects engines, so that serving never imports torch."""

import logging
import sys
from pathlib import Path

from herdsight_models.runtime.calibration_images import copy_calibration_images
from herdsight_models.runtime.model_cache import DETECTOR_FILE, ERROR_FILE, WEIGHTS_FILE
from herdsight_models.runtime.runtime import Runtime


def run_export(output_directory: Path, task: str, source: str = "", *options: str) -> None:
    if task in ("yolov5s", "yolo", "weights"):
        from herdsight_models.training.detector.yolo_export import download_published, export_yolo

        weights = Path(source) if source else download_published(output_directory / WEIGHTS_FILE)
        if task != "weights":
            export_yolo(weights, output_directory / DETECTOR_FILE)
    elif task in ("tune-detector", "tune-embedder"):
        from herdsight_models.runtime.engine_selection import select_engine

        runtime = Runtime("cuda" if options[0] == "cuda" else "cpu", int(options[1]))
        select_engine(Path(source), task == "tune-embedder", runtime, output_directory)
    elif task == "detr":
        from herdsight_models.training.detector.detr_export import export_detr

        export_detr(output_directory / DETECTOR_FILE)
    else:
        from herdsight_models.training.embedder.stock_export import export_stock

        export_stock(source, output_directory)
    if (output_directory / DETECTOR_FILE).exists():
        copy_calibration_images(output_directory)


if __name__ == "__main__":
    output = Path(sys.argv[1])
    logging.disable(logging.WARNING)  # hides irrelevant warnings about CUDA and unused weights
    try:
        run_export(output, *sys.argv[2:])
    except Exception as error:
        (output / ERROR_FILE).write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
        sys.exit(1)
