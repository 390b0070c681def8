import re
from contextlib import closing
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.registry import Registry
from tests.support.browser import (
    SIZES,
    answer_cow_question,
    assert_no_overflow,
    choose_file,
    click_control,
    discard_errors,
    drag_pointer,
    open_browser,
    open_section,
    press_key,
)
from tests.support.cameras import transcode_video, write_pattern_video
from tests.support.data import encode_side_by_side, get_clip_path
from tests.support.scripted import render_cow
from tests.support.service import KEY, Service
from tests.support.sightings import save_sighting
from tests.support.waiting import wait_until

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("size", SIZES)
def test_the_main_flow_from_sign_in_to_identification_and_report(
    data_directory, rtsp, size, tmp_path
):
    video = transcode_video(
        get_clip_path(1), tmp_path / "cow.mp4", filters="fps=10,trim=0:1.5,loop=8:15"
    )
    with (
        Service(tmp_path / "data", detector_size=256) as service,
        rtsp.publish_video(video, f"private-{size}"),
        open_browser(service.url, size) as page,
    ):
        page.goto(f"{service.url}/#key={KEY}")
        expect(page.locator("#next-step")).to_contain_text("add a camera")
        assert KEY not in page.url
        empties = {"Identify": "photo", "Herd": "No cows", "Review": "Nothing", "Today": "No cows"}
        for section, text in (empties | {"Model": "first cows", "Live": "No camera"}).items():
            open_section(page, section, text)
            assert_no_overflow(page, f"empty-{section}")

        click_control(page, "Add a camera")
        page.get_by_label("Name", exact=True).fill(HOSTILE)
        page.get_by_label("Address").fill(rtsp.get_url(f"private-{size}"))
        click_control(page, "Test connection")
        expect(page.locator("main")).to_contain_text("check username and password")
        assert_no_overflow(page, "camera-refused")
        page.get_by_label("Username").fill(rtsp.username)
        page.get_by_label("Password").fill(rtsp.password)
        click_control(page, "Test connection")
        expect(page.locator("main")).to_contain_text("It works: 715 × 500")
        click_control(page, "Save")

        click_control(page, "Set up")
        image = page.locator(".drawing:has(img)")
        shown = image.bounding_box()
        for x, y in ((0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)):
            image.click(position={"x": x * shown["width"], "y": y * shown["height"]})
        page.get_by_label("Name of the area").fill("Feed fence")
        click_control(page, "Add area")
        expect(page.locator("main")).to_contain_text("Time is counted")
        assert_no_overflow(page, "camera")

        expect(page.locator("#next-step")).to_contain_text("name your cows")
        click_control(page, "Open Review")
        expect(page.locator("main")).to_contain_text("Who is she?")
        assert_no_overflow(page, "review")
        press_key(page, "d")
        expect(page.locator("main")).to_contain_text("Last answer: dismissed")
        press_key(page, "u")
        expect(page.locator("#toast")).to_contain_text("Undone")
        expect(page.locator("main")).not_to_contain_text("Last answer: dismissed")
        expect(page.locator("main [inert]")).to_have_count(0)
        page.get_by_label("Cow", exact=True).fill(HOSTILE)
        click_control(page, "Name her")
        answer_cow_question(page, "Add a new cow")
        expect(page.locator("main")).to_contain_text(f"{HOSTILE} (a new cow)")

        open_section(page, "Live", "frames a second")
        expect(page.locator(".box.named")).to_have_text(HOSTILE)
        assert_no_overflow(page, "live")
        open_section(page, "Today", "of 1 cow seen")
        assert_no_overflow(page, "today")
        click_control(page, "Her days")
        expect(page.locator("dialog .plot")).to_be_visible()
        click_control(page, "Close")
        with page.expect_download() as download:
            click_control(page, "CSV")
        assert f'"{HOSTILE}","Feed fence"' in download.value.path().read_text()


