"""The checks of `herdsight doctor`."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from herdsight.app.container import AppContext
from herdsight.app.data_directory import open_registry
from herdsight.app.disk import get_free_bytes
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.settings import Settings
from herdsight.video.readers.probe import probe_camera
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.registry import Registry

_BLANK_IMAGE = np.zeros((224, 224, 3), np.uint8)


class _CheckError(Exception):
    pass


@dataclass(frozen=True)
class CheckResult:
    subject: str
    ok: bool
    text: str


def run_checks(settings: Settings) -> Iterator[CheckResult]:
    yield _run_check("runtime and GPU", partial(_check_runtime, settings))
    yield _run_check("disk", partial(_check_disk, settings))
    yield (database_result := _run_check("database", partial(_check_database, settings)))
    yield _run_check("detector", partial(_check_detector, settings, None))
    if not database_result.ok:
        return
    yield _run_check("model", partial(_check_model, settings))
    with closing((registry := open_registry(settings)).database), ThreadPoolExecutor(8) as pool:
        yield _run_check("photos", partial(_check_photos, registry))
        cameras = [camera for camera in registry.streams.list_cameras().values() if camera.enabled]
        for name in {camera.detector for camera in cameras if camera.detector}:
            yield _run_check(f"detector {name}", partial(_check_detector, settings, name))
        yield from pool.map(
            lambda camera: _run_check(
                f"camera {camera.name}", partial(_check_camera, settings, camera)
            ),
            [camera for camera in cameras if camera.url],
        )


def _run_check(subject: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(subject, True, check())
    except Exception as error:  # a failed check must not stop the others
        return CheckResult(subject, False, str(error))


def _check_runtime(settings: Settings) -> str:
    settings.runtime.check_installation()
    if settings.device == "cpu" and shutil.which("nvidia-smi"):
        return "on the CPU; an NVIDIA driver is present, so device 'cuda' may be faster"
    return f"on {settings.device}"


def _check_disk(settings: Settings) -> str:
    free_megabytes = get_free_bytes(settings.data) / 1e6
    if free_megabytes < settings.min_free_megabytes:
        raise _CheckError(f"only {free_megabytes:.0f} MB are free, so no snapshots are kept")
    return f"{free_megabytes / 1000:.1f} GB free"


def _check_database(settings: Settings) -> str:
    with closing(open_registry(settings).database) as database:
        if damage := database.check_integrity():
            raise _CheckError(f"{database} is damaged: restore a backup ({damage})")
        return str(database)


def _check_detector(settings: Settings, name: str | None) -> str:
    detectors = DetectorRegistry(settings)
    detectors.get_detector(name).detect(_BLANK_IMAGE)
    return f"{name or detectors.default_name} runs"


def _check_model(settings: Settings) -> str:
    with closing(AppContext(settings)) as context:
        recognizer = context.get_recognizer()
        if not np.isfinite(recognizer.embedder.embed_crops([_BLANK_IMAGE])).all():
            raise _CheckError("it gives no usable vector")
        attempts = recognizer.engine.plan.attempts if recognizer.engine else []
        refused = "".join(
            f"; not {trial}, as {trial.refused}" for trial in attempts if trial.refused
        )
        return f"{recognizer.embedder.spec.name} runs as {recognizer.runs_as}{refused}"


def _check_photos(registry: Registry) -> str:
    digests, problems = registry.photos.get_digests(), {}
    for name, digest in digests.items():
        try:
            if (
                hashlib.sha256(registry.photo_store.get_path(name).read_bytes()).hexdigest()
                != digest
            ):
                problems[name] = "damaged"
        except FileNotFoundError:
            problems[name] = "missing"
    # Excludes photos deleted meanwhile.
    if lost := sorted(problems.keys() & registry.photos.get_digests().keys()):
        examples = ", ".join(f"{name} is {problems[name]}" for name in lost[:5])
        raise _CheckError(f"{len(lost)} of {len(digests)} need a backup's copy: {examples}")
    untracked_count = len(registry.photo_store.find_untracked_files())
    return f"all {len(digests)} are whole" + (
        f"; {untracked_count} other files lie among them" if untracked_count else ""
    )


def _check_camera(settings: Settings, camera: Camera) -> str:
    if not (result := probe_camera(camera, settings.camera_timeout_seconds)).ok:
        raise _CheckError(result.cause)
    return f"sends {result.width} × {result.height}"
