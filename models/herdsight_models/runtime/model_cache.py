"""Exported models and engine plans, shared between data directories. Entries are atomic."""

import hashlib
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

from filelock import FileLock

from herdsight_models.errors import ModelError, NoTorchError
from herdsight_models.extras import can_train, install_training_libraries
from herdsight_models.model_directory import STARTER, ModelDirectory
from herdsight_models.runtime.runtime import Runtime, SelectedEngine

PUBLISHED_DETECTORS = ("yolov5s", "detr")  # in order of preference
STOCK_EMBEDDERS = {
    "resnet50": "resnet50.a1_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
}
ERROR_FILE = "cause.txt"
# The release that last changed engine selection. Older plans are rebuilt.
_PLAN_VERSIONS = {"detector": "0.3.0", "embedder": ""}
DETECTOR_FILE, WEIGHTS_FILE = "detector.onnx", "weights.pt"

type ModelKind = Literal["detector", "embedder"]

log = logging.getLogger(__name__)


class ModelCache:
    def __init__(self, root: Path) -> None:
        self._root = root

    def get_detector(self, source: str) -> Path:
        """`source` is a published detector's name, or an Ultralytics .pt or .onnx file."""
        if source in PUBLISHED_DETECTORS:
            return self._prepare_entry(source, source) / DETECTOR_FILE
        path = Path(source).resolve()
        if path.suffix.lower() not in (".pt", ".onnx") or not path.is_file():
            names = ", ".join(PUBLISHED_DETECTORS)
            raise ModelError(f"detector {source} is not {names}, or an existing .pt or .onnx file")
        if path.suffix.lower() == ".onnx":
            return path
        return (
            self._prepare_entry(f"yolo-{_compute_digest(path)}", "yolo", str(path)) / DETECTOR_FILE
        )

    def get_first_available_detector(self) -> str:
        """A stand-in in the cache is no reason to pass over the preferred one."""
        causes = []
        for name in PUBLISHED_DETECTORS:
            try:
                self.get_detector(name)
            except NoTorchError:
                continue
            except ModelError as error:
                log.warning("%s", error)
                causes.append(str(error))
            else:
                return name
        if not can_train():
            raise NoTorchError(
                "this installation only serves, and cannot prepare a detector: give --detector an "
                f".onnx file, or copy the folder yolov5s from a full one's cache to {self._root}"
            )
        raise ModelError("no detector could be had:\n" + "\n".join(causes))

    def get_published_weights(self) -> Path:
        """YOLOv5s's, for training to start from. Once fetched, they need no network."""
        beside_export = self._root / PUBLISHED_DETECTORS[0] / WEIGHTS_FILE
        if beside_export.exists():
            return beside_export
        return self._prepare_entry("yolov5s-weights", "weights") / WEIGHTS_FILE

    def get_embedder(self, source: str) -> ModelDirectory:
        """`source` is `starter`, a stock network's name, or a model directory."""
        if source in STOCK_EMBEDDERS:
            return ModelDirectory(self._prepare_entry(source, "stock", source))
        return ModelDirectory(STARTER if source == "starter" else Path(source))

    def get_selected_engine(self, model: Path, kind: ModelKind, runtime: Runtime) -> SelectedEngine:
        """Return the fastest accurate engine for `model`, selecting it on first use."""
        entry = _get_plan_entry(model, kind, runtime)
        task = (f"tune-{kind}", str(model), runtime.device, str(runtime.threads))
        return SelectedEngine(model, self._prepare_entry(entry, *task))

    def has_selected_engine(self, model: Path, kind: ModelKind, runtime: Runtime) -> bool:
        return (self._root / _get_plan_entry(model, kind, runtime)).is_dir()

    def _prepare_entry(self, entry: str, *task: str) -> Path:
        entry_directory = self._root / entry
        if entry_directory.is_dir():
            return entry_directory
        if not task[0].startswith("tune"):
            install_training_libraries(f"preparing {entry} in {self._root}")
        self._root.mkdir(parents=True, exist_ok=True)
        with FileLock(self._root / f"{entry}.lock"):
            if entry_directory.is_dir():
                return entry_directory
            for interrupted in self._root.glob(f"{entry}.partial-*"):
                shutil.rmtree(interrupted, ignore_errors=True)
            # Unique per process, since a killed parent's child may still be writing to its own.
            partial_directory = self._root / f"{entry}.partial-{os.getpid()}"
            partial_directory.mkdir()
            log.info("Preparing %s. This happens once and can take a few minutes.", entry)
            command = [
                sys.executable,
                "-m",
                "herdsight_models.training.export_process",
                str(partial_directory),
                *task,
            ]
            if status := _run_command(command, quiet=task[0].startswith("tune")):
                error_file = partial_directory / ERROR_FILE
                cause = (
                    error_file.read_text("utf-8")
                    if error_file.exists()
                    else f"exit status {status}"
                )
                shutil.rmtree(partial_directory)
                raise ModelError(f"{entry} could not be prepared: {cause}")
            for file in partial_directory.iterdir():
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
            partial_directory.rename(entry_directory)
        return entry_directory


def _get_plan_entry(model: Path, kind: ModelKind, runtime: Runtime) -> str:
    runtime.check_installation()
    return f"tuned-{kind}-{_compute_digest(model, runtime.machine + _PLAN_VERSIONS[kind])}"


def _run_command(command: list[str], quiet: bool) -> int:
    """Inherit the terminal if there is one, and otherwise log the child's stderr."""
    if sys.stderr.isatty():
        return subprocess.call(command, stdout=subprocess.DEVNULL if quiet else 2)
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        env=os.environ | {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
    ) as child:
        try:
            for line in filter(str.strip, child.stderr or ()):
                log.info("%s", line.rstrip())
            return child.wait()
        finally:
            child.kill()  # so that shutdown does not wait for the child


def _compute_digest(path: Path, salt: str = "") -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(salt.encode())
    return digest.hexdigest()[:16]
