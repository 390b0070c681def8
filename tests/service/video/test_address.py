from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight.video.address import build_authenticated_url, mask_secrets, parse_address
from herdsight.video.streams.manager import _apply_fields
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import InvalidValueError


@given(st.text(min_size=1))
def test_any_password_is_encoded_exactly_once(password):
    url = build_authenticated_url(Camera("lane", "rtsp://camera.example/live", "admin", password))
    assert (urlsplit(url).hostname, unquote(urlsplit(url).password)) == ("camera.example", password)
    typed = f"rtsp://admin:{quote(password, safe='')}@camera.example/live"
    assert parse_address(typed).password == password


@pytest.mark.parametrize(
    "template",
    [
        "/video.cgi?user=admin&pwd=Hush1234",
        "/user=admin&password=Hush1234&channel=1",
        "/Hush1234Hush1234Hush/live",
    ],
)
def test_secrets_outside_the_login_are_hidden_too(template):
    hidden = mask_secrets(f"http://camera.example{template}")
    assert "Hush" not in hidden
    assert hidden.startswith("http://camera.example/")


def test_the_password_is_hidden_wherever_the_path_has_it():
    assert (
        mask_secrets("rtsp://cam.example/me/p%23ss/live", "p#ss")
        == "rtsp://cam.example/me/***/live"
    )


PIECES = [
    "live",
    "pwd=a1",
    "user=me&pass=a2",
    "Hush1234Hush1234Hush",
    "Quiet123Quiet123Quiet",
    "s3",
]
PAIRS = ["channel=1", "channel=2", "token=a/b", "bare", "empty="]


@given(st.lists(st.sampled_from(PIECES), min_size=1), st.lists(st.sampled_from(PAIRS)))
def test_an_edit_of_the_shown_url_keeps_what_is_hidden(pieces, pairs):
    url = f"rtsp://cam.example:554/{'/'.join(pieces)}?{'&'.join(pairs)}".rstrip("?")
    camera = Camera("lane", url, "me", "s3")
    edited = _apply_fields(camera, {"url": mask_secrets(url, "s3").replace(":554", ":8554/new")})
    assert edited == Camera("lane", url.replace(":554", ":8554/new"), "me", "s3")


LANE = Camera("lane", "rtsp://cam.example/live?channel=1&token=abc", "me", "s3cret")


@pytest.mark.parametrize(
    ("fields", "url", "login"),
    [
        (
            {"url": "rtsp://cam.example/live?token=***&channel=2"},
            "rtsp://cam.example/live?token=abc&channel=2",
            ("me", "s3cret"),
        ),
        ({"url": "rtsp://me:new@other.example/"}, "rtsp://other.example/", ("me", "new")),
        ({"url": "rtsp://other.example/"}, "rtsp://other.example/", (None, None)),
    ],
)
def test_an_address_is_edited(fields, url, login):
    assert _apply_fields(LANE, fields) == Camera("lane", url, *login)


@pytest.mark.parametrize(
    ("camera", "fields", "cause"),
    [
        (LANE, {"url": "rtsp://other.example/live", "username": "me"}, "password again"),
        (LANE, {"url": "rtsp://other.example/live?token=***"}, "type the whole address"),
        (LANE, {"url": "rtsp://cam.example/live?key=***"}, "unclear"),
        (Camera("new"), {"url": mask_secrets(LANE.url)}, "type the whole address"),
    ],
)
def test_an_edit_that_would_lose_a_secret_is_refused(camera, fields, cause):
    with pytest.raises(InvalidValueError, match=cause):
        _apply_fields(camera, fields)
