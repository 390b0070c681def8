from tests.support.cameras import transcode_video
from tests.support.data import encode_side_by_side, get_clip_path
from tests.support.service import get_tag
from tests.support.waiting import wait_until


def test_a_farm_starts_with_no_photos_and_ends_with_named_cows(service, rtsp, cow_images, tmp_path):
    filters = "trim=0:0.5,setpts=8*PTS,fps=10"
    clips = {"first": 1, "second": 8}
    videos = {
        tag: transcode_video(get_clip_path(n), tmp_path / f"{tag}.mp4", filters=filters)
        for tag, n in clips.items()
    }
    for left_over in service.list_items("/review/groups"):
        service.post(
            "/review/dismiss", sightings=[sighting["id"] for sighting in left_over["sightings"]]
        )
    stream = service.post("/streams", name="lane", url=rtsp.get_url("open-review"))

    def sightings():
        return service.list_items("/sightings", stream=stream["id"])

    def visit(tag):
        """Plays her until the camera has had a good look, and gives her sighting."""
        known = len(sightings())
        with rtsp.publish_video(videos[tag], "open-review"):
            wait_until(lambda: len(sightings()) > known)
            sighting = service.get(f"/streams/{stream['id']}")["frames_analysed"]
            service.wait_for_stream(stream, lambda status: status["frames_analysed"] > sighting + 4)
        wait_until(lambda: not any(sighting["ongoing"] for sighting in sightings()))
        return sightings()[0]

    def groups():
        listed = [group["sightings"] for group in service.list_items("/review/groups")]
        return [sorted(sighting["id"] for sighting in group) for group in listed]

    early, other, late = (visit(tag)["id"] for tag in ("second", "first", "second"))
    assert groups() == [[early, late], [other]]
    assert service.list_items("/gallery") == []

    service.post("/review/name", sightings=[early, late], tag="second")
    wrong_decision = service.post("/review/name", sightings=[other], tag="frist")
    service.post(f"/review/decisions/{wrong_decision['id']}/undo")
    assert groups() == [[other]]
    service.post("/review/name", sightings=[other], tag="first")
    assert groups() == []
    assert [get_tag(sighting) for sighting in sightings()] == ["second", "first", "second"]
    assert all(1 <= cow["photo_count"] <= 8 for cow in service.list_items("/gallery"))

    photos = [cow["photo_count"] for cow in service.list_items("/gallery")]
    assert [get_tag(visit(tag)) for tag in ("first", "second")] == ["first", "second"]
    assert [cow["photo_count"] for cow in service.list_items("/gallery")] == photos
    assert get_tag(service.identify(encode_side_by_side(cow_images["second"][1]))[0]) == "second"


def test_one_cow_under_two_tags_shows_in_health_and_is_merged(enrolled_service, cow_images):
    look_alike = enrolled_service.enroll("double", encode_side_by_side(cow_images["first"][1]))
    health = enrolled_service.get("/gallery/health")
    assert [[cow["tag"] for cow in pair["animals"]] for pair in health["look_alikes"]] == [
        ["first", "double"]
    ]
    assert health["need_photos"][0] == {
        "animal": {"id": look_alike["id"], "tag": "double", "name": None},
        "photos": 1,
        "days": 0,
    }
    first = enrolled_service.list_items("/gallery", tag="first")[0]
    enrolled_service.post("/review/merge", animal=look_alike["id"], into=first["id"])
    assert (
        get_tag(enrolled_service.identify(encode_side_by_side(cow_images["first"][1]))[0])
        == "first"
    )
    assert (
        enrolled_service.list_items("/review/decisions")[0]["summary"] == "merged double into first"
    )


def test_health_points_to_a_photo_filed_under_the_wrong_cow(enrolled_service, cow_images):
    second = enrolled_service.enroll("second", encode_side_by_side(cow_images["first"][1]))
    (suspect,) = enrolled_service.get("/gallery/health")["misfiled"]
    assert (
        suspect["photo_id"]
        == enrolled_service.list_items(f"/gallery/{second['id']}/photos")[-1]["id"]
    )
    assert (get_tag(suspect), suspect["looks_like"]["tag"]) == ("second", "first")


def test_several_photos_of_one_cow_give_one_answer(enrolled_service, cow_images):
    assert (
        get_tag(enrolled_service.vote(*map(encode_side_by_side, cow_images["second"]))) == "second"
    )
    assert (
        get_tag(
            enrolled_service.vote(
                encode_side_by_side(cow_images["first"][1]),
                encode_side_by_side(cow_images["second"][1]),
            )
        )
        is None
    )
