"""Finds the programs that the tests drive. Run as a module, it fetches the missing ones."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

_FETCHED = Path(sys.prefix, "programs")
_PACKAGES = {  # each program, and where conda-forge has it
    **{name: name for name in ("mediamtx", "ffmpeg", "mosquitto", "nginx", "docker-compose")},
    "initdb": "postgresql",
    "minio": "minio-server",
}
_WILDLIFE_DATASETS = "wildlife-datasets==1.0.9"


def _search_path(name):
    directories = [
        os.environ["PATH"],
        "/usr/sbin",
        *Path("/usr/lib/postgresql").glob("*/bin"),
        *_FETCHED.glob("*/*bin"),
    ]
    return shutil.which(name, path=os.pathsep.join(map(str, directories)))


def find_program(name):
    assert _search_path(name), f"{name} is missing: run the tests with `python3 run.py test`"
    return _search_path(name)


def install_wildlife_datasets():
    """Apart and without its requirements, since one is the OpenCV build that needs libGL."""
    if not (directory := _FETCHED / "wildlife-datasets").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", directory]
        pip.append("--no-warn-conflicts")  # pip would compare this folder with the main packages
        subprocess.run([*pip, "pyinaturalist==0.21.1"], check=True)  # it clashes with Schemathesis
        subprocess.run([*pip, "--no-deps", _WILDLIFE_DATASETS], check=True)
    return directory


async def _install_package(name):
    print(f"Installing {name} from conda-forge into {_FETCHED}", flush=True)
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], [name], virtual_packages=machine)
    await rattler.install(packages, _FETCHED / name)


if __name__ == "__main__":
    for needed, package in _PACKAGES.items():
        if not _search_path(needed):
            asyncio.run(_install_package(package))
    install_wildlife_datasets()
