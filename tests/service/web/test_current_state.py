"""The page shows the service's current state, with a link to the next action."""

from playwright.sync_api import expect

from tests.support.browser import (
    assert_no_overflow,
    click_control,
    discard_errors,
    open_browser,
    open_section,
    sign_in,
)
from tests.support.cameras import MjpegCamera, transcode_video, write_pattern_video
from tests.support.data import encode_side_by_side, get_clip_path
from tests.support.scripted import render_cow


def post_sighting(service, stream_id, coat):
    start = "2025-03-14T06:00"
    fields = {"stream": stream_id, "start": f"{start}:00Z", "end": f"{start}:05Z"}
    files = {"images": encode_side_by_side(render_cow(coat))}
    service.http.post("/sightings", data=fields, files=files).raise_for_status()


def test_pairing_progress_ends_with_the_count_of_the_file(service):
    stream_id = service.post("/streams", name="race", enabled=False)["id"]
    table = b"EID;Time\n982000190869343;14.03.2025 07:30:02\n982000190869344;14.03.2025 07:31:02\n"
    with open_browser(service.url) as page:
        pending = {"pending": 2, "paired": 0, "unpaired": 0, "repeated": 0}
        page.route("**/pairing", lambda route: route.fulfill(json=pending))
        sign_in(page, service, f"sources/{stream_id}")
        card = page.locator("section", has=page.get_by_role("heading", name="Tag reads"))
        card.locator("[type=file]").set_input_files(
            {"name": "a.csv", "mimeType": "text/csv", "buffer": table}
        )
        click_control(page, "Import 2 reads")
        expect(card).to_contain_text("Pairing…")
        expect(card).not_to_contain_text("time zone")
        page.unroute("**/pairing")
        expect(card).to_contain_text("0 of the 2 new reads in a.csv")
    service.http.delete(f"/streams/{stream_id}/reads")


def test_the_model_page_scales_its_estimate_by_the_known_cows(enrolled_service):
    known_count = len(enrolled_service.list_items("/gallery"))
    table = "tag\n" + "".join(f"{number}\n" for number in range(2 * known_count))
    enrolled_service.http.post(
        "/gallery/import", data={"apply": True}, files={"file": table.encode()}
    )
    health = enrolled_service.get("/gallery/health")
    health["expected"]["questions"], health["expected"]["vote"]["named_right"] = 100, 0.9
    with open_browser(enrolled_service.url, "phone") as page:
        page.route("**/gallery/health*", lambda route: route.fulfill(json=health))
        sign_in(page, enrolled_service, "model")
        expect(page.locator("main")).to_contain_text("about 3 in 10 of your cows' visits")
        expect(page.locator("main")).to_contain_text(f"{known_count} of {3 * known_count}")
        assert_no_overflow(page, "model-estimate")
        page.locator("section", has_text="What would help most").locator("a").first.click()
        expect(page.locator("main h1")).to_have_text("Enroll photos")


def test_live_marks_a_stale_frame_and_drops_a_removed_camera(service):
    with (
        MjpegCamera(encode_side_by_side(render_cow("first"))) as camera,
        open_browser(service.url, "phone") as page,
    ):
        stream_ids = [
            service.post("/streams", name="pen", url=camera.url, fps=0.2)["id"],
            service.post("/streams", name="gate")["id"],
        ]
        sign_in(page, service)
        expect(page.locator(".live img")).to_be_visible()
        page.mouse.wheel(0, 300)
        page.context.set_offline(True)
        page.route("**/*", lambda route: route.abort())
        expect(page.locator("#offline")).to_be_in_viewport()
        expect(page.locator(".live img")).to_have_css("filter", "grayscale(1)")
        assert_no_overflow(page, "offline")
        page.unroute("**/*")
        page.context.set_offline(False)
        expect(page.locator("#offline")).to_be_hidden()
        service.http.delete(f"/streams/{stream_ids[0]}")
        expect(page.locator(".cameras h2")).to_have_text(["gate"])
        open_section(page, "Today", "Nothing needs attention")  # "gate" never sent a frame
        discard_errors(page, "Failed to load resource")


def test_a_saved_camera_is_searched_with_its_stored_password(service, rtsp, tmp_path):
    login = {"username": rtsp.username, "password": rtsp.password}
    with (
        rtsp.publish_video(write_pattern_video(tmp_path / "a.mp4"), "stream1"),
        open_browser(service.url) as page,
    ):
        stream = service.post(
            "/streams", name="lane", url=rtsp.get_url("private-old"), enabled=False, **login
        )
        sign_in(page, service, f"camera/{stream['id']}")
        click_control(page, "Find streams")
        expect(page.get_by_label("Address")).to_have_value(rtsp.get_url("stream1"))


def test_saving_an_unchanged_camera_retries_a_refused_login(service):
    with (
        MjpegCamera(encode_side_by_side(render_cow("first"))) as camera,
        open_browser(service.url) as page,
    ):
        camera.error_status = 401
        stream = service.post("/streams", name="lane", url=camera.url, fps=0.2)
        sign_in(page, service)
        expect(page.locator(".cameras")).to_contain_text("refused the login")
        camera.error_status = None
        click_control(page, "Set up")
        click_control(page, "Save")
        service.wait_for_stream(stream, lambda status: status["state"] == "running")


def test_a_home_page_address_is_searched_unless_it_streams(service):
    with (
        MjpegCamera(encode_side_by_side(render_cow("first"))) as camera,
        open_browser(service.url) as page,
    ):
        camera.error_status = 404
        sign_in(page, service, "camera")
        page.get_by_label("Name", exact=True).fill("lane")
        page.get_by_label("Address").fill(camera.url.removesuffix("video"))
        click_control(page, "Save")
        expect(page.locator("main")).to_contain_text("None found")
        assert service.list_items("/streams") == []
        camera.error_status = None
        click_control(page, "Save")
        expect(page.locator("main h1")).to_have_text("Live")


def test_a_question_answered_elsewhere_is_replaced(service):
    post_sighting(service, service.post("/streams", name="lane to the parlour")["id"], "first")
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, "review")
        caption = page.locator(".question .crops small")
        expect(caption).to_contain_text("lane to the parlour")
        assert caption.evaluate("element => element.scrollWidth <= element.clientWidth")
        assert_no_overflow(page, "caption")
        (group,) = service.list_items("/review/groups")
        service.post("/review/name", sightings=[group["sightings"][0]["id"]], tag="7")
        click_control(page, "Dismiss")
        expect(page.locator("#toast")).to_contain_text("answered elsewhere")
        expect(page.locator("main")).to_contain_text("Nothing to review")
    assert service.list_items("/sightings", tag="7")


def test_a_large_recording_is_uploaded_and_links_to_its_sightings(
    data_directory, service, tmp_path
):
    video = transcode_video(
        get_clip_path(1), tmp_path / "2024-05-06_07-08-09.mp4", filters="fps=5,trim=0:1.6"
    )
    padding_bytes = 300 * 10**6
    with video.open("ab") as file:  # an MP4 `free` box, which decoders skip
        file.write(padding_bytes.to_bytes(4) + b"free")
        file.truncate(file.tell() + padding_bytes - 8)
    stream_id = service.post("/streams", name="pen", enabled=False)["id"]
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, f"sources/{stream_id}")
        card = page.locator("section", has=page.get_by_role("heading", name="Recordings"))
        card.locator("[type=file]").set_input_files(video)
        expect(card).to_contain_text("May 6, 2024")
        assert_no_overflow(page, "upload")
        click_control(page, "See its visits")
        expect(page.locator("dialog a.tile").first).to_contain_text("pen")
