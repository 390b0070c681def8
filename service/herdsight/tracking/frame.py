"""The frame pipeline's input and output."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pydantic

from herdsight.tracking.tracklet import TrackletReport
from herdsight_gallery.activity.zones import Zone
from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_models.arrays import Box
from herdsight_models.detection.detector import Detection, Detector
from herdsight_models.imaging.decoding import Photo


@dataclass(frozen=True)
class Frame:
    photo: Photo
    time: float  # seconds, on the source's own clock
    detector: Detector
    zones: Sequence[Zone] = ()
    excluded_ids: Collection[int] = ()  # animals that cannot be in this camera's view


@pydantic.dataclasses.dataclass(frozen=True)
class TrackedDetection(Detection):
    """The detection that all tracking stages pass on. Each stage fills in its own fields."""

    animal: AnimalLabel | None = None
    similarity: float | None = None
    track: int = 0  # it can pass to the next cow who stands in the same position
    sighting: int | None = None  # None until the tracklet is stored
    tracklet: int = pydantic.Field(default=0, exclude=True)
    # The box in the previous frame, if template matching followed the coat from there.
    previous_box: Box | None = pydantic.Field(default=None, exclude=True)
    # False for a box from template matching, and for a low-scoring one that was detected once.
    is_confirmed: bool = pydantic.Field(default=True, exclude=True)

    def to_full_size(self, photo: Photo) -> Self:
        previous_box = self.previous_box and photo.to_full_size(self.previous_box)
        return replace(self, box=photo.to_full_size(self.box), previous_box=previous_box)


@dataclass(frozen=True)
class FrameResult:
    frame: Frame
    detections: list[TrackedDetection]
    tracklets: list[TrackletReport]
