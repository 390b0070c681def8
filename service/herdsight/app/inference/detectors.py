"""The detectors of a data directory, each loaded on first use."""

import logging
import re
import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from herdsight.app.data_directory import DataDirectory
from herdsight.app.settings import Settings
from herdsight.app.storage import ModelStore
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import ConflictError, InvalidValueError
from herdsight_models.arrays import FloatArray
from herdsight_models.detection.detector import Detector
from herdsight_models.detection.loading import create_detector
from herdsight_models.detection.teacher import TeacherDetector
from herdsight_models.errors import ModelError
from herdsight_models.inference_session import InferenceSession
from herdsight_models.runtime.model_cache import DETECTOR_FILE, PUBLISHED_DETECTORS, ModelCache
from herdsight_models.runtime.runtime import SelectedEngine

NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_PREFERRED, _FALLBACK = PUBLISHED_DETECTORS
_MIN_AGREEMENT = 0.95  # less than on generated frames, since a barn has more borderline boxes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DefaultDetector:
    name: str
    stand_in: bool  # YOLOv5s could not be downloaded
    fetching: bool
    error: str | None  # why the last fetch failed


class _ReplaceableSession:
    """Lets the engine change under detectors that are in use, so that their tracks continue."""

    def __init__(self, session: InferenceSession) -> None:
        self.signature, self.session = session.signature, session

    def run(self, batch: FloatArray) -> list[FloatArray]:
        return self.session.run(batch)


