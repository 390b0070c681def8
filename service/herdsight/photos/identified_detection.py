"""A detection with the answer to who it is, as photos and cameras both give it out."""

from dataclasses import dataclass

from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_models.detection.detector import Detection


@dataclass(frozen=True)
class IdentifiedDetection(Detection):
    animal: AnimalLabel | None
    similarity: float | None
