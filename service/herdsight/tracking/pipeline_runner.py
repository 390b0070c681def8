"""Feeds one camera or video to the frame pipeline, on the inference threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from herdsight.app.container import AppContext
from herdsight.app.inference.recognizer import Recognizer
from herdsight.app.inference.scheduler import InferenceScheduler
from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.tracking.frame import Frame, FrameResult
from herdsight.tracking.pipeline import process_batch
from herdsight.tracking.stream_state import StreamTrackingState
from herdsight.tracking.tracklet import TrackletReport
from herdsight_gallery.herd.animals import AnimalRepository
from herdsight_models.imaging.decoding import PhotoError


class PipelineRunner:
    def __init__(
        self,
        scheduler: InferenceScheduler,
        get_recognizer: Callable[[], Recognizer],
        animals: AnimalRepository,
        max_gap_seconds: float,
    ) -> None:
        self._scheduler, self._process = scheduler, _BatchProcessor(get_recognizer, animals)
        self._state = StreamTrackingState(max_gap_seconds)

    @classmethod
    def from_context(cls, context: AppContext) -> Self:
        max_gap_seconds = context.settings.visit_gap_seconds
        return cls(
            context.scheduler, context.get_recognizer, context.registry.animals, max_gap_seconds
        )

    @property
    def feedback(self) -> DecoderFeedback:
        """Safe to read from any thread."""
        return self._state.feedback

    def process_frame(self, get_frame: Callable[[], Frame]) -> FrameResult:
        """`get_frame` is called once a thread is free, so that it takes the newest frame."""
        return self._scheduler.submit_batched(self._process, (self._state, get_frame))

    def advance_time(self, time: float) -> list[TrackletReport]:
        """Finish the tracklets that time out while no frame arrives."""
        return self._state.create_reports(time)

    def finish_tracklets(self) -> list[TrackletReport]:
        """Finish all tracklets. The next frame may have any time, also an earlier one."""
        return self._state.finish_tracklets()


@dataclass(frozen=True)
class _BatchProcessor:
    """Instances with the same models compare equal, which lets the scheduler batch their frames."""

    get_recognizer: Callable[[], Recognizer]
    animals: AnimalRepository

    def __call__(
        self, items: Sequence[tuple[StreamTrackingState, Callable[[], Frame]]]
    ) -> list[FrameResult | Exception]:
        batch, outcomes = [], dict[StreamTrackingState, FrameResult | Exception]()
        for state, get_frame in items:
            try:
                batch.append((state, get_frame()))
            except PhotoError as error:  # an undecodable frame fails only its own stream
                outcomes[state] = error
        if batch:
            results = process_batch(batch, self.get_recognizer(), self.animals)
            outcomes.update(zip((state for state, _ in batch), results, strict=True))
        return [outcomes[state] for state, _ in items]
