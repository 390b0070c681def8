"""Audits the serving detectors on the cameras' kept frames, in small periodic steps."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from herdsight.app.container import AppContext
from herdsight_gallery.activity.camera_frames import CameraFrame
from herdsight_gallery.activity.streams import Camera
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.detector import Detection
from herdsight_models.detection.loading import create_detector
from herdsight_models.detection.metrics import MIN_SCORE, compute_ap50, match_detections
from herdsight_models.detection.teacher import CONFIDENT_SCORE
from herdsight_models.extras import can_train
from herdsight_models.imaging.decoding import decode_photo
from herdsight_models.runtime.runtime import SelectedEngine
from herdsight_models.training.frames import sample_evenly

MIN_TRAINING_FRAMES = 20
AUDIT_INTERVAL_SECONDS = 60
_AUDITED_FRAMES = 12  # of each camera
_MIN_MISSED_COUNT, _MIN_MISSED_FRACTION = 4, 0.2
_CHECKED_FRAMES, _MIN_BOXES = 24, 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SelfTrainingStatus:
    day_frames: int
    night_frames: int
    boxed_frames: int  # labeled by a person
    ready: bool  # there are enough frames for a job
    teacher_found: int  # cows in the audited frames
    detector_missed: int  # of those
    suggested: bool


def get_self_training_status(
    context: AppContext, stream_id: int, camera: Camera
) -> SelfTrainingStatus:
    frames = context.registry.camera_frames.list_frames(stream_id)
    audited = [
        frame for frame in frames if frame.audited_detector == _describe_detector(context, camera)
    ]
    found_count = sum(frame.teacher_found or 0 for frame in audited)
    missed_count = sum(frame.detector_missed or 0 for frame in audited)
    night_count, is_ready = (
        sum(frame.infrared for frame in frames),
        len(frames) >= MIN_TRAINING_FRAMES,
    )
    return SelfTrainingStatus(
        len(frames) - night_count,
        night_count,
        sum(frame.boxes is not None for frame in frames),
        is_ready,
        found_count,
        missed_count,
        is_ready and missed_count >= max(_MIN_MISSED_COUNT, _MIN_MISSED_FRACTION * found_count),
    )


class DetectorAudit:
    """Each model run is queued separately, so that it delays a photo by one run at most."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._frames = context, context.registry.camera_frames
        self._checking: SelectedEngine | None = None
        # By frame id: the quantized detections, and the float32 boxes.
        self._cases: dict[int, tuple[list[Detection], list[Box]]] = {}

    def run_audit(self) -> None:
        cameras = {
            stream_id: item
            for stream_id, item in self._context.registry.streams.list_cameras().items()
            if item.enabled
        }
        frames_by_stream = {stream_id: self._frames.list_frames(stream_id) for stream_id in cameras}
        self._check_quantization(
            [
                (stream_id, frame)
                for stream_id, frames in frames_by_stream.items()
                for frame in frames
            ]
        )
        if not can_train():  # no training job could follow
            return
        for stream_id in (
            stream_id
            for stream_id in cameras
            if len(frames_by_stream[stream_id]) >= MIN_TRAINING_FRAMES
        ):
            detector_key = _describe_detector(self._context, cameras[stream_id])
            pending = [
                frame
                for frame in frames_by_stream[stream_id]
                if frame.audited_detector != detector_key
            ]
            audited_count = len(frames_by_stream[stream_id]) - len(pending)
            # Audit more frames as more are kept, so that the sample covers day and night.
            if audited_count < max(
                _AUDITED_FRAMES / 2, _AUDITED_FRAMES * len(frames_by_stream[stream_id]) / 120
            ):
                # The golden ratio spreads any number of picks evenly.
                return self._audit_frame(
                    stream_id,
                    cameras[stream_id],
                    pending[int(audited_count * 0.618 % 1 * len(pending))],
                )

    def _audit_frame(self, stream_id: int, camera: Camera, frame: CameraFrame) -> None:
        context, image = self._context, self._load_image(stream_id, frame)
        proposals = context.detectors.create_teacher().detect_all_views(
            image, context.scheduler.submit
        )
        reference = [item.box for item in proposals if item.score >= CONFIDENT_SCORE]
        detections = context.scheduler.submit(
            partial(context.detectors.get_camera_detector(camera).detect, image)
        )
        found_count = len(detections) - match_detections(detections, reference).count(None)
        self._frames.save_audit(
            frame.id,
            _describe_detector(context, camera),
            len(reference),
            len(reference) - found_count,
        )

    def _check_quantization(self, frames: Sequence[tuple[int, CameraFrame]]) -> None:
        """Compare the quantized detector with float32 on this farm's frames.

        The cases accumulate over runs, since most frames of a lane show no cow.
        """
        context = self._context
        if not (engine := context.detectors.get_unverified_engine()):
            return
        previous_cases = self._cases if engine == self._checking else {}
        cases = {
            frame.id: previous_cases[frame.id] for _, frame in frames if frame.id in previous_cases
        }
        self._checking, self._cases = engine, cases
        if len(unchecked := [item for item in frames if item[1].id not in cases]) < _CHECKED_FRAMES:
            return
        quantized, settings = context.detectors.default, context.settings
        float_detector = create_detector(
            settings.runtime.open_session(engine.model),
            settings.animal_classes,
            settings.detector_size,
            quantized.min_score,
        )
        for stream_id, frame in sample_evenly(unchecked, _CHECKED_FRAMES):
            image = self._load_image(stream_id, frame)
            reference = context.scheduler.submit(partial(float_detector.detect, image))
            detections = context.scheduler.submit(partial(quantized.detect, image, MIN_SCORE))
            cases[frame.id] = (detections, [cow.box for cow in reference])
        if sum(len(reference) for _, reference in cases.values()) >= _MIN_BOXES:
            context.detectors.record_agreement(engine, compute_ap50(list(cases.values())))

    def _load_image(self, stream_id: int, frame: CameraFrame) -> ImageArray:
        return decode_photo(self._frames.get_jpeg(stream_id, frame.id)).image


def _describe_detector(context: AppContext, camera: Camera) -> str:
    return f"{camera.detector or context.detectors.default_name} {camera.detector_size}"
