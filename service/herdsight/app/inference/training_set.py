"""The fine-tuning set: each photo in the view that is matched, and the fitted projection."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from herdsight_gallery.reid.embedding import (
    ALIGNED_VIEW,
    ORIGINAL_VIEW,
    ROTATED_VIEW,
    normalize_rows,
)
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal
from herdsight_gallery.reid.projection import estimate_headings, fit_projection
from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedder import Embedder, FixedProjection
from herdsight_models.imaging.alignment import align_crop, rotate_half_turn


@dataclass(frozen=True)
class ProjectedTrainingSet:
    samples: list[Sample]
    head: FixedProjection


@dataclass(frozen=True)
class _AlignedSample(Sample):
    """An overhead photo, aligned to its animal's common heading.

    It holds the mask instead of the embedder, since data loader workers receive it by pickle.
    """

    trunk_mask: FloatArray = field(kw_only=True, compare=False)
    size: int = field(kw_only=True)
    is_rotated: bool = field(kw_only=True)

    def load_image(self) -> ImageArray:
        aligned = align_crop(super().load_image(), self.trunk_mask, self.size)
        return rotate_half_turn(aligned) if self.is_rotated else aligned


def build_training_set(
    herd: PhotosByAnimal, sources: Mapping[int, Sample], embedder: Embedder, background: FloatArray
) -> ProjectedTrainingSet:
    """`sources` maps photo ids to files. `embedder` is the model that embedded `herd`."""
    projection = fit_projection(herd, background)
    samples, center_sums = list[Sample](), dict[str, FloatArray]()
    for animal, photos in herd.items():
        for photo, heading in zip(photos, estimate_headings(photos), strict=True):
            source = sources[photo.id]
            sample, view = Sample(str(animal), source.path, source.box), ORIGINAL_VIEW
            if heading:
                view = ROTATED_VIEW if heading < 0 else ALIGNED_VIEW
                sample = _AlignedSample(
                    f"{animal} from above",
                    source.path,
                    source.box,
                    trunk_mask=embedder.predict_trunk_mask(source.load_image()),
                    size=embedder.spec.preprocessing.size,
                    is_rotated=heading < 0,
                )
            samples.append(sample)
            vector = projection.project_features(photo.embedding.features[view])
            center_sums[sample.identity] = center_sums.get(sample.identity, 0) + vector
    assert projection.matrix is not None
    centers = {name: normalize_rows(np.asarray(total)) for name, total in center_sums.items()}
    return ProjectedTrainingSet(samples, FixedProjection(projection.matrix, centers))
