"""Digests of the code that a measurement rests on: Rootward's, and what a user's file imports."""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

_OWN = ("node_agent", "basestation", "emulator")
_INSTALLED = {"site-packages", "dist-packages"}


@functools.cache
def rootward_version() -> str:
    """From the source, since the version number stays the same between releases."""
    top = Path(__file__).parents[2]
    return _digest(_sources(top / package for package in _OWN))


def imported_modules(file: Path) -> dict[str, str]:
    """A digest for each module or package that import statements lead to. No code is run.

    An installed library counts as a whole, but what it imports in turn does not.
    """
    digests: dict[str, str] = {}
    unread = [file]
    while unread:
        for name in _imports(unread.pop()) - {*sys.stdlib_module_names, *_OWN, "rootward"}:
            if name not in digests and (sources := _sources(_places(name, file.parent))):
                digests[name] = _digest(sources)
                unread += [source for source in sources if _INSTALLED.isdisjoint(source.parts)]
    return digests


def _imports(file: Path) -> set[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return set()
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names} - {"__main__"}


def _places(name: str, folder: Path) -> list[Path]:
    """The user's folder counts too, since their file may add it to `sys.path`."""
    spec = PathFinder.find_spec(name, [str(folder)])
    if spec is None or spec.origin is None:
        spec = importlib.util.find_spec(name) or spec
    if spec is None:
        return []
    if spec.submodule_search_locations:
        return [Path(place) for place in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec.origin else []


def _sources(places: Iterable[Path]) -> list[Path]:
    found = (sorted(place.rglob("*.py")) if place.is_dir() else [place] for place in places)
    return [file for files in found for file in files if file.is_file()]


def _digest(files: list[Path]) -> str:
    each = (hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(each)).hexdigest()[:20]
