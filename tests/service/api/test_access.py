import re

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


@pytest.fixture
def outsider(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer guess"}])
def test_only_health_is_open_among_the_routes(outsider, headers):
    paths = outsider.get("/openapi.json").json()["paths"]
    open_routes = [
        path
        for path, methods in paths.items()
        for method in methods
        if outsider.request(method, re.sub(r"{\w+}", "1", path), headers=headers).status_code != 401
    ]
    assert len(paths) > 10
    assert open_routes == ["/health"]


def test_the_websocket_needs_the_key_too(service):
    stream = service.post("/streams", name="pushed")
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://127.0.0.1:{service.port}/streams/{stream['id']}/frames", proxy=None)


def test_a_cookie_writes_only_with_its_csrf_token_and_ends_at_sign_out(service, outsider):
    outsider.post("/session", headers=service.headers).raise_for_status()
    token = {"X-CSRF-Token": outsider.get("/session").json()["csrf_token"]}
    for headers, status in (({}, 403), ({"X-CSRF-Token": "guess"}, 403), (token, 200)):
        assert (
            outsider.post("/streams", json={"name": "lane"}, headers=headers).status_code == status
        )
    retained = dict(outsider.cookies)
    outsider.delete("/session", headers=token).raise_for_status()
    outsider.cookies.update(retained)
    assert outsider.get("/gallery").status_code == 401


def test_a_reading_key_changes_nothing_and_a_revoked_one_signs_its_browsers_out(service, outsider):
    created = service.post("/keys", name="vet", read_only=True)
    headers = {"Authorization": f"Bearer {created['key']}"}
    allowed = {
        path
        for path, methods in outsider.get("/openapi.json").json()["paths"].items()
        for method in methods.keys() - {"get"}
        if outsider.request(method, re.sub(r"{\w+}", "1", path), headers=headers).status_code != 403
    }
    assert allowed == {"/identify", "/identify/vote", "/session"}
    outsider.post("/session", headers=headers).raise_for_status()
    assert outsider.get("/session").json()["read_only"]
    stored = b"".join(file.read_bytes() for file in service.data.glob("herdsight.db*"))
    assert not any(
        secret.encode() in stored for secret in (created["key"], *outsider.cookies.values())
    )

    service.http.delete(f"/keys/{created['id']}").raise_for_status()
    assert [outsider.get("/gallery", headers=own).status_code for own in (headers, {})] == [401] * 2


def test_a_read_only_key_sees_no_part_of_a_cameras_path(service):
    url = "rtsp://127.0.0.1:554/me/hush/live"
    stream = service.post("/streams", name="lane", url=url, enabled=False)
    key = service.post("/keys", name="display", read_only=True)["key"]
    reader, path = {"Authorization": f"Bearer {key}"}, f"/streams/{stream['id']}"
    message = [service.http.get(route, headers=reader).text for route in ("/streams", path)]
    with service.http.stream("GET", f"{path}/events", headers=reader) as events:
        message.append(next(line for line in events.iter_lines() if line.startswith("data")))
    assert all('"url":"rtsp://127.0.0.1:554/***"' in text for text in message)
    assert service.get(path)["url"] == url
