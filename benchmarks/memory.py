import re
from pathlib import Path


def read_peak_megabytes(pid: int | str = "self") -> float:
    """The most memory that a process has had resident. Linux only."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024e-6
