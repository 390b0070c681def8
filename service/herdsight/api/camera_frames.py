"""`/streams/{id}/frames` and `/streams/{id}/teaching`: the training data of a camera's detector."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, Field

from herdsight.api.parameters import ContextDependency, Id
from herdsight.api.streams import StreamDependency
from herdsight.api.zones import Fraction
from herdsight.jobs.detector_audit import SelfTrainingStatus, get_self_training_status
from herdsight_gallery.db.database import Page
from herdsight_models.arrays import Box
from herdsight_models.detection.detector import normalize_boxes
from herdsight_models.detection.teacher import CONFIDENT_SCORE
from herdsight_models.imaging.decoding import decode_photo

router = APIRouter(prefix="/streams/{stream_id}", tags=["streams"])


def _validate_box(box: Box) -> Box:
    if box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError("a box is [x1, y1, x2, y2], with x1 < x2 and y1 < y2")
    return box


class FrameBoxes(BaseModel, extra="forbid"):
    boxes: (
        list[
            Annotated[tuple[Fraction, Fraction, Fraction, Fraction], AfterValidator(_validate_box)]
        ]
        | None
    ) = Field(
        max_length=300,
        description="Every cow, in shares of the frame's sides. Null leaves it to the teacher.",
        examples=[[[0.1, 0.2, 0.5, 0.6]]],
    )


class TrainingFrame(BaseModel, from_attributes=True):
    id: int
    taken_at: datetime
    infrared: bool
    boxes: list[Box] | None = Field(description="A person's. Null if no one has boxed it.")


@router.get("/teaching")
def get_self_training(context: ContextDependency, stream: StreamDependency) -> SelfTrainingStatus:
    """Whether a `detector` job can start for this camera, and whether it would be worth it."""
    return get_self_training_status(context, stream.id, stream.camera)


@router.get("/frames")
def list_frames(context: ContextDependency, stream: StreamDependency) -> Page[TrainingFrame]:
    """The frames that the camera keeps to learn from, oldest first."""
    frames = context.registry.camera_frames.list_frames(stream.id)
    return Page([TrainingFrame.model_validate(frame) for frame in frames], None)


@router.get("/frames/{frame_id}", response_class=Response)
def get_frame(context: ContextDependency, stream: StreamDependency, frame_id: Id) -> Response:
    jpeg = context.registry.camera_frames.get_jpeg(stream.id, frame_id)
    return Response(jpeg, media_type="image/jpeg")


@router.post("/frames/{frame_id}/proposal")
def propose_boxes(context: ContextDependency, stream: StreamDependency, frame_id: Id) -> FrameBoxes:
    """The teacher's boxes, for a person to correct. It takes seconds, and saves nothing."""
    image = decode_photo(context.registry.camera_frames.get_jpeg(stream.id, frame_id)).image
    detections = context.detectors.create_teacher().detect_all_views(
        image, context.scheduler.submit
    )
    return FrameBoxes(
        boxes=list(
            normalize_boxes(
                [detection for detection in detections if detection.score >= CONFIDENT_SCORE][:300],
                image,
            )
        )
    )


@router.patch("/frames/{frame_id}", status_code=204)
def set_frame_boxes(
    context: ContextDependency, stream: StreamDependency, frame_id: Id, body: FrameBoxes
) -> None:
    """The next job learns these boxes in place of the teacher's, and the frame is kept for good."""
    context.registry.camera_frames.set_boxes(stream.id, frame_id, body.boxes)


@router.delete("/frames/{frame_id}", status_code=204)
def delete_frame(context: ContextDependency, stream: StreamDependency, frame_id: Id) -> None:
    context.registry.camera_frames.remove_frame(stream.id, frame_id)
