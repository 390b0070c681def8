"""Monitors free disk space. Snapshots stop first, to leave space for photos and sightings."""

import logging
import shutil
from pathlib import Path

log = logging.getLogger(__name__)


def get_free_bytes(directory: Path) -> int:
    return shutil.disk_usage(directory).free


class DiskMonitor:
    def __init__(self, directory: Path, reserve_megabytes: float) -> None:
        self._directory, self._reserve_megabytes = directory, reserve_megabytes
        self._was_full = False

    def is_nearly_full(self) -> bool:
        is_full = get_free_bytes(self._directory) < self._reserve_megabytes * 10**6
        if is_full != self._was_full:
            log.warning(
                "%s", self._warning if is_full else "The disk has room again: keeping snapshots"
            )
        self._was_full = is_full
        return is_full

    def list_warnings(self) -> list[str]:
        return [self._warning] if self.is_nearly_full() else []

    @property
    def _warning(self) -> str:
        return f"The disk has under {self._reserve_megabytes:g} MB free, so no snapshots are kept"
