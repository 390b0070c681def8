import pytest

SQUARE, TRIANGLE = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 0], [1, 0], [1, 1]]


@pytest.fixture
def zones(client):
    return f"streams/{client.post('streams', json={'name': 'lane'}).json()['id']}/zones"


def test_a_zone_stays_the_same_zone_when_edited_or_drawn_again(client, zones):
    first = client.post(zones, json={"name": "Feed", "points": [*SQUARE, SQUARE[0]]}).json()
    assert first["points"] == SQUARE
    path = f"{zones}/{first['id']}"
    assert client.patch(path, json={"name": "Trough"}).json() == first | {"name": "Trough"}
    assert client.patch(path, json={"points": TRIANGLE}).json()["points"] == TRIANGLE
    client.delete(path)
    assert client.patch(path, json={"name": "x"}).status_code == 404
    repeated = client.post(zones, json={"name": "trough", "points": SQUARE}).json()
    assert repeated == first | {"name": "trough"}
    assert [index["zone"] for index in client.get("reports/daily").json()["places"]] == [
        None,
        "trough",
    ]


def test_an_outline_that_is_empty_or_crosses_itself_is_refused(client, zones):
    path = f"{zones}/{client.post(zones, json={'name': 'Feed', 'points': SQUARE}).json()['id']}"
    for points, cause in (
        ([[0.5, 0.5]] * 3, "no area"),
        ([[0, 0], [0.5, 0.5], [1, 1]], "no area"),
        ([[0, 0], [1, 1], [1, 0], [0, 0.7]], "crosses itself"),
    ):
        assert cause in client.post(zones, json={"name": "x", "points": points}).json()["detail"]
        assert cause in client.patch(path, json={"points": points}).json()["detail"]
    assert [zone["points"] for zone in client.get(zones).json()["items"]] == [SQUARE]
