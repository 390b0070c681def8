from types import SimpleNamespace

import pytest

from herdsight.app.inference import detectors as module
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.settings import Settings
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import ConflictError
from herdsight_models.errors import ModelError
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.runtime.runtime import Runtime, SelectedEngine
from tests.support.waiting import wait_until


@pytest.fixture
def offline(monkeypatch):
    """The entries that cannot be prepared. A detector here is only the model that was opened."""
    failing = set()

    def prepare(cache, entry, *_):
        if entry in failing:
            raise ModelError(f"{entry} could not be prepared")
        (cache._root / entry).mkdir(parents=True, exist_ok=True)
        return cache._root / entry

    monkeypatch.setattr(ModelCache, "_prepare_entry", prepare)
    monkeypatch.setattr(
        Runtime, "open_session", lambda _, model: SimpleNamespace(model=model, signature=None)
    )
    monkeypatch.setattr(module, "create_detector", lambda session, *_, **__: session)
    return failing


def get_model(detector):
    return detector.session.model


def create_registry(root, name="data", tune=False):
    return DetectorRegistry(Settings(data=root / name, cache=root / "cache", tune=tune))


def fetch_preferred(detectors):
    detectors.fetch_preferred()
    return wait_until(lambda: not (status := detectors.get_default_status()).fetching and status)


def test_the_stand_in_serves_only_until_a_fetch_works(tmp_path, offline):
    offline.add("yolov5s")
    detectors, camera = create_registry(tmp_path), Camera("pen", detector_size=320)
    assert get_model(detectors.get_camera_detector(camera)).parent.name == "detr"
    assert "could not be prepared" in fetch_preferred(detectors).error
    offline.clear()
    assert create_registry(tmp_path, "later").default_name == "yolov5s"
    assert create_registry(tmp_path).get_default_status().stand_in
    assert vars(fetch_preferred(detectors)) == {
        "name": "yolov5s",
        "stand_in": False,
        "fetching": False,
        "error": None,
    }
    assert (
        get_model(detectors.get_camera_detector(camera)).parent.name
        == create_registry(tmp_path).default_name
        == "yolov5s"
    )
    with pytest.raises(ConflictError):
        detectors.fetch_preferred()


@pytest.mark.parametrize(("agreement", "is_quantized"), [(0.99, True), (0.6, False)])
def test_int8_stays_only_if_it_agrees_on_the_farms_frames(
    tmp_path, offline, monkeypatch, agreement, is_quantized
):
    monkeypatch.setattr(
        ModelCache, "get_selected_engine", lambda _, model, *__: SelectedEngine(model, tmp_path)
    )
    monkeypatch.setattr(SelectedEngine, "plan", SimpleNamespace(rounding="-int8"))
    detectors = create_registry(tmp_path, tune=True)
    assert isinstance(get_model(detectors.default), SelectedEngine)
    detectors.record_agreement(detectors.get_unverified_engine(), agreement)
    for registry in (detectors, create_registry(tmp_path, tune=True)):
        assert isinstance(get_model(registry.default), SelectedEngine) == is_quantized
        assert registry.get_unverified_engine() is None
