"""The page neither loses nor overwrites what a user entered."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.registry import Registry
from tests.support.browser import (
    assert_no_overflow,
    choose_file,
    click_control,
    discard_errors,
    drag_pointer,
    open_browser,
    open_section,
    sign_in,
)
from tests.support.data import encode_side_by_side
from tests.support.scripted import render_cow
from tests.support.service import KEY


def import_herd(service, text):
    reply = service.http.post(
        "/gallery/import", data={"apply": True}, files={"file": text.encode()}
    )
    assert reply.json()["applied"], reply.text
    return [animal["id"] for animal in service.list_items("/gallery")]


def test_a_column_choice_survives_choosing_the_file_again(service):
    table = "Collar no,EID,Born\n7,982000190869343,{}\n"
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, "import")
        expect(page.locator("main h1")).to_contain_text("Import")
        choose_file(page, "herd.csv", table.format("2999-01-01").encode())
        page.locator("select[name=tag]").select_option("Collar no")
        expect(page.locator("tbody td").nth(1)).to_have_text(re.compile("^7"))
        choose_file(page, "herd.csv", table.format("2021-01-01").encode())
        expect(page.locator("main .row").last).to_have_text("Adds 1 cow and changes 0.Import 1 row")
        assert_no_overflow(page, "import")
        choose_file(page, "other.csv", b"Tag\n8\n9\n")
        click_control(page, "Import 2 rows")
        expect(page.locator("a.tile b")).to_have_text(["8", "9"])
        discard_errors(page, "422")


def test_a_chosen_tag_column_is_imported_after_the_file_is_corrected(service):
    with open_browser(service.url) as page:
        sign_in(page, service, "import")
        expect(page.locator("main h1")).to_contain_text("Import")
        choose_file(page, "herd.csv", b"Collar nr,EID\n7,982000190869343\n")
        page.locator("select[name=tag]").select_option("Collar nr")
        expect(page.locator("tbody td").nth(1)).to_have_text(re.compile("^7"))
        choose_file(page, "herd.csv", b"Collar nr,EID\n7,982000190869343\n8,982000190869344\n")
        click_control(page, "Import 2 rows")
        expect(page.locator("a.tile b")).to_have_text(["7", "8"])
        discard_errors(page, "422")


@pytest.mark.parametrize("name", ["herd.ods", "herd.xls"])
def test_a_libreoffice_file_is_imported(service, name):
    path = Path(__file__).parents[1] / "records" / "saved_by_libreoffice" / name
    with open_browser(service.url) as page:
        sign_in(page, service, "import")
        expect(page.locator("main h1")).to_contain_text("Import")
        choose_file(page, name, path.read_bytes())
        click_control(page, "Import 2 rows")
        expect(page.locator("a.tile b")).to_have_text(["007", "UK12"])


def test_an_edit_sends_only_edited_fields_also_after_another_tab_signs_in(service):
    animal_id, _ = import_herd(
        service, "tag,eid,national id,born\n7,982000190869343,,2021-03-25\n8,,UK123456700001,\n"
    )
    path = f"/gallery/{animal_id}"
    with open_browser(service.url) as page:
        sign_in(page, service, f"cow/{animal_id}")
        click_control(page, "Edit")
        service.http.patch(path, json={"eid": "982000190869344"}).raise_for_status()
        # The request that another tab's sign-in link makes. It replaces the shared cookie.
        page.request.post(f"{service.url}/session", headers={"Authorization": f"Bearer {KEY}"})
        page.get_by_label("Name", exact=True).fill("Daisy")
        click_control(page, "Save")
        expect(page.locator("main h1")).to_have_text("7 Daisy")
        assert service.get(path)["eid"] == "982000190869344"
        assert any("403" in error for error in page.errors)

        click_control(page, "Edit")
        page.get_by_label("National id").fill("UK123456700001")
        click_control(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("National id UK")
        click_control(page, "Cancel")
        click_control(page, "Mark as left")
        page.get_by_label("Left on").fill("2020-01-01")
        click_control(page, "Mark as left")
        expect(page.get_by_role("alert")).to_contain_text("before the birth date")
        discard_errors(page, "status of 4")


def test_a_merge_shows_the_details_that_it_drops(service):
    source_id, _ = import_herd(service, "tag,name,born\n7,Daisy,2021-03-25\n8,Bella,2020-04-03\n")
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, f"cow/{source_id}")
        click_control(page, "Merge")
        page.get_by_label("She is the same cow as").fill("Bel")
        click_control(page, "8 Bella")
        click_control(page, "Merge")
        expect(page.locator("dialog s")).to_have_text(["7", "Daisy", "2021-03-25"])
        assert len(service.list_items("/gallery")) == 2
        assert_no_overflow(page, "merge")
        click_control(page, "Merge")
        expect(page.locator("main h1")).to_have_text("8 Bella")


def test_back_restores_the_list_and_search_finds_departed_cows(service):
    rows = "".join(f"{number},,\n" for number in range(1, 91))
    import_herd(service, f"tag,name,left\n{rows}99,Bella,2024-01-01\n")
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, "herd")
        click_control(page, "Show more")
        page.locator("a.tile").nth(80).click()
        expect(page.locator("main h1")).to_have_text("81")
        page.go_back()
        expect(page.locator("a.tile").nth(80)).to_be_in_viewport()
        page.get_by_label("Search").fill("bella")
        expect(page.locator("main")).to_contain_text("1 cow that left")
        click_control(page, "Show")
        expect(page.locator("a.tile b")).to_have_text(["99"])


def test_zones_rotate_with_the_frame_and_names_are_unique(service):
    service.post("/streams", name="Lane")
    stream_id = service.post("/streams", name="Pen")["id"]
    path = f"/streams/{stream_id}/zones"
    service.post(path, name="Feed", points=[[0, 0], [0.5, 0], [0.5, 0.25]])
    service.post(path, name="Water", points=[[0, 0], [1, 0], [1, 1]])
    with open_browser(service.url) as page:
        sign_in(page, service, f"camera/{stream_id}")
        click_control(page, "Edit")
        page.get_by_label("Name of the area").fill("feed")
        click_control(page, "Save area")
        expect(page.locator("main")).to_contain_text("Another area of this camera is called feed")
        click_control(page, "Cancel")
        page.get_by_label("Name", exact=True).fill("lane")
        page.get_by_text("More", exact=True).click()
        page.get_by_label("Turn the picture").select_option("90")
        click_control(page, "Save")
        expect(page.locator("main")).to_contain_text("Another camera is called lane")
        page.get_by_label("Name", exact=True).fill("Pen")
        click_control(page, "Save")
        expect(page.locator("main h1")).to_have_text("Live")
    assert service.list_items(path)[0]["points"] == [[1, 0], [1, 0.5], [0.75, 0.5]]


def test_unsaved_boxes_block_back_and_only_the_last_frame_opens(service):
    stream_id = service.post("/streams", name="pen")["id"]
    with closing((registry := Registry(service.data)).database):
        for coat in ("first", "second"):
            jpeg = encode_side_by_side(render_cow(coat))
            registry.camera_frames.add_frame(stream_id, get_utc_now(), False, b"", jpeg)
    with open_browser(service.url) as page:
        proposals = []
        page.route("**/proposal", lambda route: proposals.append(route))

        def open_both_frames():
            for index in range(2):
                with page.expect_request("**/proposal"):
                    page.locator(".kept").nth(index).click()

        def fulfill_proposals():
            page.wait_for_timeout(200)
            while proposals:
                proposals.pop().fulfill(json={"boxes": []})
            page.wait_for_timeout(1000)

        sign_in(page, service, f"detector/{stream_id}")
        open_both_frames()
        open_section(page, "Herd", "No cows")
        fulfill_proposals()
        expect(page.locator("dialog")).to_have_count(0)

        page.go_back()
        open_both_frames()
        fulfill_proposals()
        expect(page.locator("dialog")).to_have_count(1)
        drag_pointer(page, page.locator(".box-editor img"), (0.1, 0.1), (0.6, 0.6))
        page.evaluate("history.back()")
        expect(page.locator("#toast")).to_contain_text("The boxes have changed")
        assert page.url.endswith(f"#/detector/{stream_id}")
        click_control(page, "Save boxes")
        expect(page.locator("main")).to_contain_text("Boxed by you")
