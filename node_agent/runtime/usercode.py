"""Loads what a user names as `file.py:name`. The path never comes from the network."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from node_agent.errors import BadInput

# What users' code may raise, `sys.exit` included.
FAILURES = (Exception, SystemExit)


def is_reference(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def split(reference: str) -> tuple[Path, str]:
    if not is_reference(reference):
        raise BadInput(f"{reference!r} does not name Python code: write it as file.py:name")
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise BadInput(f"{file}: no such file; check the path in {reference!r}")
    return Path(file), name


def digest(reference: str) -> str:
    return _digest(split(reference)[0].read_bytes())


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:16]


def load(reference: str, wanted: str = "") -> Any:
    """A file runs once in a process for each content that it has.

    `wanted` is the digest of the basestation's copy. The file is read once, so the code that runs
    is the code that was compared.
    """
    path, name = split(reference)
    code = path.read_bytes()
    if wanted not in ("", _digest(code)):
        raise BadInput(
            f"{path} differs from the basestation's copy; put the same file on both, and run again"
        )
    place = hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]
    module_name = f"rootward_user_{place}_{_digest(code)}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec is not None
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            # Not the loader: its bytecode cache misses an edit made within the same second.
            exec(compile(code, str(path), "exec"), vars(module))
        except FAILURES as error:
            del sys.modules[module_name]
            fix = "; install it, or put it on PYTHONPATH" * isinstance(error, ModuleNotFoundError)
            raise BadInput(f"{path}: loading it raised {describe(error)}{fix}") from error
    try:
        return getattr(sys.modules[module_name], name)
    except AttributeError:
        raise BadInput(f"{path} defines no {name!r}; check the name after the colon") from None


def describe(error: BaseException) -> str:
    """An exception from users' code, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]
