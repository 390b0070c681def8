"""Example responses for the OpenAPI page."""

from typing import Any

_LABEL = {"id": 1, "tag": "007", "name": "Daisy"}
ANIMAL = {
    **_LABEL,
    "eid": "982000190869343",
    "national_id": None,
    "group": "Pen 1",
    "notes": None,
    "birth_date": "2021-03-14",
    "sex": "female",
    "left_on": None,
    "photo_count": 5,
    "newest_photo": 31,
    "left": False,
}
ENROLLED = {**ANIMAL, "new_animal": False, "added": 2, "decision": 17}
IDENTIFICATION = {
    "width": 1280,
    "height": 720,
    "detections": [
        {
            "box": [212.4, 96.0, 871.9, 640.2],
            "score": 0.99,
            "animal": _LABEL,
            "similarity": 0.41,
            "reason": None,
            "candidates": [
                {**_LABEL, "similarity": 0.41, "photo_id": 31, "probability": 0.99},
                {
                    "id": 4,
                    "tag": "112",
                    "name": None,
                    "similarity": 0.07,
                    "photo_id": 17,
                    "probability": 0,
                },
            ],
        }
    ],
}
STREAM = {
    "id": 1,
    "name": "Feed fence",
    "url": "rtsp://camera.example:554/stream1",
    "username": "admin",
    "fps": 5,
    "enabled": True,
    "detector": None,
    "detector_size": None,
    "rotation": 0,
    "certificate": None,
    "new_certificate": None,
    "state": "running",
    "frame_rate": 2.9,
    "frame_age": 0.4,
    "frames_received": 1500,
    "frames_analysed": 174,
    "drops": 1325,
    "reconnects": 0,
    "last_error": None,
    "still": False,
}
SIGHTING = {
    "id": 12,
    "animal": _LABEL,
    "stream": {"id": 1, "name": "Feed fence"},
    "start": "2026-05-04T06:12:03Z",
    "end": "2026-05-04T06:19:41Z",
    "ongoing": False,
    "reviewed": False,
    "likely": None,
    "identity_source": "appearance",
    "probability": 0.99,
    "external_id": None,
    "label": None,
    "updated_at": "2026-05-04T06:19:46.120533Z",
    "deleted": False,
    "similarity": 0.41,
}


def build_response_example(
    example: object, *other_types: str, status: int = 200
) -> dict[int | str, dict[str, Any]]:
    others = {media_type: {} for media_type in other_types}  # type: ignore[var-annotated]
    return {status: {"content": {"application/json": {"example": example}, **others}}}


def build_page_example(example: object, *other_types: str) -> dict[int | str, dict[str, Any]]:
    return build_response_example({"items": [example], "next": None}, *other_types)
