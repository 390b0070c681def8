"""Sets up `.venv` if it has to, then runs herdsight or its tests.

python3 run.py serve [FLAGS]        or any other herdsight command
python3 run.py test [PYTEST FLAGS]
python3 run.py install EXTRA...     adds extras of pyproject.toml, such as train or postgres
"""

from __future__ import annotations  # this file also runs on a farm's older Python

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV, UV_VENV, PINS = ROOT / ".venv", ROOT / ".uv", ROOT / "constraints.txt"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
SITE_PACKAGES = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
TORCH_INDEX_TIMEOUT_SECONDS = 8


def run_command(*command: str | Path) -> None:
    subprocess.run([str(part) for part in command], cwd=ROOT, check=True, stdout=sys.stderr)


def find_uv() -> str:
    """Return the path of the pinned uv, which is installed on first use."""
    if not (uv := shutil.which("uv", path=UV_VENV / SCRIPTS)):
        run_command(sys.executable, "-m", "venv", "--clear", UV_VENV)
        run_command(UV_VENV / SCRIPTS / "python", "-m", "pip", "install", "-qc", PINS.name, "uv")
    return uv or str(UV_VENV / SCRIPTS / "uv")


def create_venv() -> None:
    """Create `.venv`, or rebuild it if its Python is missing or not that of `.python-version`."""
    expected = (ROOT / ".python-version").read_text().strip()
    check = f"import sys; sys.exit(not sys.version.startswith('{expected}.'))"
    python = shutil.which("python", path=VENV / SCRIPTS)
    if not python or subprocess.call([python, "-ISc", check]):
        run_command(find_uv(), "venv", "--clear", "--seed", "--python", expected, VENV)


def select_torch_backend(install_command: list[str]) -> list[str]:
    """Return uv's flags for the torch build that suits this machine.

    Without a GPU that saves 4 GB of CUDA, but it needs PyTorch's own index. An empty
    `UV_TORCH_BACKEND`, or an index that does not answer, gives the package index's build.
    """
    if not (backend := os.environ.pop("UV_TORCH_BACKEND", "auto")):
        return []
    flags = ["--torch-backend", backend]
    try:
        subprocess.run(
            [*install_command, *flags, "--dry-run", "--no-deps", "torch", "torchvision"],
            cwd=ROOT,
            env={**os.environ, "UV_HTTP_RETRIES": "0"},
            timeout=TORCH_INDEX_TIMEOUT_SECONDS,
            capture_output=True,
            check=True,
        )
    except subprocess.SubprocessError:
        print("PyTorch's index is unreachable: installing the build with CUDA.", file=sys.stderr)
        return []
    return flags


def install_extras(*requested: str) -> None:
    """Install `requested` beside the extras of earlier calls. Needs no network if all are there."""
    record = VENV / "herdsight-install.json"
    installed = json.loads(record.read_text()) if record.exists() else {}
    extras = {*requested, *installed.get("extras", [])}
    # The two builds of onnxruntime overwrite each other, so only one is ever installed.
    has_gpu_runtime = any(VENV.glob(f"{SITE_PACKAGES}/onnxruntime_gpu-*"))
    extras = extras - {"serve"} | {"gpu"} if has_gpu_runtime or "gpu" in extras else extras
    state = {
        "extras": sorted(extras),
        "pins": hashlib.sha256(
            PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
        ).hexdigest(),
        # herdsight runs this when a job or command first needs the training libraries.
        "command": [str(VENV / SCRIPTS / "python"), str(ROOT / "run.py"), "install"],
    }
    create_venv()
    if installed == state and record.exists():
        return
    if "gpu" in extras and not has_gpu_runtime:
        run_command(find_uv(), "pip", "uninstall", "--python", VENV, "onnxruntime")
    command = [find_uv(), "pip", "install", "--python", str(VENV), "-c", PINS.name]
    if extras & {"train", "cpu", "gpu"}:
        command += select_torch_backend(command)
    run_command(*command, "-e", f".[{','.join(sorted(extras))}]")
    record.write_text(json.dumps(state))


def main(arguments: list[str]) -> None:
    # Modules are compiled at first use, and without a cache that adds seconds to every start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if arguments[:1] == ["install"]:
        return install_extras("serve", *arguments[1:])
    if arguments[:1] == ["test"]:
        install_extras("serve", "train", "dev")
        os.chdir(ROOT)
        run_command(VENV / SCRIPTS / "python", "-m", "tests.support.programs")
        command = [str(VENV / SCRIPTS / "pytest"), *arguments[1:]]
    else:
        install_extras("serve")
        command = [str(VENV / SCRIPTS / "herdsight"), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError:
        sys.exit("Set-up failed: see the message above. Run the command again to continue.")
