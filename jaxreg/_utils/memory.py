"""The amount of memory that this process may use."""

import contextlib
import os
from functools import cache
from pathlib import Path

DEFAULT_MEMORY_LIMIT_BYTES = 2**34  # assumed if the system reports no limit


@cache
def get_memory_limit() -> int:
    """Return the smaller of the physical memory and the cgroup limit, in bytes."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits, default=DEFAULT_MEMORY_LIMIT_BYTES)
