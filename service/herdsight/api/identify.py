"""`/identify`: who is in a photo."""

from typing import Annotated

from fastapi import APIRouter, File, Form, Query, Response, UploadFile
from pydantic import BaseModel

from herdsight.api import examples
from herdsight.api.parameters import (
    Boxes,
    ContextDependency,
    Cropped,
    parse_box_field,
    parse_uploads,
    read_upload,
)
from herdsight.photos.annotation import annotate_image, encode_data_url
from herdsight.photos.identification import Identified, IdentityResult, identify_photo
from herdsight.photos.uploads import clip_box, identify_by_vote
from herdsight_models.imaging.decoding import decode_photo, encode_jpeg

router = APIRouter(tags=["identify"])


class Identification(BaseModel):
    width: int
    height: int
    detections: list[Identified]
    picture: str | None = None


@router.post(
    "/identify",
    response_model=Identification,
    responses=examples.build_response_example(examples.IDENTIFICATION, "image/jpeg"),
)
def identify_image(
    context: ContextDependency,
    image: UploadFile,
    cropped: Cropped = False,
    box: Annotated[
        list[str] | None,
        Form(
            max_length=300, description="`[x1, y1, x2, y2]`, once for each animal: skip detection"
        ),
    ] = None,
    annotated: Annotated[bool, Query(description="Reply with the picture, boxes drawn")] = False,
    picture: Annotated[bool, Query(description="Add the upright picture, as a data URL")] = False,
) -> Identification | Response:
    """Every animal in the picture. `animal` is null unless the match is clear."""

    def run_identification() -> Identification | Response:
        photo = decode_photo(read_upload(image))
        boxes = [clip_box(photo, parse_box_field(text), "image") for text in box or [] if text]
        detections = identify_photo(context, photo, cropped, boxes)
        if annotated:
            return Response(
                encode_jpeg(annotate_image(photo, detections), 4000), media_type="image/jpeg"
            )
        return Identification(
            width=photo.width,
            height=photo.height,
            detections=detections,
            picture=encode_data_url(photo.image, 1280) if picture else None,
        )

    return context.scheduler.submit(run_identification)


@router.post("/identify/vote")
def identify_one_animal(
    context: ContextDependency,
    images: Annotated[list[UploadFile], File(max_length=50)],
    box: Boxes = None,
    cropped: Cropped = False,
) -> IdentityResult:
    """One answer from several photos of one animal, by the vote that names a camera's tracks."""
    return identify_by_vote(context, parse_uploads(images, box, cropped))
