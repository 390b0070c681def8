"""Optional dependencies. In an environment that run.py made, they are installed on first use."""

import importlib
import json
import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from herdsight_models.errors import NoTorchError

INSTALL_RECORD = Path(sys.prefix, "herdsight-install.json")

log = logging.getLogger(__name__)


def can_train() -> bool:
    """Return whether the training libraries are installed or can be."""
    return find_spec("torch") is not None or INSTALL_RECORD.exists()


def require_torch(task: str) -> None:
    if not can_train():
        raise NoTorchError(
            f"{task} needs torch, and this installation only serves: "
            "install herdsight again with the extra 'cpu'"
        )


def needs_training_install() -> bool:
    # The record is written last, so it also reveals an interrupted installation.
    if not INSTALL_RECORD.exists():
        return False
    return not {"train", "cpu", "gpu"} & set(json.loads(INSTALL_RECORD.read_text())["extras"])


def install_training_libraries(task: str) -> None:
    """Install them if necessary, with the installer's progress on stderr."""
    require_torch(task)
    if not needs_training_install():
        return
    log.info("Installing the training libraries, since %s needs them. This happens once.", task)
    with FileLock(INSTALL_RECORD.with_suffix(".lock")):
        command = [*json.loads(INSTALL_RECORD.read_text())["command"], "train"]
        if subprocess.call(command, stdin=subprocess.DEVNULL):
            raise NoTorchError(
                f"{task} needs the training libraries, and installing them failed: "
                "check the network and the free disk space, and try again"
            )
    importlib.invalidate_caches()
