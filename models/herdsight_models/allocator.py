"""Controls glibc's malloc arenas, which retain freed memory per thread. No-ops on another libc."""

import ctypes
import os
import platform

_GLIBC = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def limit_malloc_arenas() -> None:
    """Allow one arena per core instead of eight. Call it before threads are started."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, os.process_cpu_count() or 1)


def release_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
