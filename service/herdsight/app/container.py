"""The dependency container: one data directory with its registry and models."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
from threadpoolctl import threadpool_limits

from herdsight.app.data_directory import DataDirectory, has_gallery, open_registry
from herdsight.app.disk import DiskMonitor
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.inference.recognizer_manager import RecognizerManager
from herdsight.app.inference.scheduler import InferenceScheduler
from herdsight.app.settings import Settings
from herdsight.app.storage import ModelStore
from herdsight_gallery.errors import GalleryError
from herdsight_models.errors import ModelError

_STARTUP_INDEXING_TIMEOUT_SECONDS = 8  # a larger gallery is indexed while the service answers

log = logging.getLogger(__name__)


class AppContext:
    def __init__(self, settings: Settings, defer_tuning: bool = False) -> None:
        """With `defer_tuning`, missing engines are selected in the background after `warm_up`."""
        self._defers_tuning = defer_tuning
        settings.runtime.check_installation()
        self.settings = settings
        self.data_directory, self.registry = DataDirectory(settings.data), open_registry(settings)
        self.disk = DiskMonitor(settings.data, settings.min_free_megabytes)
        self.models = ModelStore(settings, "models")
        self.recognizers = RecognizerManager(self.registry, settings, self.models, defer_tuning)
        self.get_recognizer = self.recognizers.get_recognizer
        self.detectors = DetectorRegistry(settings)
        self.scheduler = InferenceScheduler(settings.runtime)

    def warm_up(self) -> None:
        """Load the models and limit the thread pools, for a process that goes on to serve."""
        cv2.setNumThreads(0)  # these pools would only compete with the models' threads
        threadpool_limits(1, "blas")
        if self._defers_tuning:
            self.detectors.defer_tuning()
        name, detector = self.detectors.default_name, self.detectors.default
        log.info("Detector: %s, from a score of %g", name, detector.min_score)
        recognizer = self.get_recognizer()
        log.info("Model: %s, as %s", recognizer.embedder.spec.name, recognizer.runs_as)
        recognizer.index_manager.wait_until_indexed(_STARTUP_INDEXING_TIMEOUT_SECONDS)
        if self._defers_tuning:
            threading.Thread(target=self._finish_tuning, name="select engines", daemon=True).start()

    def wait_until_indexed(self) -> None:
        """Return once every change to the gallery or the model has taken effect."""
        self.get_recognizer(wait=None).index_manager.wait_until_indexed()

    def close(self) -> None:
        self.scheduler.close()
        self.recognizers.close()
        self.registry.database.close()

    def _finish_tuning(self) -> None:
        # The embedder is first, since its new engine has to embed the gallery again.
        for models in (self.recognizers, self.detectors):
            try:
                models.finish_tuning()
            except (GalleryError, ModelError, OSError) as error:
                log.error("Engine selection failed, so a model stays in float32: %s", error)
        log.info("Engine selection has finished")


@contextmanager
def open_context_or_empty(settings: Settings) -> Iterator[AppContext]:
    """For a command that stores nothing: use a temporary data directory if there is none."""
    with TemporaryDirectory(prefix="herdsight-") as empty_directory:
        if not (has_gallery(settings) or (settings.data / "detectors").is_dir()):
            settings = settings.model_copy(update={"data": Path(empty_directory)})
        with closing(AppContext(settings)) as context:
            yield context
