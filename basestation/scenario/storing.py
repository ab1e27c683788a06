"""Stores a scenario with copies of its data and code, so that its folder runs wherever it is moved.

Files of passwords and keys are named, and never copied.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from basestation.common.version import VERSION
from basestation.common.writing import write_text
from basestation.scenario.keys import KEYS
from node_agent.errors import RootwardError
from node_agent.runtime import usercode

SCENARIO, INPUTS = "scenario.toml", "inputs"
# Of the files that stay outside, in the format of sha256sum.
OUTSIDE = f"{INPUTS}/outside.sha256"
MAX_COPIED_BYTES = 16 * 2**20

_HEADING = "# Written by Rootward"
_CODE = {key.name for key in KEYS if key.code}


def store_scenario(
    tables: dict[str, Any],
    folder: Path,
    name: str = SCENARIO,
    digests: Mapping[str, str] | None = None,
) -> None:
    """`tables` are those of `to_tables`.

    `digests` are the `input_digests` of a run that began earlier. Other contents are not copied.
    """

    def store(source: Path) -> str:
        if digests is None:
            return _store_file(source, folder)
        ran_with = digests.get(str(source))
        return _store_file(source, folder, ran_with) if ran_with else str(source)

    text = tomli_w.dumps(_with_files(tables, store))
    write_text(folder / name, f"{_HEADING} {VERSION}.\n{text}")


def input_digests(tables: dict[str, Any]) -> dict[str, str]:
    """Of the data and code that the scenario names, by their paths."""
    digests = {}

    def note(source: Path) -> str:
        if digest := _digest(source):
            digests[str(source)] = digest
        return str(source)

    _with_files(tables, note)
    return digests


def is_stored(path: Path) -> bool:
    """Whether Rootward wrote this scenario file, and not its user."""
    return path.read_bytes().startswith(_HEADING.encode())


def store_value(key: str, value: Any, folder: Path) -> Any:
    """The value that a key has within the folder."""
    return _with_file(key, value, lambda source: _store_file(source, folder))


def _with_files(tables: dict[str, Any], rename: Callable[[Path], str]) -> dict[str, Any]:
    def renamed(table: Any) -> Any:
        if isinstance(table, list):
            return list(map(renamed, table))
        if not isinstance(table, dict):
            return table
        return {key: _with_file(key, value, rename) for key, value in table.items()}

    return {title: renamed(table) for title, table in tables.items()}


def _with_file(key: str, value: Any, rename: Callable[[Path], str]) -> Any:
    """Only data files and code count."""
    if key == "file":
        return rename(Path(value))
    if key in _CODE and isinstance(value, str) and usercode.is_reference(value):
        file, _, name = value.rpartition(":")
        return f"{rename(Path(file))}:{name}"
    return value


def _store_file(source: Path, folder: Path, ran_with: str | None = None) -> str:
    """A file that has lost the digest `ran_with` stays outside, unless it was copied before."""
    present = _digest(source)
    digest = ran_with or present
    if digest is None:
        # A deployed basestation has none of the workstation's files, and can only name them.
        return str(source)
    is_unchanged = present == digest
    if is_unchanged and source.resolve().is_relative_to(folder.resolve()):
        return str(source.resolve().relative_to(folder.resolve()))
    copy = Path(INPUTS, source.name)
    if _digest(folder / copy) not in (None, digest):
        copy = Path(INPUTS, digest[:12], source.name)
    try:
        (folder / INPUTS).mkdir(exist_ok=True)
        if _digest(folder / copy) != digest:
            if not is_unchanged or _stays_outside(source):
                _note_outside(folder, source, digest)
                return str(source.absolute())
            (folder / copy).parent.mkdir(exist_ok=True)
            # A file that is closed to others stays so.
            (folder / copy).touch(source.stat().st_mode & 0o666 | 0o600)
            shutil.copyfile(source, folder / copy)
        _note_outside(folder, source, None)
    except OSError as error:
        raise RootwardError(
            f"{source} cannot be copied to {folder} ({error.strerror}); make room, or choose "
            "another --out"
        ) from None
    return str(copy)


def _stays_outside(source: Path) -> bool:
    """Code that looks for files beside itself would not find them beside a copy."""
    if source.stat().st_size > MAX_COPIED_BYTES:
        return True
    return source.suffix == ".py" and b"__file__" in source.read_bytes()


def note_changed_inputs(folder: Path) -> None:
    """For the folder of a scenario file, which may be a stored one."""
    for path, digest in _outside(folder).items():
        if _digest(Path(path)) not in (None, digest):
            logging.getLogger("rootward").warning(
                f"{path} has changed since {folder} was written, so the results may differ"
            )


def _note_outside(folder: Path, source: Path, digest: str | None) -> None:
    """Without a digest, the file is no longer outside."""
    if digest or (folder / OUTSIDE).exists():
        known = _outside(folder) | {str(source.absolute()): digest}
        lines = (f"{each}  {path}\n" for path, each in known.items() if each)
        write_text(folder / OUTSIDE, "".join(lines))


def _outside(folder: Path) -> dict[str, str]:
    if not (folder / OUTSIDE).is_file():
        return {}
    lines = (folder / OUTSIDE).read_text(encoding="utf-8", errors="replace").splitlines()
    return {path: digest for digest, _, path in (line.partition("  ") for line in lines)}


def _digest(path: Path) -> str | None:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