@pytest.mark.parametrize("size", SIZES)
def test_enrolling_identifying_merging_and_importing(enrolled_service, cow_images, size):
    with open_browser(enrolled_service.url, size) as page:
        page.goto(f"{enrolled_service.url}/#key={KEY}")
        open_section(page, "Herd", "second")
        click_control(page, "Enroll photos")
        page.get_by_label("Cow", exact=True).fill("third")
        choose_file(
            page, "two.jpg", encode_side_by_side(cow_images["first"][1], cow_images["stranger"][0])
        )
        expect(page.locator("main")).to_contain_text("Several cows")
        assert_no_overflow(page, "enroll")
        max(page.locator(".box").all(), key=lambda box: box.bounding_box()["x"]).click()
        click_control(page, "Enroll")
        answer_cow_question(page, "Add a new cow")
        expect(page.locator("main")).to_contain_text("9 more photos")

        enrolled_service.wait_until_indexed()
        open_section(page, "Identify", "photo")
        choose_file(page, "one.jpg", encode_side_by_side(cow_images["stranger"][1]))
        expect(page.locator("h2.good")).to_have_text("third")
        assert_no_overflow(page, "identify")
        click_control(page, "Yes, this is third")
        page.locator("main").get_by_role("button", name="Undo").click()
        click_control(page, "Yes, this is third")
        click_control(page, re.compile("^third$"))
        expect(page.locator("main")).to_contain_text("8 more photos")
        assert_no_overflow(page, "cow")
        click_control(page, "Merge")
        page.get_by_label("the same cow as").fill("second")
        assert_no_overflow(page, "merge")
        click_control(page, "Merge")
        answer_cow_question(page, "second")
        expect(page.locator("main h1")).to_have_text("second")
        click_control(page, "Undo")
        expect(page.locator("#toast")).to_contain_text("Undone")
        click_control(page, "Mark as left")
        click_control(page, "Mark as left")
        expect(page.locator("main")).to_contain_text("She is back")

        open_section(page, "Herd", "third")
        click_control(page, "Import a list")
        expect(page.locator("main h1")).to_contain_text("Import")
        choose_file(page, "herd.csv", b"Tag;Name;EID\nfirst;Daisy;\n12;;9,82E+14\n")
        expect(page.locator("main")).to_contain_text("rounded the eid")
        assert_no_overflow(page, "import")
        choose_file(page, "herd.csv", f"Tag;Name\nfirst;{HOSTILE}\n12;\n".encode())
        click_control(page, "Import 2 rows")
        expect(page.locator("a.tile")).to_have_count(3)
        assert_no_overflow(page, "herd")
        page.get_by_label("Search").fill("onerror")
        expect(page.locator("a.tile")).to_have_text([f"first {HOSTILE}2 photos"])


def test_tag_reads_are_sent_and_their_cows_added_on_a_phone(service):
    stream = service.post("/streams", name=HOSTILE, enabled=False)["id"]
    visit_at = {"stream": stream, "start": "2025-03-14T06:30:00Z", "end": "2025-03-14T06:30:05Z"}
    service.http.post(
        "/sightings", data=visit_at, files={"images": encode_side_by_side(render_cow("first"))}
    )
    service.enroll("12", encode_side_by_side(render_cow("second")), cropped=True)
    with open_browser(service.url, "phone") as page:
        page.goto(f"{service.url}/#key={KEY}")
        click_control(page, "Recordings and tag reads")
        table = {"name": "a.csv", "mimeType": "text/csv"}
        table["buffer"] = b"EID;Time\n982 000190869343;14.03.2025 07:30:02\n"
        page.locator("section", has_text="Tag reads").locator("[type=file]").set_input_files(table)
        click_control(page, "Import 1 read")
        expect(page.locator("#toast")).to_contain_text("1 new read")
        assert_no_overflow(page, "sources")
        page.locator("header").get_by_role("link", name="Review").click()
        expect(page.get_by_role("button", name="Name her")).to_be_in_viewport(ratio=1)
        assert_no_overflow(page, "question")
        click_control(page, "Enlarge")
        expect(page.locator("dialog figure").first).to_be_in_viewport()
        click_control(page, "Close")
        click_control(page, "Add her")
        expect(page.locator("#toast")).to_contain_text("Added 1 cow")
    assert [animal["eid"] for animal in service.list_items("/gallery")] == [None, "982000190869343"]
    service.http.delete(f"/streams/{stream}/reads")


