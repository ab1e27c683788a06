"""Writes files, whole or not at all. Needs the standard library alone, as on a Pi."""

import contextlib
import csv
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from node_agent.errors import RootwardError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@contextlib.contextmanager
def _replacing(path: Path, private: bool = False) -> Iterator[TextIO]:
    """A crash or a full disk leaves what was there before. A pipe or device is written to."""
    real = path.resolve()
    special = path.exists() and not path.is_file()
    draft = path if special else real.with_name(f".{real.name}.{os.getpid()}.new")
    opener = functools.partial(os.open, mode=0o600 if private else 0o666)
    try:
        if not special:
            # One that a crash left would keep its mode.
            draft.unlink(missing_ok=True)
        with open(draft, "w", newline="", encoding="utf-8", opener=opener) as file:
            yield file
            if not special:
                file.flush()
                os.fsync(file.fileno())
                draft.replace(real)
    except OSError as error:
        raise RootwardError(f"{path}: {error.strerror}; make room, or write elsewhere") from None
    finally:
        if not special:
            with contextlib.suppress(OSError):
                draft.unlink()


def write_text(path: Path, text: str, private: bool = False) -> None:
    """Only its owner can read a `private` file, from the moment that it is made."""
    with _replacing(path, private) as file:
        file.write(text)


def write_bytes(path: Path, content: bytes) -> None:
    with _replacing(path) as file:
        file.buffer.write(content)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    write_verbatim_csv(path, header, ([as_cell(value) for value in row] for row in rows))


def write_verbatim_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """For rows whose text is already safe in a spreadsheet."""
    with verbatim_csv(path, header) as write:
        write(rows)


@contextlib.contextmanager
def verbatim_csv(
    path: Path, header: Sequence[str]
) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Gives a function that adds rows."""
    with _replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(header)
        yield writer.writerows


def as_cell(value: Any) -> Any:
    return "'" + value if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
