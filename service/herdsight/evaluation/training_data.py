"""The photos that `train` and `evaluate` work on."""

import logging
from pathlib import Path

from tqdm import tqdm

from herdsight.app.data_directory import open_registry, require_gallery
from herdsight.app.settings import Settings
from herdsight.records.datasets import read_dataset
from herdsight_models.datasets import DatasetError, Sample, SkippedSample
from herdsight_models.imaging.decoding import PhotoError

_TEST_SPLITS = {"test", "val", "query", "stranger"}

log = logging.getLogger(__name__)


def load_gallery_samples(settings: Settings) -> list[Sample]:
    require_gallery(settings)
    registry = open_registry(settings)
    photos = registry.photos.list_photos()
    registry.database.close()
    return _filter_readable(
        [Sample(str(photo.animal_id), photo.path, photo.box, photo.taken_at) for photo in photos]
    )


def load_training_samples(source: Path, split: str | None) -> list[Sample]:
    dataset = read_dataset(source, split)
    samples = [
        sample
        for sample in dataset.samples
        if split or sample.get_column("split") not in _TEST_SPLITS
    ]
    if excluded_count := len(dataset.samples) - len(samples):
        log.info("Leaving out %d photos whose split marks them for testing", excluded_count)
    _log_skipped(dataset.skipped)
    return _filter_readable(samples)


def load_evaluation_samples(source: Path) -> list[Sample]:
    """Raise on any bad row, because metrics on a subset would not be comparable."""
    dataset = read_dataset(source)
    missing = (
        SkippedSample(str(sample.path), "no such file")
        for sample in dataset.samples
        if not sample.path.is_file()
    )
    if errors := [*dataset.skipped, *missing]:
        raise DatasetError(f"{errors[0].source}: {errors[0].reason} ({len(errors)} faults in all)")
    return dataset.samples


def _filter_readable(samples: list[Sample]) -> list[Sample]:
    """Decode each photo once, so that a bad one cannot abort the run hours later."""
    readable = []
    for sample in tqdm(samples, "Checking photos", unit="photo", delay=3):
        try:
            sample.load_image()
        except PhotoError as error:
            log.warning("Skipped %s", error)
        else:
            readable.append(sample)
    return readable


def _log_skipped(skipped: list[SkippedSample]) -> None:
    for entry in skipped:
        log.warning("Skipped %s: %s", entry.source, entry.reason)
