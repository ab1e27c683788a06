"""Compiles the kernels with Numba, and keeps the machine code on disk."""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba.extending

from node_agent.model import rule

Function = TypeVar("Function", bound=Callable[..., Any])

# Its type hints lack the settings and options used here.
_numba: Any = numba

# Numba checks only the file of the cached function, not the files of those that it calls.
_MODEL = sorted(Path(rule.__file__).parent.glob("*.py"))
_PHYSICAL = sorted(Path(__file__).with_name("physical").glob("*.py"))
_SOURCES = (*_MODEL, *_PHYSICAL, Path(__file__), Path(__file__).with_name("paper") / "kernel.py")

# Kernels allocate nothing, so they can do without reference counts, which would cost more than
# the model's own arithmetic. None of them can divide by zero.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inner(function: Function) -> Function:
    """Let compiled code call a function, which stays plain Python for others. Inlining saves 6%."""
    _numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def called(function: Function) -> Function:
    """As `inner`, for code that would take long to compile if it were all inlined."""
    _numba.extending.register_jitable(no_cpython_wrapper=True, **_OPTIONS)(function)
    return function


def entry(function: Function) -> Function:
    """Compile at the first call from Python, unless the cache has it."""
    folder, theirs = cache_folder(), _numba.config.CACHE_DIR
    _numba.config.CACHE_DIR = str(folder)
    try:
        compiled = _numba.njit(cache=folder is not None, **_OPTIONS)(function)
    finally:
        _numba.config.CACHE_DIR = theirs
    # Before it looks in the cache, Numba loads its whole library and compiles its allocator, which
    # takes 45 MB. Cached kernels use neither, and compiling loads both anyway.
    with contextlib.suppress(AttributeError):
        compiled._cache.load_overload = compiled._cache._load_overload
    if folder:
        lock = folder / f"{function.__module__}.{function.__name__}.lock"
        compiled.compile = functools.partial(_in_turn, lock, compiled.compile)
    if sys.stderr and sys.stderr.isatty() and not (folder and _is_cached(folder, function)):
        # Only a person who waits is told, so that a script's output does not depend on the cache.
        compiled.compile = functools.partial(_announced, compiled.compile)
    return cast(Function, compiled)


def _is_cached(folder: Path, function: Callable[..., Any]) -> bool:
    module = function.__module__.rpartition(".")[2]
    return any(folder.rglob(f"{module}.{function.__name__}-*.nbi"))


def _announced(compile_anew: Callable[[Any], Any], signature: Any) -> Any:
    later = "later commands reuse it" if cache_folder() else "there is no folder to keep it in"
    logging.getLogger("rootward").info(f"compiling a part of the planner; {later}")
    return compile_anew(signature)


def _in_turn(lock: Path, compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
    """Of processes that start together, one compiles, and the others then find it in the cache."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            fcntl.lockf(held.enter_context(lock.open("w")), fcntl.LOCK_EX)
        return compile_or_load(signature)


@functools.cache
def cache_folder() -> Path | None:
    """A folder named for the kernels' source, outside the install. None if it is read-only."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:16]
    try:
        base = _numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(base, "rootward", f"kernel-{digest}")
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
