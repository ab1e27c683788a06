"""Tells the next agent that this one had readings which its disk refused."""

import contextlib
import hashlib
import os
from pathlib import Path


class FailingMark:
    """An empty file beside the spool, which takes no room on a full disk.

    On a read-only disk it goes to a folder in memory, which lasts until the host reboots.
    """

    def __init__(self, spool: Path) -> None:
        name = hashlib.sha256(os.fsencode(spool.absolute())).hexdigest()[:16]
        self._on_disk = spool.with_name(f"{spool.name}.failing")
        # systemd clears what a service has left in /dev/shm, but can keep a folder for it.
        memory = Path(os.environ.get("RUNTIME_DIRECTORY", "/dev/shm"))
        self._in_memory = memory / f"rootward-{name}.failing"

    def is_set(self) -> bool:
        return self._on_disk.exists() or self._in_memory.exists()

    def set(self) -> None:
        try:
            self._on_disk.touch()
        except OSError:
            with contextlib.suppress(OSError):
                self._in_memory.touch(0o600)

    def clear(self) -> None:
        """Raises OSError if the disk refuses."""
        self._on_disk.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._in_memory.unlink()
