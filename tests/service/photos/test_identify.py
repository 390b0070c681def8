import io
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from PIL import Image

from herdsight_models.detection.detector import compute_iou
from tests.support import formats
from tests.support.data import encode_side_by_side
from tests.support.service import KEY, get_tag
from tests.support.waiting import wait_until


def test_an_empty_gallery_gives_boxes_and_no_names(service, cow_images):
    (result,) = service.identify(encode_side_by_side(cow_images["first"][1]))
    assert (result["animal"], result["similarity"], result["candidates"]) == (None, None, [])


def test_a_single_animal_gallery_rejects_impostors(service, cow_images):
    service.enroll("first", encode_side_by_side(cow_images["first"][0]))
    assert get_tag(service.identify(encode_side_by_side(cow_images["first"][1]))[0]) == "first"
    for other in ("second", "stranger"):
        reply = service.identify(encode_side_by_side(cow_images[other][1]))[0]
        assert (get_tag(reply), reply["candidates"][0]["tag"]) == (None, "first")


def test_each_detection_in_an_image_gets_its_own_identity(enrolled_service, cow_images):
    result = enrolled_service.identify(
        encode_side_by_side(cow_images["second"][1], cow_images["first"][1])
    )
    assert [get_tag(item) for item in sorted(result, key=lambda item: item["box"])] == [
        "second",
        "first",
    ]
    for item in result:
        best, runner_up = item["candidates"]
        assert item["similarity"] == best["similarity"] > runner_up["similarity"]


def test_identities_are_unique_within_an_image(enrolled_service, cow_images):
    result = enrolled_service.identify(
        encode_side_by_side(cow_images["first"][1], cow_images["first"][1])
    )
    assert [item["candidates"][0]["tag"] for item in result] == ["first", "first"]
    assert [get_tag(item) for item in result].count("first") <= 1


def test_a_blank_image_is_not_identified(enrolled_service):
    blank = encode_side_by_side(np.full((300, 400, 3), 128, np.uint8))
    assert enrolled_service.identify(blank) == []
    assert enrolled_service.identify_tag(blank) is None


def test_the_annotated_image_contains_the_box(enrolled_service, cow_images):
    photo = encode_side_by_side(cow_images["first"][1])
    x1, y1, _, y2 = enrolled_service.identify(photo)[0]["box"]
    reply = enrolled_service.http.post("/identify?annotated=true", files={"image": photo})
    red, green, _ = Image.open(io.BytesIO(reply.content)).getpixel((x1 + 1, (y1 + y2) / 2))
    assert green > red + 40


def test_every_format_gives_the_answer_of_the_clean_photo(enrolled_service, cow_images):
    image = Image.fromarray(cow_images["second"][1][40:])
    (clean,) = enrolled_service.identify(formats.encode_image(image, "PNG"))
    assert get_tag(clean) == "second"
    for variant, save in formats.VARIANTS.items():
        reply = enrolled_service.try_identify(save(image)).json()
        (result,) = reply["detections"]
        box = np.multiply(result["box"], image.width / reply["width"])
        assert get_tag(result) == "second", variant
        assert compute_iou([box], [clean["box"]]) > 0.9, variant


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (lambda photo: b"", 422, "empty"),
        (lambda photo: photo[: len(photo) // 2], 422, "cut off"),
        (lambda photo: b"%PDF-1.7 a herd list", 422, "not an image"),
        (
            lambda photo: formats.encode_image(Image.new("1", (12000, 12000)), "PNG"),
            413,
            "megapixels",
        ),
    ],
)
def test_bad_files_are_refused_with_the_cause(service, cow_images, content, status, cause):
    bad = content(encode_side_by_side(cow_images["first"][0]))
    for reply in (service.try_identify(bad), service.try_enroll("cow", bad)):
        assert reply.status_code == status
        assert cause in reply.json()["detail"]


def begin_upload(service, length):
    connection = socket.create_connection(("127.0.0.1", service.port))
    connection.sendall(
        f"POST /identify HTTP/1.1\r\nHost: farm\r\nAuthorization: Bearer {KEY}\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\n"
        f"Content-Length: {length}\r\n\r\n".encode()
    )
    return connection


def test_an_oversized_upload_is_refused_before_it_is_sent(service):
    with begin_upload(service, 500 * 10**6) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_full_queue_refuses_uploads_while_health_answers(service):
    stalled = []

    def refusal():
        stalled.append(begin_upload(service, 1000))
        return service.try_identify(b"").headers.get("retry-after")

    wait_until(refusal)
    assert service.try_identify(b"").status_code == 503
    assert httpx.get(f"{service.url}/health", trust_env=False).status_code == 200
    for connection in stalled:
        connection.close()
    wait_until(lambda: service.try_identify(b"").status_code == 422)


def test_a_crowd_of_callers_gets_right_answers_or_503(enrolled_service, cow_images):
    tags = ["first", "second"] * 8
    with ThreadPoolExecutor(16) as pool:
        replies = list(
            pool.map(
                lambda tag: enrolled_service.try_identify(encode_side_by_side(cow_images[tag][1])),
                tags,
            )
        )
    assert {reply.status_code for reply in replies} == {200, 503}
    for tag, reply in zip(tags, replies, strict=True):
        assert reply.status_code == 503 or get_tag(reply.json()["detections"][0]) == tag
