"""This host's clock, and whether a reading of it that was saved to disk still means anything."""

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path

# On Linux, only CLOCK_BOOTTIME goes on while the host sleeps. On macOS, CLOCK_MONOTONIC does.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

# Seconds on a clock that is never set, and that runs through a suspend.
uptime: Callable[[], float] = functools.partial(time.clock_gettime, _CLOCK)


@functools.cache
def clock_id() -> str:
    """Equal for processes that share `uptime`. Only Linux says which those are."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_bytes().decode().strip()
    except OSError:
        return os.urandom(16).hex()
