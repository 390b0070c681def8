"""Chromium on a running service."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

from tests.support.service import KEY

SIZES = {"phone": {"width": 375, "height": 740}, "desktop": {"width": 1280, "height": 800}}

expect.set_options(timeout=60_000)


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def open_browser(url, size="desktop", **options):
    """Fails on an error in the console, a script's alert, or a request to any other server."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page, errors = browser.new_page(viewport=SIZES[size], **options), []
        page.set_default_timeout(60_000)
        page.errors, page.size = errors, size
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.route(
            lambda requested_url: not requested_url.startswith(url),
            lambda route: (errors.append(route.request.url), route.abort()),
        )
        yield page
        assert errors == []


def assert_no_overflow(page, name):
    """Assert that the page does not scroll sideways. HERDSIGHT_TEST_SCREENSHOTS saves it."""
    if directory := os.environ.get("HERDSIGHT_TEST_SCREENSHOTS"):
        page.wait_for_timeout(500)
        page.screenshot(path=Path(directory, f"{page.size}-{name}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def drag_pointer(page, element, start, end):
    """`start` and `end` are in fractions of the element's sides."""
    bounds = element.bounding_box()
    first, last = (
        (bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"])
        for x, y in (start, end)
    )
    if page.size == "phone":
        return _drag_touch(page, first, last)
    page.mouse.move(*first)
    page.mouse.down()
    page.mouse.move(*last, steps=3)
    page.mouse.up()


def _drag_touch(page, first, last):
    """Unlike a mouse, it scrolls the page wherever the styles allow that."""
    cdp_session = page.context.new_cdp_session(page)
    for step, (x, y) in enumerate(np.linspace(first, last, 5).tolist()):
        kind = "touchMove" if step else "touchStart"
        cdp_session.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]}
        )
    cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    cdp_session.detach()


def click_control(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).last.click()


def press_key(page, key):
    expect(page.locator("main [inert]")).to_have_count(0)
    page.keyboard.press(key)


def answer_cow_question(page, name):
    """The question that follows a typed cow."""
    question = page.locator("dialog", has=page.get_by_role("button", name="Go back"))
    question.get_by_role("button", name=name).click()


def open_section(page, section, text):
    page.locator("header").get_by_role("link", name=section, exact=True).click()
    expect(page.locator("main h1")).to_have_text(section)
    expect(page.locator("main")).to_contain_text(text)


def choose_file(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def sign_in(page, service, route="live"):
    page.goto(f"{service.url}/#key={KEY}")
    expect(page.locator("main h1")).to_have_text("Live")
    page.goto(f"{service.url}/#/{route}")


def discard_errors(page, text):
    """Forget the expected console errors that contain `text`."""
    page.errors[:] = [error for error in page.errors if text not in str(error)]
