import os
import signal
import subprocess
import sys
from importlib import metadata

import onnxruntime
import pytest

from herdsight_models.errors import ModelError
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.runtime.runtime import Runtime
from herdsight_models.training.detector import yolo_export
from tests.support.devices import HttpDevice
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_a_killed_preparation_leaves_nothing_that_passes_for_a_model(tmp_path):
    script = (
        "import sys, pathlib; from herdsight_models.runtime.model_cache import ModelCache;"
        "ModelCache(pathlib.Path(sys.argv[1])).get_embedder('resnet50')"
    )
    first = subprocess.Popen([sys.executable, "-c", script, tmp_path], start_new_session=True)
    wait_until(lambda: list(tmp_path.glob("*.partial-*")))
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert not (tmp_path / "resnet50").exists()

    directory = ModelCache(tmp_path).get_embedder("resnet50")
    assert Runtime().open_session(directory.onnx_path).signature.output_shape[1] == 2048
    assert "not been trained on cattle" in directory.card_path.read_text()
    assert not list(tmp_path.glob("*.partial-*"))


def test_a_file_that_is_no_detector_is_refused_with_the_cause(tmp_path):
    (tmp_path / "broken.onnx").write_text("not a model")
    with pytest.raises(ModelError, match="does not load"):
        Runtime().open_session(ModelCache(tmp_path).get_detector(str(tmp_path / "broken.onnx")))
    with pytest.raises(ModelError, match=r"existing \.pt or \.onnx"):
        ModelCache(tmp_path).get_detector("yolov9000")


def fake_distribution(monkeypatch, tmp_path, wheel):
    info = tmp_path / f"{wheel.replace('-', '_')}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {wheel}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)


def test_both_onnxruntime_wheels_at_once_are_named_as_the_fault(monkeypatch, tmp_path):
    for wheel in ("onnxruntime", "onnxruntime-gpu"):
        fake_distribution(monkeypatch, tmp_path, wheel)
    with pytest.raises(ModelError, match="both installed"):
        Runtime().check_installation()


@pytest.mark.skipif(onnxruntime.get_device() == "GPU", reason="this build has CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_does_not_load_is_never_replaced_by_the_cpu(model_cache, monkeypatch):
    model = model_cache.get_embedder("starter").onnx_path
    with pytest.raises(ModelError, match=r"herdsight\[gpu\]"):
        Runtime("cuda").open_session(model)
    # Past the check of the wheel, onnxruntime falls back as it does with a missing driver.
    monkeypatch.setattr(Runtime, "check_installation", lambda self: None)
    with pytest.raises(ModelError, match="CUDAExecutionProvider did not load"):
        Runtime("cuda").open_session(model)


def test_only_headless_opencv_is_installed():
    names = {distribution.name for distribution in metadata.distributions()}
    assert {name for name in names if name.startswith("opencv")} == {"opencv-python-headless"}


def test_a_download_that_fails_twice_is_tried_again(monkeypatch, tmp_path):
    with HttpDevice(b"weights", "application/octet-stream") as server:
        server.failures = 2
        monkeypatch.setattr(yolo_export, "PUBLISHED_WEIGHTS", server.url)
        monkeypatch.setattr(yolo_export, "RETRY_SECONDS", (0, 0))
        monkeypatch.setenv("no_proxy", "*")
        assert yolo_export.download_published(tmp_path / "O'Neill.pt").read_bytes() == b"weights"
