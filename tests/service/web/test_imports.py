"""The page shows how a file was understood, and lets a user overrule or remove it."""

from playwright.sync_api import expect

from tests.support.browser import (
    assert_no_overflow,
    choose_file,
    click_control,
    discard_errors,
    open_browser,
    sign_in,
)
from tests.support.videos import write_video


def find_card(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading))


def test_reads_are_previewed_with_chosen_columns_and_taken_out_again(service):
    stream_id = service.post("/streams", name="feeder", enabled=False)["id"]
    rows = b"982000190869343;14.03.2025 07:30\n982000190869344;14.03.2025 07:31\n"
    table = b"Collar;Time\n" + rows + b"Total;\n"
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, f"sources/{stream_id}")
        card = find_card(page, "Tag reads")
        file = {"name": "feeder.csv", "mimeType": "text/csv", "buffer": table}
        card.locator("[type=file]").set_input_files(file)
        card.locator("select[name=eid]").select_option("Collar")
        for text in ("no seconds", "1 line skipped", "Mar 14, 2025, 7:31:00"):
            expect(card).to_contain_text(text)
        assert_no_overflow(page, "read-preview")
        assert service.list_items(f"/streams/{stream_id}/reads") == []
        click_control(page, "Import 2 reads")
        find_card(page, "Taken in earlier").get_by_role("button", name="Take out").click()
        expect(page.locator("dialog")).to_contain_text("This removes 2 reads.")
        page.locator("dialog").get_by_role("button", name="Take out").click()
        expect(page.locator("#toast")).to_contain_text("taken out")
        discard_errors(page, "422")
    assert service.list_items(f"/streams/{stream_id}/reads") == []


def test_a_skipped_line_of_a_herd_list_is_overruled(service):
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, "import")
        expect(page.locator("main h1")).to_contain_text("Import")
        choose_file(page, "herd.csv", b"Tag,Milk\n101,28\n102,31\nMAX,30\n")
        find_card(page, "1 line skipped").get_by_role("checkbox").click()
        expect(page.get_by_role("button", name="Import 3 rows")).to_be_visible()
        find_card(page, "herd.csv").get_by_role("checkbox").first.click()
        expect(find_card(page, "1 line skipped")).to_contain_text("101")
        assert_no_overflow(page, "overruled-line")


def test_a_recording_without_a_time_is_kept_and_retried_with_a_start(service, tmp_path):
    write_video(video := tmp_path / "clip.mp4", ["first"])
    stream_id = service.post("/streams", name="lane", enabled=False)["id"]
    with open_browser(service.url, "phone") as page:
        sign_in(page, service, f"sources/{stream_id}")
        card = find_card(page, "Recordings")
        card.locator("[type=file]").set_input_files(video)
        click_control(page, "Try again")
        page.locator("dialog [name=start]").fill("2025-03-14T06:30:05")
        page.locator("dialog").get_by_role("button", name="Try").click()
        expect(card).to_contain_text("clip.mp4 starts Mar 14, 2025, 6:30:05")
        expect(card).to_contain_text("by the start that you give")
        expect(find_card(page, "Taken in earlier")).to_contain_text("clip.mp4")
        assert_no_overflow(page, "retried-upload")


def test_a_changed_certificate_is_trusted_from_the_camera_page(service):
    stream = service.post("/streams", name="gate", url="https://127.0.0.1:9/", enabled=False)
    path, fingerprint = f"/streams/{stream['id']}", "ab" * 32
    with open_browser(service.url, "phone") as page:
        changed = stream | {"new_certificate": fingerprint}
        page.route(f"**{path}", lambda route: route.fulfill(json=changed), times=1)
        sign_in(page, service, f"camera/{stream['id']}")
        expect(page.locator("main")).to_contain_text("certificate has changed")
        assert_no_overflow(page, "certificate")
        click_control(page, "Trust the new certificate")
        expect(page.locator("main")).not_to_contain_text("certificate has changed")
    assert service.get(path)["certificate"] == fingerprint
