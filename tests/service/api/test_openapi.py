"""Schemathesis over every route. Each address in a generated request is pinned to loopback."""

import os
from contextlib import suppress

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest

from tests.support.cameras import MjpegCamera
from tests.support.data import encode_side_by_side
from tests.support.receivers import WebhookReceiver
from tests.support.service import Service, build_offline_environment

EXAMPLES = int(os.environ.get("HERDSIGHT_TEST_EXAMPLES", "8"))
STREAMING_PATHS = ["/streams/{stream_id}/events", "/streams/{stream_id}/live"]


@pytest.fixture(scope="module")
def fuzzed(cow_images, tmp_path_factory):
    directory, photo = (
        tmp_path_factory.mktemp("fuzzed") / "data",
        encode_side_by_side(cow_images["first"][0]),
    )
    with (
        Service(directory, variables=build_offline_environment(), detector_size=128) as service,
        MjpegCamera(photo) as camera,
        WebhookReceiver() as receiver,
    ):
        service.enroll("first", photo, cropped=True)
        service.post("/streams", name="lane")
        service.pins = {"/streams": camera.url, "/destinations": receiver.url}
        yield service


def test_no_request_is_a_server_error_or_passes_without_a_key(fuzzed):
    spec, requested = schemathesis.openapi.from_dict(fuzzed.get("/openapi.json")), set()
    direct = {"base_url": fuzzed.url, "proxies": {"http": ""}}

    def send(case):
        for prefix, address in fuzzed.pins.items():
            if case.path.startswith(prefix) and isinstance(case.body, dict):
                case.body |= {"url": address} if "url" in case.body else {}
                case.body.pop("detector", None)  # a published one would be downloaded
                case.body |= {"enabled": False} if case.path == "/streams" else {}
        case.call_and_validate(**direct, headers=fuzzed.headers, checks=[not_a_server_error])
        without = case.call(**direct, headers={"Authorization": ""})
        assert without.status_code == (200 if case.path == "/health" else 401)
        requested.add((case.method, case.path))

    operations = [result.ok() for result in spec.exclude(path=STREAMING_PATHS).get_all_operations()]
    quick = settings(max_examples=EXAMPLES, phases=[Phase.generate])
    for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
        for mode in schemathesis.GenerationMode:
            with suppress(Unsatisfiable, SkipTest):  # a route with no input has no wrong input
                quick(given(operation.as_strategy(generation_mode=mode))(send))()
    assert len(requested) == len(operations) > 50
