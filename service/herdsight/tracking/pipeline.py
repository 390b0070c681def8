"""The frame pipeline: detect, track, embed a few crops, vote.

It takes one frame from each of several streams, so that each model runs on one batch.
"""

from collections.abc import Sequence
from itertools import islice

from herdsight.app.inference.recognizer import Recognizer
from herdsight.tracking.detection_scheduler import DetectionRequest
from herdsight.tracking.frame import Frame, FrameResult
from herdsight.tracking.stream_state import StreamTrackingState
from herdsight.tracking.track_classifier import TrackClassifier
from herdsight_gallery.herd.animals import AnimalRepository


def process_batch(
    batch: Sequence[tuple[StreamTrackingState, Frame]],
    recognizer: Recognizer,
    animals: AnimalRepository,
) -> list[FrameResult]:
    _run_detection_requests(
        {state: request for state, frame in batch if (request := state.plan_detection(frame))}
    )
    crops_by_stream = [state.update_tracks(frame) for state, frame in batch]
    crops = [crop for stream_crops in crops_by_stream for crop in stream_crops]
    embeddings = iter(
        recognizer.embed_crops(
            [crop.image for crop in crops], qualities=[crop.quality for crop in crops]
        )
    )
    detections_by_stream = [
        state.identify_tracks(
            frame,
            stream_crops,
            list(islice(embeddings, len(stream_crops))),
            TrackClassifier(recognizer, animals, frame.excluded_ids),
        )
        for (state, frame), stream_crops in zip(batch, crops_by_stream, strict=True)
    ]
    # Reports come last: each point and finished tracklet is reported once, so no error may follow.
    return [
        FrameResult(frame, detections, state.create_reports(frame.time))
        for (state, frame), detections in zip(batch, detections_by_stream, strict=True)
    ]


def _run_detection_requests(requests: dict[StreamTrackingState, DetectionRequest]) -> None:
    while requests:
        detector = next(iter(requests.values())).detector
        batch = {
            state: requests.pop(state)
            for state in list(requests)
            if requests[state].detector is detector
        }
        # Low-scoring boxes continue a track, but never start one or count as evidence.
        results = detector.detect_batch(
            [request.image for request in batch.values()], detector.min_score / 2
        )
        for (state, request), detections in zip(batch.items(), results, strict=True):
            if next_request := state.apply_detections(request, detections):
                requests[state] = next_request
