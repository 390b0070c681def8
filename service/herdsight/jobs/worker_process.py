"""A training job's process. It reads its settings from stdin, and exits when that closes."""

import json
import os
import sys
import threading
from contextlib import closing
from pathlib import Path

from herdsight.app import log_config
from herdsight.app.container import AppContext
from herdsight.app.data_directory import open_registry
from herdsight.app.settings import Settings
from herdsight_gallery.analytics.coverage import get_farm_summary
from herdsight_gallery.errors import GalleryError
from herdsight_gallery.reid.holdout import validate_herd_size
from herdsight_models.datasets import DatasetError
from herdsight_models.errors import ModelError
from herdsight_models.extras import needs_training_install
from herdsight_models.imaging.decoding import PhotoError
from herdsight_models.training.device import set_training_device


def exit_with_parent() -> None:
    # On Windows, any use of a pipe blocks while another thread reads it, and child processes and
    # some imports touch standard input. So the pipe moves to another descriptor.
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as devnull:
        os.dup2(devnull.fileno(), 0)

    def wait_for_eof() -> None:
        while os.read(pipe, 1024):
            pass
        os._exit(1)

    threading.Thread(target=wait_for_eof, daemon=True).start()


def main(job_id: int) -> None:
    settings = Settings(**json.loads(sys.stdin.readline()))
    exit_with_parent()
    if hasattr(os, "nice"):
        os.nice(5)  # streams and requests have priority
    log_config.configure_logging(settings.log_format == "json")
    with closing((registry := open_registry(settings)).database):
        try:
            if (job := registry.jobs.get_job(job_id)).kind == "adapt":  # before any slow import
                validate_herd_size(get_farm_summary(registry.database).cows_with_photos)
            if needs_training_install():
                registry.jobs.report_progress(job_id, "installing the training libraries", 0)
            set_training_device(settings.training_device)
            if job.kind == "detector":
                from herdsight.jobs.detector_job import train_camera_detector

                train_camera_detector(settings, registry, job)
            else:
                from herdsight.jobs.adaptation import adapt_model

                with closing(AppContext(settings)) as context:
                    adapt_model(context, job_id)
        except (DatasetError, GalleryError, ModelError, PhotoError, OSError) as error:
            registry.jobs.fail_job(job_id, str(error))


if __name__ == "__main__":
    main(int(sys.argv[1]))
