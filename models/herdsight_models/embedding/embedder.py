"""Computes the global features and local descriptors of crops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.imaging.alignment import align_crop, rotate_half_turn
from herdsight_models.imaging.augmentation import augment_image
from herdsight_models.imaging.preprocessing import (
    measure_marking_contrast,
    preprocess_crop,
    resize_image,
)
from herdsight_models.inference_session import MAX_BATCH, InferenceSession
from herdsight_models.model_directory import ModelDirectory, ModelSpec
from herdsight_models.runtime.runtime import Runtime, SelectedEngine

# Overhead probability from which a crop is also aligned. It is low, since a missing view can lose
# the match and a superfluous one costs little accuracy.
_MIN_OVERHEAD_PROBABILITY = 0.3


@dataclass(frozen=True)
class CropFeatures:
    """The views of one crop: original and, if overhead, aligned and rotated by 180 degrees."""

    vectors: FloatArray  # unit rows: the views, then the augmented views
    cells: FloatArray | None  # view x cell x (descriptor, then weight)
    markings: float = 1


@dataclass(frozen=True)
class FixedProjection:
    """A herd's projection, frozen while the backbone is fine-tuned."""

    matrix: FloatArray
    centers: dict[str, FloatArray]  # each identity's projected mean


class Embedder:
    def __init__(self, spec: ModelSpec, session: InferenceSession, fingerprint: str) -> None:
        self.spec, self.fingerprint, self._session = spec, fingerprint, session

    @classmethod
    def open(
        cls, directory: ModelDirectory, runtime: Runtime, engine: SelectedEngine | None = None
    ) -> Embedder:
        fingerprint = directory.compute_fingerprint() + (engine.plan.rounding if engine else "")
        return cls(
            directory.read_spec(), runtime.open_session(engine or directory.onnx_path), fingerprint
        )

    def embed_crops(self, crops: Iterable[ImageArray]) -> FloatArray:
        """Return the global feature of each crop's original view."""
        return np.array([outputs[0] for outputs in self._run_model(crops)])

    def extract_features(
        self, crops: Sequence[ImageArray], for_gallery: bool = False
    ) -> list[CropFeatures]:
        """`for_gallery` adds the rotated and augmented views, which queries then do not need."""
        side, features = self.spec.preprocessing.size, []
        for crop, original_outputs in zip(crops, self._run_model(crops), strict=True):
            main_view = self._select_main_view(crop, original_outputs)
            extra_views = (
                []
                if main_view is crop
                else [main_view, rotate_half_turn(main_view)]
                if for_gallery
                else [main_view]
            )
            view_count = 1 + len(extra_views)
            if for_gallery:
                main_view = resize_image(main_view, side, side)
                rng = np.random.default_rng(int(main_view.sum()))
                extra_views += [
                    augment_image(main_view, rng) for _ in range(self.spec.whitening_views - 1)
                ]
            outputs = [original_outputs, *self._run_model(extra_views)]
            cells = (
                np.array([output[1] for output in outputs[:view_count]])
                if len(original_outputs) > 1
                else None
            )
            vectors = np.array([output[0] for output in outputs])
            features.append(CropFeatures(vectors, cells, measure_marking_contrast(main_view)))
        return features

    def predict_trunk_mask(self, crop: ImageArray) -> FloatArray:
        """Return the mask from which `align_crop` computes the aligned view."""
        return self._run_model([crop])[0][2]

    def _select_main_view(self, crop: ImageArray, outputs: tuple[FloatArray, ...]) -> ImageArray:
        if len(outputs) == 1 or outputs[3] < _MIN_OVERHEAD_PROBABILITY:
            return crop
        return align_crop(crop, outputs[2], self.spec.preprocessing.size)

    def _run_model(self, crops: Iterable[ImageArray]) -> list[tuple[FloatArray, ...]]:
        """Return per crop its vector and, with a local matcher, its cells, trunk and overhead."""
        inputs = (preprocess_crop(crop, self.spec.preprocessing) for crop in crops)
        outputs: list[tuple[FloatArray, ...]] = []
        while batch := list(islice(inputs, MAX_BATCH)):
            outputs += zip(*self._session.run(np.stack(batch)), strict=True)
        return outputs
