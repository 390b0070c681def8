import os
from contextlib import ExitStack, closing
from functools import lru_cache

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from herdsight.api.app import create_app
from herdsight.app.container import AppContext
from herdsight.app.settings import Settings
from herdsight.video.streams.manager import StreamManager
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.runtime.runtime import Runtime
from tests.support.cameras import RtspServer
from tests.support.data import DATA, encode_side_by_side, read_clip_frames
from tests.support.scripted import enroll_cows
from tests.support.servers import Postgres
from tests.support.service import KEY, Service

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=HealthCheck
)
hypothesis_settings.load_profile("seeded")
# Single-threaded workers use two cores better than one worker with two threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("HERDSIGHT_THREADS", "1")
SMALL_DETECTOR = 256  # a third of the default's cost, and enough for the clips' large cows

# These need a server, a download or the real data, so a test that uses one is `slow`.
_SLOW_FIXTURES = {
    "data_directory",
    "model_cache",
    "context",
    "_running_service",
    "postgres",
    "rtsp",
}
# The longest files start first. The first three each fill another part of the model cache.
_LONGEST_FILES = [
    "test_detectors",
    "test_several_processes",
    "test_training",
    "test_adaptation",
    "test_browser",
    "test_evaluation",
    "test_openapi",
    "test_detector_training",
    "test_detector_job",
]


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    ranks = {name: rank for rank, name in enumerate(_LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def require():
    """Skip if a prerequisite is missing, or fail in CI."""

    def check(is_present, reason):
        if not is_present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data_directory(require):
    require(DATA.is_dir(), "no real data: set HERDSIGHT_TEST_DATA (see docs/development.md)")
    return DATA


@pytest.fixture(scope="session")
def model_cache():
    return ModelCache(Settings().cache)


@pytest.fixture(scope="session")
def cow_images(data_directory):
    """Three frames, close in time, of each of three cows with coats unlike each other's."""
    clips = {"first": 1, "second": 8, "stranger": 2}
    return {name: read_clip_frames(clip, [0, 0.2, 0.4]) for name, clip in clips.items()}


@pytest.fixture(scope="session")
def _running_service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("service") / "data"
    settings = {"visit_gap_seconds": 3, "camera_timeout_seconds": 3, "queue_size": 4}
    settings["camera_down_seconds"] = 3
    with Service(directory, detector_size=SMALL_DETECTOR, **settings) as service:
        yield service


@pytest.fixture
def service(_running_service):
    """With no cows and no cameras."""
    yield _running_service
    _running_service.clear()


@pytest.fixture
def enrolled_service(service, cow_images):
    """The service with the first two cows enrolled."""
    for tag in ("first", "second"):
        service.enroll(
            tag, encode_side_by_side(cow_images[tag][0]), encode_side_by_side(cow_images[tag][2])
        )
    return service


@pytest.fixture(scope="session")
def _open_once():
    return lru_cache(maxsize=4)(Runtime.open_session)


@pytest.fixture
def open_context(tmp_path, monkeypatch, _open_once):
    """On a new data folder, with the models that earlier tests have loaded."""
    monkeypatch.setattr(Runtime, "open_session", _open_once)
    with ExitStack() as stack:

        def open_with(**overrides):
            settings = Settings(data=tmp_path / "data", detector_size=SMALL_DETECTOR, **overrides)
            return stack.enter_context(closing(AppContext(settings)))

        yield open_with


@pytest.fixture
def context(open_context):
    return open_context(detector="detr")


@pytest.fixture
def app_context(open_context):
    """A context for `tests.support.scripted`, without a detector or engine selection."""
    return open_context(tune=False)


@pytest.fixture
def client(app_context):
    """The API of `app_context`, in this process."""
    streams = StreamManager(app_context)
    yield TestClient(
        create_app(app_context, streams, KEY),
        headers={"Authorization": f"Bearer {KEY}"},
    )
    streams.stop()


@pytest.fixture
def enrolled_ids(app_context):
    return enroll_cows(app_context, "first", "second")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def rtsp(tmp_path_factory):
    with RtspServer(tmp_path_factory.mktemp("rtsp")) as server:
        yield server
