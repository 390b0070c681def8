import importlib.util
import io
import json
import socket
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from herdsight_models import extras
from herdsight_models.errors import NoTorchError
from herdsight_models.runtime.calibration_images import (
    copy_calibration_images,
    list_calibration_images,
)
from herdsight_models.runtime.model_cache import DETECTOR_FILE, ModelCache
from tests.support.data import ROOT
from tests.support.mock_sites import MockSites
from tests.support.service import PROGRAM, build_offline_environment


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """run.py, with its `.venv` in a temporary directory."""
    spec = importlib.util.spec_from_file_location("run", Path(ROOT, "run.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setattr(module, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(module, "find_uv", lambda: str(PROGRAM.with_name("uv")))
    monkeypatch.delenv("UV_TORCH_BACKEND", raising=False)
    return module


def build_torch_index(names):
    """Return the pages of an index like PyTorch's, with an empty CPU build of each package."""
    pages = {}
    for name in names:
        stem, content = f"{name}-2.1.0+cpu", io.BytesIO()
        with zipfile.ZipFile(content, "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.1.0+cpu\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
        pages[f"/cpu/{name}/"] = f'<a href="/{stem}-py3-none-any.whl">{stem}</a>'.encode()
        pages[f"/{stem}-py3-none-any.whl"] = content.getvalue()
    return pages


@pytest.fixture
def select_backend(launcher, tmp_path, monkeypatch):
    def select(variables):
        for name, value in (variables | {"UV_TORCH_BACKEND": "cpu"}).items():
            monkeypatch.setenv(name, value)
        target = ["--python", sys.executable, "--target", str(tmp_path / "target")]
        return launcher.select_torch_backend(
            [launcher.find_uv(), "pip", "install", "--no-cache", *target]
        )

    return select


@pytest.mark.slow
@pytest.mark.parametrize(
    ("packages", "expected"),
    [(["torch", "torchvision"], ["--torch-backend", "cpu"]), (["torch"], [])],
)
def test_the_torch_index_is_used_only_if_it_has_both_packages(
    select_backend, tmp_path, packages, expected
):
    with MockSites(tmp_path, build_torch_index(packages)) as sites:
        assert select_backend(sites.variables) == expected


@pytest.mark.slow
def test_a_torch_index_that_refuses_or_hangs_is_skipped(select_backend, launcher, monkeypatch):
    assert select_backend(build_offline_environment()) == []
    monkeypatch.setattr(launcher, "TORCH_INDEX_TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert select_backend(build_offline_environment(silent.getsockname()[1])) == []


@pytest.mark.slow
def test_a_venv_of_another_python_is_rebuilt_and_the_right_one_is_kept(launcher):
    (python := launcher.VENV / "bin" / "python").parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\nexit 1\n")  # how another version answers the check
    python.chmod(0o755)
    (launcher.VENV / "pyvenv.cfg").touch()
    launcher.create_venv()
    assert subprocess.check_output([python, "--version"]).startswith(b"Python 3.14.")
    (marker := launcher.VENV / "marker").touch()
    launcher.create_venv()
    assert marker.exists()


def test_extras_accumulate_and_are_installed_once(launcher, monkeypatch):
    commands = []
    launcher.VENV.mkdir()
    monkeypatch.setattr(launcher, "create_venv", lambda: None)
    monkeypatch.setattr(launcher, "select_torch_backend", lambda _: [])
    monkeypatch.setattr(launcher, "run_command", lambda *command: commands.append(command[-1]))
    for requested in ([], [], ["train"], [], ["gpu"], []):
        launcher.main(["install", *requested])
    assert commands == [".[serve]", ".[serve,train]", "onnxruntime", ".[gpu,train]"]
    record = json.loads((launcher.VENV / "herdsight-install.json").read_text())
    assert record["command"][-2:] == [str(Path(ROOT, "run.py")), "install"]


def test_only_the_training_extra_asks_for_torch():
    project = tomllib.loads(Path(ROOT, "pyproject.toml").read_text())["project"]
    optional = project["optional-dependencies"]
    served = {Requirement(line).name for line in project["dependencies"] + optional["serve"]}
    assert not served & {"herdsight", *(Requirement(line).name for line in optional["train"])}


@pytest.fixture
def without_torch(monkeypatch, tmp_path):
    """A pip installation of the extra `serve`."""
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(extras, "INSTALL_RECORD", tmp_path / "missing.json")


def test_without_torch_only_a_ready_detector_is_taken(tmp_path, without_torch):
    with pytest.raises(NoTorchError, match=r"give --detector an \.onnx file"):
        ModelCache(tmp_path).get_first_available_detector()
    with pytest.raises(NoTorchError, match="preparing resnet50"):
        ModelCache(tmp_path).get_embedder("resnet50")
    (tmp_path / "detr").mkdir()
    (tmp_path / "detr" / DETECTOR_FILE).touch()
    assert ModelCache(tmp_path).get_first_available_detector() == "detr"


def test_without_torch_a_job_is_refused_with_the_remedy(client, without_torch):
    reply = client.post("/jobs", json={"kind": "adapt"})
    assert reply.status_code == 409
    assert "the extra 'cpu'" in reply.json()["detail"]
    assert client.get("/jobs").json()["items"] == []


def test_a_prepared_detector_brings_the_photos_that_it_is_quantised_on(tmp_path, monkeypatch):
    at_home = [photo.read_bytes() for photo in list_calibration_images(tmp_path)]
    copy_calibration_images(tmp_path)
    monkeypatch.setitem(sys.modules, "ultralytics", None)
    assert [photo.read_bytes() for photo in list_calibration_images(tmp_path)] == at_home
    assert len(at_home) == len(list_calibration_images(tmp_path / "bare")) == 2


def test_the_training_libraries_are_installed_once_on_first_use(tmp_path, monkeypatch):
    record, calls = tmp_path / "install.json", tmp_path / "calls"
    script = f'echo "$0" >> {calls}; test -e {tmp_path}/online && sed -i s/serve/train/ {record}'
    record.write_text(json.dumps({"extras": ["serve"], "command": ["sh", "-c", script]}))
    monkeypatch.setattr(extras, "INSTALL_RECORD", record)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert extras.can_train()
    with pytest.raises(NoTorchError, match="installing them failed"):
        extras.install_training_libraries("adapting")
    (tmp_path / "online").touch()
    for _ in range(2):
        extras.install_training_libraries("adapting")
    assert calls.read_text().split() == ["train", "train"]
