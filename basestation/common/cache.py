"""Where files are kept that can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """It may not exist yet. Raises RuntimeError if the user has no home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rootward")
