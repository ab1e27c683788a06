"""Keeps a module that is never used out of an agent's memory."""

import importlib
import sys
from types import ModuleType


def import_without(module: str, unused: str) -> None:
    """Whoever imports `unused` later, such as a user's sensor, gets the real one."""
    if unused not in sys.modules:
        sys.modules[unused] = ModuleType(unused)
        try:
            importlib.import_module(module)
        finally:
            del sys.modules[unused]
