"""Tells whether a reading of the monotonic clock that was saved to disk still means anything."""

import functools
import os
from pathlib import Path


@functools.cache
def clock_id() -> str:
    """Equal for processes that share a monotonic clock. Only Linux says which those are."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_bytes().decode().strip()
    except OSError:
        return os.urandom(16).hex()
