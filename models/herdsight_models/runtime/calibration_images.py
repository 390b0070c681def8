"""Libraries' sample photos, whose real textures complement generated ones in int8 calibration."""

import shutil
from importlib.util import find_spec
from pathlib import Path

_PREFIX = "everyday-"


def list_calibration_images(directory: Path) -> list[Path]:
    """Prefer the copies in `directory`, then Ultralytics' samples, then scikit-learn's."""
    if copies := sorted(directory.glob(f"{_PREFIX}*.jpg")):
        return copies
    package = find_spec("ultralytics") or find_spec("sklearn")
    assert package and package.origin
    return sorted(Path(package.origin).parent.rglob("*.jpg"))


def copy_calibration_images(directory: Path) -> None:
    """Copy the samples, so that `directory` calibrates alike without Ultralytics installed."""
    for photo in list_calibration_images(directory):
        shutil.copyfile(photo, directory / f"{_PREFIX}{photo.name}")
