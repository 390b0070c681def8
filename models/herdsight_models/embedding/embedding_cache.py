"""A disk cache of embeddings, keyed by model and photo."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from herdsight_models.arrays import ImageArray
from herdsight_models.datasets import Sample

EmbedCrops = Callable[[Sequence[ImageArray]], Iterable[NDArray]]
_BATCH_SIZE = 8


class EmbeddingCache:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._memory: dict[tuple[str, Sample], NDArray] = {}

    def get_embeddings(
        self, model_key: str, embed: EmbedCrops, samples: Sequence[Sample]
    ) -> list[NDArray]:
        """`model_key` must change whenever the output of `embed` does."""
        files = {
            sample: self._get_path(model_key, sample)
            for sample in samples
            if (model_key, sample) not in self._memory
        }
        missing = [sample for sample, file in files.items() if not file.exists()]
        starts = range(0, len(missing), _BATCH_SIZE)
        for start in tqdm(starts, "Embedding", unit="batch", delay=3, mininterval=2):
            batch = missing[start : start + _BATCH_SIZE]
            for sample, vector in zip(
                batch, embed([sample.load_image() for sample in batch]), strict=True
            ):
                files[sample].parent.mkdir(parents=True, exist_ok=True)
                partial = files[sample].with_suffix(f".{os.getpid()}.npy")
                np.save(partial, vector)
                partial.replace(files[sample])
        self._memory.update({(model_key, sample): np.load(file) for sample, file in files.items()})
        return [self._memory[model_key, sample] for sample in samples]

    def _get_path(self, model_key: str, sample: Sample) -> Path:
        status = sample.path.stat()
        photo_key = (sample.path.resolve(), status.st_size, status.st_mtime_ns, sample.box)
        return (
            self._directory / _compute_digest(model_key) / f"{_compute_digest(repr(photo_key))}.npy"
        )


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
