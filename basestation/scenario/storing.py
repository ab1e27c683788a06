"""Stores a scenario with copies of its data and code, so that its folder runs wherever it is moved.

Files of passwords and keys are named, and never copied.
"""

import hashlib
import logging
import shutil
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


def store_scenario(tables: dict[str, Any], folder: Path, name: str = SCENARIO) -> None:
    """`tables` are those of `to_tables`."""

    def with_copies(table: Any) -> Any:
        if isinstance(table, list):
            return list(map(with_copies, table))
        if not isinstance(table, dict):
            return table
        return {key: store_value(key, value, folder) for key, value in table.items()}

    text = tomli_w.dumps({title: with_copies(table) for title, table in tables.items()})
    write_text(folder / name, f"{_HEADING} {VERSION}.\n{text}")


def is_stored(path: Path) -> bool:
    """Whether Rootward wrote this scenario file, and not its user."""
    return path.read_bytes().startswith(_HEADING.encode())


def store_value(key: str, value: Any, folder: Path) -> Any:
    """The value that a key has within the folder. Only data files and code are copied."""
    if key == "file":
        return _store_file(Path(value), folder)
    if key in _CODE and isinstance(value, str) and usercode.is_reference(value):
        file, _, name = value.rpartition(":")
        return f"{_store_file(Path(file), folder)}:{name}"
    return value


def _store_file(source: Path, folder: Path) -> str:
    """A deployed basestation has none of the workstation's files, and can only name them."""
    if not source.is_file():
        return str(source)
    if source.resolve().is_relative_to(folder.resolve()):
        return str(source.resolve().relative_to(folder.resolve()))
    try:
        (folder / INPUTS).mkdir(exist_ok=True)
        digest = _digest(source)
        if _stays_outside(source):
            known = _outside(folder) | {str(source.absolute()): digest}
            lines = (f"{each}  {path}\n" for path, each in known.items())
            write_text(folder / OUTSIDE, "".join(lines))
            return str(source.absolute())
        copy = Path(INPUTS, source.name)
        if (folder / copy).exists() and _digest(folder / copy) != digest:
            copy = Path(INPUTS, digest[:12], source.name)
        if not (folder / copy).exists() or _digest(folder / copy) != digest:
            (folder / copy).parent.mkdir(exist_ok=True)
            # A file that is closed to others stays so.
            (folder / copy).touch(source.stat().st_mode & 0o666 | 0o600)
            shutil.copyfile(source, folder / copy)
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
        if Path(path).is_file() and _digest(Path(path)) != digest:
            logging.getLogger("rootward").warning(
                f"{path} has changed since {folder} was written, so the results may differ"
            )


def _outside(folder: Path) -> dict[str, str]:
    if not (folder / OUTSIDE).is_file():
        return {}
    lines = (folder / OUTSIDE).read_text(encoding="utf-8", errors="replace").splitlines()
    return {path: digest for digest, _, path in (line.partition("  ") for line in lines)}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