class DetectorRegistry:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._cache = settings, ModelCache(settings.cache)
        self.store = ModelStore(settings, "detectors")
        self._sessions: dict[str, _ReplaceableSession] = {}
        self._load_lock, self._fetch_lock = threading.Lock(), threading.Lock()
        self._fetch_error: str | None = None
        # Cached, since tracking restarts when a stream's detector object changes.
        self._get_cached_detector = lru_cache(maxsize=1024)(self.get_detector)

        self._untuned_name: str | None = None

    @cached_property
    def default_name(self) -> str:
        return self._settings.detector or DataDirectory(self._settings.data).get_detector_name(
            self._cache
        )

    @cached_property
    def default(self) -> Detector:
        return self.get_detector()

    def get_camera_detector(self, camera: Camera) -> Detector:
        choice = camera.detector, camera.detector_size
        return self._get_cached_detector(*choice) if any(choice) else self.default

    def create_teacher(self) -> TeacherDetector:
        """Always wraps a published detector, since a trained one knows only its own camera."""
        name = self.default_name
        if name not in PUBLISHED_DETECTORS:
            name = DataDirectory(self._settings.data).get_detector_name(self._cache)
        if name != self.default_name:
            return TeacherDetector(create_detector(self._get_session(name)))
        settings = self._settings
        return TeacherDetector(
            create_detector(
                self._get_session(name), settings.animal_classes, settings.detector_size
            )
        )

    def list_trained_names(self) -> list[str]:
        """Return the names from `train-detector` and detector jobs."""
        return list(filter(NAME_PATTERN.fullmatch, self.store.list_names()))

    def validate_name(self, name: str) -> None:
        """For names that come over the network. A path would let a caller run any .pt file."""
        if name not in (names := [*self.list_trained_names(), *PUBLISHED_DETECTORS]):
            raise InvalidValueError(f"the detector must be one of: {', '.join(names)}")

    def get_detector(self, name: str | None = None, size: int | None = None) -> Detector:
        """The settings for size, score and classes describe the default detector alone."""
        settings, session = self._settings, self._get_session(name or self.default_name)
        if name and name != settings.detector:
            return create_detector(session, size=size)
        size = size or settings.detector_size
        return create_detector(session, settings.animal_classes, size, settings.detector_min_score)

    def get_model_path(self, name: str) -> Path:
        is_trained = NAME_PATTERN.fullmatch(name) and name in self.list_trained_names()
        return (
            self.store.fetch_model(name) / DETECTOR_FILE
            if is_trained
            else self._cache.get_detector(name)
        )

    def get_default_status(self) -> DefaultDetector:
        fetching = self._fetch_lock.locked()  # first, so that one that has ended shows its outcome
        stand_in = not self._settings.detector and self.default_name == _FALLBACK
        return DefaultDetector(Path(self.default_name).name, stand_in, fetching, self._fetch_error)

    def fetch_preferred(self) -> None:
        """Start the download in the background. The fallback serves until it is ready."""
        if not self.get_default_status().stand_in:
            raise ConflictError("no stand-in is serving, so there is nothing to fetch")
        if self._fetch_lock.acquire(blocking=False):
            self._fetch_error = None
            threading.Thread(target=self._fetch, name="fetch detector", daemon=True).start()

    def get_unverified_engine(self) -> SelectedEngine | None:
        """Return the default's engine if it is quantized and not yet checked on this farm."""
        engine = self._get_engine(self.default_name)
        is_unverified = (
            engine and engine.plan.rounding and not self._get_agreement_path(engine).exists()
        )
        return engine if is_unverified else None

    def record_agreement(self, engine: SelectedEngine, agreement: float) -> None:
        """Store the AP50 against float32, and revert to float32 below `_MIN_AGREEMENT`."""
        (file := self._get_agreement_path(engine)).parent.mkdir(exist_ok=True)
        (partial := file.with_suffix(".partial")).write_text(f"{agreement:.4f}\n")
        partial.replace(file)
        log.info("On this farm's frames the detector agrees with float32 by %.3f", agreement)
        if agreement < _MIN_AGREEMENT:
            log.warning("That is too little, so it runs in float32 from now on")
            self._reopen_session(self.default_name)

    def defer_tuning(self) -> None:
        """If the default has no engine yet, run it in float32 until `finish_tuning` returns."""
        path, settings = self.get_model_path(self.default_name), self._settings
        if settings.tune and not self._cache.has_selected_engine(
            path, "detector", settings.runtime
        ):
            self._untuned_name = self.default_name

    def finish_tuning(self) -> None:
        if (name := self._untuned_name) is not None:
            path = self.get_model_path(name)
            self._cache.get_selected_engine(path, "detector", self._settings.runtime)
            self._untuned_name = None
            self._reopen_session(name)

    def _fetch(self) -> None:
        try:
            self._get_session(_PREFERRED)
            DataDirectory(self._settings.data).save_detector_name(_PREFERRED)
            self.default_name = _PREFERRED
            self.default = self.get_detector()
            self._get_cached_detector.cache_clear()
            log.info("Detector: %s, in place of the stand-in", _PREFERRED)
        except (ModelError, OSError) as error:
            self._fetch_error = str(error)
        finally:
            self._fetch_lock.release()

    def _reopen_session(self, name: str) -> None:
        session = self._settings.runtime.open_session(self._get_model(name))
        self._get_session(name).session = session

    def _get_engine(self, name: str) -> SelectedEngine | None:
        if not self._settings.tune or name == self._untuned_name:
            return None
        return self._cache.get_selected_engine(
            self.get_model_path(name), "detector", self._settings.runtime
        )

    def _get_agreement_path(self, engine: SelectedEngine) -> Path:
        return self._settings.data / "checks" / engine.directory.name

    def _has_failed_check(self, engine: SelectedEngine) -> bool:
        file = self._get_agreement_path(engine)
        return file.exists() and float(file.read_text() or 1) < _MIN_AGREEMENT

    def _get_model(self, name: str) -> Path | SelectedEngine:
        engine = self._get_engine(name)
        return (
            engine if engine and not self._has_failed_check(engine) else self.get_model_path(name)
        )

    def _get_session(self, name: str) -> _ReplaceableSession:
        if name not in self._sessions:
            model = self._get_model(name)  # outside the lock, since it may take minutes
            with self._load_lock:
                if name not in self._sessions:
                    session = self._settings.runtime.open_session(model)
                    self._sessions[name] = _ReplaceableSession(session)
        return self._sessions[name]