@pytest.mark.parametrize("size", SIZES)
def test_a_double_tap_acts_once_and_a_wrong_tap_is_undone(service, size):
    for group in service.list_items("/review/groups"):
        service.post(
            "/review/dismiss", sightings=[sighting["id"] for sighting in group["sightings"]]
        )
    clover = service.enroll(
        "603", encode_side_by_side(render_cow("first")), name="Clover", cropped=True
    )
    other = service.enroll("12", encode_side_by_side(render_cow("second")), cropped=True)
    stream = service.post("/streams", name="lane", url="rtsp://127.0.0.1:554/x", enabled=False)
    zones = f"/streams/{stream['id']}/zones"
    for name in ("Feed", "Water"):
        service.post(zones, name=name, points=[[0, 0], [1, 0], [1, 1]])
    with closing((registry := Registry(service.data)).database):
        for image in (
            encode_side_by_side(render_cow("stranger")),
            encode_side_by_side(render_cow("stranger")[4:]),
        ):
            start, snapshots = get_utc_now(), [Snapshot(image, b"", "another model")]
            save_sighting(
                registry, stream["id"], start, start + timedelta(minutes=1), None, snapshots
            )

    def photo_counts():
        return [animal["photo_count"] for animal in service.list_items("/gallery")]

    with open_browser(service.url, size) as page:
        page.goto(f"{service.url}/#key={KEY}")
        open_section(page, "Review", "Who is she?")
        page.get_by_role("button", name="Dismiss").dblclick(delay=100)
        expect(page.locator("main")).to_contain_text("Last answer: dismissed")
        press_key(page, "t")
        assert len(service.list_items("/review/groups")) == 1
        page.keyboard.type("clover")
        expect(page.locator(".choices")).to_contain_text("603 Clover")
        assert_no_overflow(page, "picker")
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_contain_text("Which cow do you mean?")
        assert_no_overflow(page, "which-cow")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(re.compile("Last answer: named .* 603 Clover"))
        press_key(page, "u")
        expect(page.locator("#toast")).to_contain_text("Undone: named")
        assert_no_overflow(page, "decisions")

        page.goto(f"{service.url}/#/cow/{clover['id']}")
        click_control(page, re.compile(r"^Photo \d"))
        expect(page.get_by_role("button", name="Close")).to_be_focused()
        assert_no_overflow(page, "photo")
        click_control(page, "Remove")
        expect(page.locator("main")).to_contain_text("None yet")
        click_control(page, "Undo")
        click_control(page, re.compile(r"^Photo \d"))
        click_control(page, "another cow")
        page.get_by_label("Cow", exact=True).fill(other["tag"])
        page.locator(".choices button").click()
        click_control(page, "Move the photo")
        expect(page.locator("#toast")).to_contain_text("Moved a photo from 603 Clover to 12")
        assert photo_counts() == [0, 2]
        click_control(page, "Undo")
        expect(page.locator("#toast")).to_contain_text("Undone")
        assert photo_counts() == [1, 1]

        page.goto(f"{service.url}/#/camera/{stream['id']}")
        page.locator(".row", has_text="Feed").first.get_by_role("button", name="Remove").dblclick(
            delay=100
        )
        expect(page.locator("#toast")).to_contain_text("Removed Feed")
        assert [zone["name"] for zone in service.list_items(zones)] == ["Water"]
        page.locator("#toast").get_by_role("button", name="Undo").click()
        expect(page.locator("#toast")).to_contain_text("Undone")
        assert len(service.list_items(zones)) == 2


