import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from filelock import FileLock

from herdsight import server
from herdsight.app.settings import Settings
from tests.support.data import ROOT, encode_side_by_side
from tests.support.service import (
    Service,
    build_environment,
    build_offline_environment,
    get_tag,
    run_command,
)
from tests.support.waiting import find_free_port, wait_until


def test_a_first_start_makes_a_key_and_records_its_detector(model_cache, tmp_path):
    model_cache.get_detector("detr")
    unset = {"api_key": None, "detector": None}
    with Service(tmp_path / "data", variables=build_offline_environment(), **unset) as service:
        key = (key_file := tmp_path / "data" / "api-key").read_text().strip()
        assert service.http.get("/gallery").status_code == 401
        service.stop()
        service.start()
        service.http.headers["Authorization"] = f"Bearer {key}"
        assert service.list_items("/gallery") == []
        assert service.log.count("Chose the detector") == 1
        assert str(key_file) in service.log
        assert key not in service.log
    for private in ("", "api-key", "herdsight.db"):
        assert (tmp_path / "data" / private).stat().st_mode & 0o077 == 0


def test_a_terminal_is_shown_the_key(context, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    key = server._announce_address(context)
    assert f"/#key={key}" in capsys.readouterr().out


def test_serving_loads_no_training_library(enrolled_service):
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    loaded = Path(f"/proc/{enrolled_service.process.pid}/maps").read_text()
    assert "faiss" in loaded
    assert not re.search(r"libtorch|tokenizers|libGL\.", loaded)


def test_startup_errors_are_reported_in_one_line(service, tmp_path):
    failures = {
        "already serving": ["--data", service.data, "--port", find_free_port()],
        "cannot listen": ["--data", tmp_path, "--port", service.port],
        "is no model folder": ["--data", tmp_path, "--model", tmp_path],
    }
    for cause, flags in failures.items():
        done = run_command("serve", *flags, check=False)
        assert done.returncode == 1
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


def test_the_wheel_serves_outside_the_checkout(cow_images, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    elsewhere = tmp_path / "venv"
    venv.create(elsewhere, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", elsewhere / "bin" / "python"]
    subprocess.run([*pip, "install", "--no-deps", *tmp_path.glob("*.whl")], check=True)
    # Lends the dependencies. The link to the checkout is a .pth file there, and is not followed.
    packages = next(elsewhere.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = "import herdsight_models as m; print(m.__file__)"
    found = subprocess.check_output([elsewhere / "bin" / "python", "-c", where], cwd=tmp_path)
    assert found.decode().startswith(str(packages))

    with Service(tmp_path / "data", program=elsewhere / "bin" / "herdsight") as service:
        service.enroll("first", encode_side_by_side(cow_images["first"][0]))
        assert get_tag(service.identify(encode_side_by_side(cow_images["first"][1]))[0]) == "first"
        assert service.http.get("/").status_code == 200


@pytest.mark.slow
def test_the_demo_names_a_generated_cow(tmp_path):
    with Service(tmp_path / "demo", command="demo") as demo:
        assert "Generated" in demo.list_items("/streams")[0]["name"]
        assert [link["kind"] for link in demo.get("/links")["items"]] == ["leads_to", "separate"]
        assert len(demo.get("/reads/unknown")["items"]) == 1
        assert any(sighting["likely"] for sighting in demo.list_items("/sightings", stream=2))
        live = {
            "unknown": False,
            "stream": 1,
            "since": (datetime.now(UTC) - timedelta(hours=1)).isoformat(),
        }
        named = wait_until(lambda: demo.list_items("/sightings", **live), 180)
        assert get_tag(named[-1]).startswith("generated-")
        first = demo.get("/attention")["items"][0]
        assert (get_tag(first), first["behavior"]) == ("generated-103", "feeding")


def test_a_first_start_answers_before_engine_selection_and_then_switches(model_cache, tmp_path):
    def identify_daisy():
        return get_tag(service.identify((ROOT / "examples" / "barn.jpg").read_bytes())[0])

    # Engine selection blocks on its cache entry's lock, so the order does not depend on speed.
    settings, cache = Settings(), tmp_path / "cache"
    detr = model_cache.get_detector("detr")
    plan = model_cache.get_selected_engine(detr, "detector", settings.runtime).directory
    cache.mkdir()
    (cache / plan.name).symlink_to(plan)
    starter = model_cache.get_embedder("starter").onnx_path
    entry = model_cache.get_selected_engine(starter, "embedder", settings.runtime).directory
    service = Service(tmp_path / "data", cache=cache, detector=detr, detector_size=256)
    try:
        with FileLock(cache / f"{entry.name}.lock"):
            service.start(wait_for_engines=False)
            service.enroll("007", (ROOT / "examples" / "daisy.jpg").read_bytes())
            service.wait_until_indexed()
            assert service.get("/model")["runs_as"] == "float32, untuned"
            assert identify_daisy() == "007"
            shutil.copytree(entry, cache / entry.name)
        wait_until(lambda: "untuned" not in service.get("/model")["runs_as"])
        assert identify_daisy() == "007"
    finally:
        service.stop()


def test_the_readmes_commands_run_as_written(model_cache, tmp_path):
    readme = (ROOT / "README.md").read_text()
    script = next(block for block in readme.split("```") if "cow()" in block).removeprefix("sh")
    (play,) = re.findall(r"run.py serve --play ([\w./]+)", readme)
    for name in ("examples", ".venv"):
        (tmp_path / name).symlink_to(ROOT / "examples" if name == "examples" else sys.prefix)
    service = Service(
        tmp_path / "herdsight-data", flags=["--play", play], api_key=None, detector_size=256
    )
    with service:
        script = script.replace(":8000", f":{service.port}").replace(
            "curl ", "curl -sf --noproxy '*' "
        )
        subprocess.run(
            ["sh", "-ec", script],
            cwd=tmp_path,
            env=build_environment(detector_size=256),
            check=True,
        )
        service.http.headers["Authorization"] = (
            f"Bearer {(service.data / 'api-key').read_text().strip()}"
        )
        assert [cow["tag"] for cow in service.list_items("/gallery")] == ["007", "008", "009"]
        assert wait_until(lambda: service.list_items("/sightings", unknown=False), 180)
        assert [stream["name"] for stream in service.list_items("/streams")] == ["lane.mp4"]


@pytest.mark.slow
def test_the_version_is_that_of_pyproject():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_command("--version").stdout == f"herdsight {version}\n"
