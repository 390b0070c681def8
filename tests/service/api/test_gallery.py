import json

import numpy as np
import pytest

from herdsight_models.imaging.preprocessing import resize_image
from tests.support.data import encode_side_by_side
from tests.support.service import Service, get_tag


def test_a_cow_is_enrolled_renamed_and_deleted(service, cow_images):
    first, query, last = (encode_side_by_side(image) for image in cow_images["first"])
    cow = service.enroll("007", first, name="Daisy", eid="982 000190869343")
    expected = {"tag": "007", "name": "Daisy", "eid": "982000190869343", "photo_count": 1}
    assert expected.items() <= cow.items()
    repeated = service.enroll("007", first, last, last, name="Bella")
    changed = {part: repeated[part] for part in ("newest_photo", "decision")}
    assert cow["new_animal"]
    assert repeated == cow | changed | {"photo_count": 2, "new_animal": False}

    path = f"/gallery/{cow['id']}"
    service.http.patch(path, json={"tag": "NL 6802 5082 9", "name": None}).raise_for_status()
    label = {"id": cow["id"], "tag": "NL 6802 5082 9", "name": None}
    assert service.identify(query)[0]["animal"] == label

    photo = f"{path}/photos/{service.list_items(f'{path}/photos')[0]['id']}"
    assert service.http.get(photo).content == first
    assert service.http.get(f"{photo}/crop").headers["content-type"] == "image/jpeg"
    assert service.http.delete(photo).status_code == 204
    assert service.get(path)["photo_count"] == 1
    assert service.http.delete(path).status_code == 204
    assert service.http.get(path).status_code == 404
    assert service.identify(query)[0]["candidates"] == []


def test_two_comparable_cows_are_refused_with_boxes_that_then_work(service, cow_images):
    alike_in_size = np.pad(
        resize_image(cow_images["first"][0], 400, 400), ((50, 50), (0, 0), (0, 0)), "edge"
    )
    pair = encode_side_by_side(alike_in_size, cow_images["second"][0])
    error_response = service.try_enroll("second", pair)
    assert error_response.status_code == 422
    left, right = sorted(error_response.json()["boxes"][:2])  # the surest come first
    service.enroll("first", pair, box=json.dumps(left))
    service.enroll("second", pair, box=json.dumps(right))
    assert get_tag(service.identify(encode_side_by_side(cow_images["second"][1]))[0]) == "second"


def test_a_dominant_cow_is_enrolled_and_not_the_one_behind(service, cow_images):
    behind = np.pad(
        resize_image(cow_images["first"][0], 160, 160), ((170, 170), (0, 0), (0, 0)), "edge"
    )
    photo = encode_side_by_side(behind, cow_images["second"][0])
    assert len(service.identify(photo)) >= 2
    cow = service.enroll("second", photo)
    assert service.list_items(f"/gallery/{cow['id']}/photos")[0]["box"][0] > 160


def test_one_bad_photo_enrolls_nothing(service, cow_images):
    grass = encode_side_by_side(cow_images["second"][0][400:])
    error_response = service.try_enroll("cow", encode_side_by_side(cow_images["first"][0]), grass)
    assert (error_response.json()["image"], error_response.json()["boxes"]) == ("photo-1.jpg", [])
    assert service.list_items("/gallery") == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tag": "  "}, "empty"),
        ({"tag": "a\0b"}, "control character"),
        ({"eid": "9.82E+14"}, "rounded"),
        ({"box": "[1, 2, 3]"}, "four numbers"),
        ({"box": "[nan, 0, 9, 9]"}, "x1 < x2"),
        ({"box": "[900, 900, 1200, 1200]"}, "outside"),
        ({"taken_at": "last week"}, "taken_at"),
    ],
)
def test_bad_fields_are_refused_with_the_cause(service, cow_images, fields, cause):
    fields = {"tag": "cow", **fields}
    reply = service.try_enroll(
        fields.pop("tag"), encode_side_by_side(cow_images["first"][0]), **fields
    )
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_odd_tags_stay_text_and_pages_list_each_once(service, cow_images):
    tags = ["../../x", "'; DROP TABLE animals;--", "<b>牛</b>", "7", "007"]
    for offset, tag in enumerate(tags):
        service.enroll(tag, encode_side_by_side(cow_images["first"][0][offset:]), cropped=True)
    listed, cursor = [], 0
    while cursor is not None:
        page = service.get("/gallery", limit=2, cursor=cursor)
        listed, cursor = listed + page["items"], page["next"]
    assert [animal["tag"] for animal in listed] == tags
    assert service.http.patch(f"/gallery/{listed[0]['id']}", json={"tag": "7"}).status_code == 409


def test_an_enrolment_survives_a_kill_and_a_change_of_model(cow_images, tmp_path):
    with Service(tmp_path / "data", detector_size=256, tune=False) as service:
        service.enroll("first", encode_side_by_side(cow_images["first"][0]))
        service.kill()
    with Service(tmp_path / "data", detector_size=256, model="resnet50", tune=False) as service:
        (result,) = service.identify(encode_side_by_side(cow_images["first"][0]))
        assert get_tag(result) == "first"
        assert result["similarity"] == pytest.approx(1, abs=1e-3)