def test_keys_failures_and_signing_out(enrolled_service):
    with open_browser(enrolled_service.url) as page:
        page.goto(enrolled_service.url)
        page.get_by_label("API key").fill("guess")
        click_control(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("not right")
        assert_no_overflow(page, "sign-in")
        page.get_by_label("API key").fill(KEY)
        click_control(page, "Sign in")
        open_section(page, "Model", "first")
        click_control(page, "Adapt to the herd")
        expect(page.locator("main")).to_contain_text("needs photos of 8 cows")
        assert_no_overflow(page, "model")
        page.goto(f"{enrolled_service.url}/#/cow/999999")
        expect(page.locator("main")).to_contain_text("There is no animal 999999")
        assert_no_overflow(page, "problem")
        assert [re.search(r"status of (\d+)", error)[1] for error in page.errors] == [
            "401",
            "404",
        ]
        page.errors.clear()

        open_section(page, "Settings", "Time zone")
        click_control(page, "New key")
        page.get_by_label("Who or what").fill(HOSTILE)
        page.get_by_label("It may only read").check()
        click_control(page, "Make key")
        key = page.get_by_label("The new key").input_value()
        assert (
            page.get_by_label("Sign-in link").input_value() == f"{enrolled_service.url}/#key={key}"
        )
        click_control(page, "Close")
        assert_no_overflow(page, "settings")
        click_control(page, "Sign out")
        page.get_by_label("API key").fill(key)
        click_control(page, "Sign in")
        open_section(page, "Herd", "first")
        expect(page.get_by_text("Enroll photos")).to_be_hidden()
        expect(page.locator("header").get_by_text("Read-only")).to_be_visible()


def test_the_page_shows_alerts_and_imports_a_herd_list(service):
    stream = service.post("/streams", name="gate")["id"]
    service.post(f"/streams/{stream}/zones", name="Feed", points=[[0, 0], [1, 0], [1, 1]])
    with open_browser(service.url, "phone") as page:
        page.goto(f"{service.url}/#key={KEY}")
        click_control(page, "Hide the set-up steps")
        open_section(page, "Herd", "No cows")
        expect(page.locator("#next-step")).to_be_hidden()
        click_control(page, "Import a list")
        expect(page.locator("main h1")).to_contain_text("Import")
        choose_file(page, "a.csv", "Boucle;Nom\n70;Ålborg\n9;Zoë\nAVG;\n".encode("cp1252"))
        page.locator("select[name=tag]").select_option("Boucle")
        expect(page.locator("main")).to_contain_text("1 line skipped")
        discard_errors(page, "422")
        click_control(page, "Import 2 rows")
        expect(page.locator("a.tile b")).to_have_text(["9", "70"])
        page.get_by_label("Search").fill("ålborg")
        expect(page.locator("main")).to_contain_text("1 cow found")
        page.locator("a.tile").click()
        expect(page.locator("main h1")).to_have_text("70 Ålborg")
        page.go_back()
        expect(page.locator("main")).to_contain_text("1 cow found")

        with closing((registry := Registry(service.data)).database):
            first, hour = get_utc_now() - timedelta(hours=30), timedelta(hours=1)
            registry.uptime.save_span(None, stream, (first, get_utc_now() - hour))
            for animal, time in (
                (service.list_items("/gallery")[0]["id"], first),
                (None, first + hour),
            ):
                save_sighting(registry, stream, time, animal_id=animal)
        open_section(page, "Today", "Camera gate: Down since")
        expect(page.locator(".notice", has_text="is missing")).to_contain_text(
            "only be unrecognised"
        )
        assert_no_overflow(page, "attention")

        page.goto(f"{service.url}/#/camera/{stream}")
        click_control(page, "Edit")
        page.get_by_label("Name of the area").fill("Trough")
        click_control(page, "Save area")
        expect(page.locator("main")).to_contain_text("TroughTime is counted")


def test_the_api_page_works_offline_with_examples(service):
    with open_browser(service.url) as page:
        page.goto(f"{service.url}/docs")
        page.locator(".opblock-summary", has_text="Identify Image").click()
        expect(page.locator(".opblock-body")).to_contain_text("Daisy")


def test_editing_a_camera_preserves_its_secret_and_settings_show_snapshot_retention(service):
    url = "rtsp://127.0.0.1:554/live?token=hush"
    login = {"username": "me", "password": "s3cret"}
    stream = service.post("/streams", name="lane", url=url, enabled=False, **login)
    with open_browser(service.url, "phone") as page:
        page.goto(f"{service.url}/#key={KEY}")
        open_section(page, "Settings", "of 2000 MB")
        assert_no_overflow(page, "settings")
        page.goto(f"{service.url}/#/camera/{stream['id']}")
        address, password = page.get_by_label("Address"), page.get_by_label("Password")
        address.fill("rtsp://127.0.0.2:554/live")
        expect(password).to_have_attribute("placeholder", "type it again for this host")
        click_control(page, "Save")
        expect(page.locator("main")).to_contain_text("type the password again")
        assert_no_overflow(page, "another-host")
        discard_errors(page, "422")
        address.fill("rtsp://127.0.0.1:554/sub?token=***")
        expect(password).to_have_attribute("placeholder", "unchanged")
        click_control(page, "Save")
        expect(page.locator("main h1")).to_have_text("Live")
    with closing((registry := Registry(service.data)).database):
        camera = registry.streams.list_cameras()[stream["id"]]
    assert (camera.url, camera.password) == (url.replace("live", "sub"), "s3cret")


def test_a_cow_is_boxed_by_hand_to_identify_and_to_enroll(enrolled_service, cow_images):
    pair = encode_side_by_side(cow_images["first"][1], cow_images["stranger"][1])
    with open_browser(enrolled_service.url) as page:
        page.goto(f"{enrolled_service.url}/#key={KEY}")
        open_section(page, "Identify", "photo")
        choose_file(page, "pair.jpg", pair)
        click_control(page, "Change the boxes")
        editor = page.locator(".box-editor")
        expect(editor.locator("path")).to_have_count(2)
        drag_pointer(page, editor.locator("img"), (0.75, 0.5), (0.75, 0.5))
        page.keyboard.press("Delete")
        page.locator("dialog").get_by_role("button", name="Identify").click()
        expect(page.locator("main .box")).to_have_text(["first"])

        page.goto(f"{enrolled_service.url}/#/enroll")
        expect(page.locator("main h1")).to_have_text("Enroll photos")
        choose_file(page, "pair.jpg", pair)
        click_control(page, "Draw a box")
        click_control(page, "Use this box")
        expect(page.locator("dialog")).to_contain_text("Drag a box")
        for corner in ((0.1, 0.1), (0.55, 0.2)):  # the second box replaces the first
            drag_pointer(page, editor.locator("img"), corner, (corner[0] + 0.35, 0.9))
        click_control(page, "Use this box")
        expect(page.locator("main .box.named")).to_have_attribute(
            "style", re.compile("left: 5[45]")
        )


def test_a_host_alone_leads_to_its_streams(service, rtsp, tmp_path):
    with (
        rtsp.publish_video(write_pattern_video(tmp_path / "a.mp4"), "stream1"),
        open_browser(service.url) as page,
    ):
        page.goto(f"{service.url}/#key={KEY}")
        click_control(page, "Add a camera")
        page.get_by_label("Name", exact=True).fill("lane")
        page.get_by_label("Address").fill(f"127.0.0.1:{rtsp.port}")
        page.get_by_label("Username").fill(rtsp.username)
        page.get_by_label("Password").fill(rtsp.password)
        click_control(page, "Save")
        expect(page.get_by_label("Address")).to_have_value(rtsp.get_url("stream1"))
        assert_no_overflow(page, "streams-found")
        page.get_by_text("More").click()
        page.get_by_label("Turn the picture").select_option("90")
        click_control(page, "Save")
        expect(page.locator("main h1")).to_have_text("Live")
        (stream,) = service.list_items("/streams")
        assert wait_until(lambda: service.get(f"/streams/{stream['id']}/view"))["width"] == 96
