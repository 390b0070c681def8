"""The result of one refit: projection, index and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.calibration import ErrorRates, calibrate_thresholds
from herdsight_gallery.reid.cross_validation import ProbeResult, cross_validate
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal
from herdsight_gallery.reid.index import GalleryIndex
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_gallery.reid.open_set_classifier import OpenSetClassifier
from herdsight_gallery.reid.projection import fit_projection
from herdsight_gallery.reid.thresholds import CalibratedThresholds


@dataclass(frozen=True)
class CalibratedIndex:
    index: GalleryIndex
    thresholds: CalibratedThresholds
    results: Sequence[ProbeResult]  # of its cross-validation
    from_herd: bool  # otherwise the thresholds are the model's own, or were set by hand

    def create_classifier(self) -> OpenSetClassifier:
        return OpenSetClassifier(self.index, self.thresholds)


@dataclass(frozen=True)
class IndexFitter:
    model: ModelTraits
    rates: ErrorRates = field(default_factory=ErrorRates)
    overrides: AcceptanceThresholds | None = None

    def fit_index(self, herd: PhotosByAnimal) -> CalibratedIndex:
        model = self.model
        results = cross_validate(herd, model)
        projection = fit_projection(herd, model.background) if herd else model.base_projection
        thresholds = calibrate_thresholds(results, len(herd), model, self.rates)
        if self.overrides:
            thresholds = replace(
                thresholds, color=self.overrides, infrared=self.overrides, vote_gain=0
            )
        from_herd = not self.overrides and any(result.is_impostor for result in results)
        return CalibratedIndex(
            GalleryIndex(herd, projection, model.scoring), thresholds, results, from_herd
        )
