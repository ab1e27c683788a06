"""Loads what a user names as `file.py:name`. The path never comes from the network."""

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
    return digest_of(read(reference))


def digest_of(content: bytes) -> str:
    # It loads OpenSSL, which would add almost 4 MB to a sensor's process.
    import hashlib

    return hashlib.sha256(content).hexdigest()[:16]


def read(reference: str, wanted: str = "") -> bytes:
    """The file's content. `wanted` is the digest of the basestation's copy."""
    path = split(reference)[0]
    code = path.read_bytes()
    if wanted not in ("", digest_of(code)):
        raise BadInput(
            f"{path} differs from the basestation's copy; put the same file on both, and run again"
        )
    return code


def load(reference: str, wanted: str = "") -> Any:
    """A file runs once in a process for each content that it has.

    The file is read once, so the code that runs is the code that was compared with `wanted`.
    """
    code = read(reference, wanted)
    place = digest_of(bytes(split(reference)[0].resolve()))
    return run(reference, code, f"rootward_user_{place}_{digest_of(code)}")


def run(reference: str, code: bytes, module_name: str) -> Any:
    """What the reference names, in a module that is made from `code` unless it exists."""
    file, _, name = reference.rpartition(":")
    path = Path(file)
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec is not None
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            # Not the loader: its bytecode cache misses an edit made within the same second.
            exec(compile(code, str(path), "exec"), vars(module))
        except FAILURES as error:
            del sys.modules[module_name]
            message = f"{path}: loading it raised {describe(error)}"
            if isinstance(error, ModuleNotFoundError):
                message += "; install it, or put it on PYTHONPATH"
            raise BadInput(message) from error
    try:
        return getattr(sys.modules[module_name], name)
    except AttributeError:
        raise BadInput(f"{path} defines no {name!r}; check the name after the colon") from None


def describe(error: BaseException) -> str:
    """An exception from users' code, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]
