"""Opens the user's files, gzipped or not, within limits; and guards them against our output."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from node_agent.errors import BadInput

MAX_LINE_BYTES = 8 * 2**20


def suffix(path: Path) -> str:
    """The extension that tells the format: the one before `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path, encoding: str | None = None, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Whatever goes wrong in reading becomes a BadInput."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    codec = "utf-8-sig" if encoding in (None, "utf-8") else encoding
    how = {"mode": "rb"} if binary else {"mode": "rt", "encoding": codec, "newline": ""}
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path}: not a regular file; name the file itself")
        with opener(path, **how) as file:
            yield file
    except UnicodeError:
        raise not_text(path, encoding) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: not a whole gzip file ({error}); copy or pack it again") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path") from None


def not_text(path: Path, encoding: str | None = None) -> BadInput:
    return BadInput(
        f"{path}: not {(encoding or 'utf-8').upper()} text; set `encoding` to the file's, such as "
        '"cp1252" or "utf-16", or save it as UTF-8, or end its name in .gz if it is gzipped'
    )


def over_limit(path: Path, limit: str) -> BadInput:
    return BadInput(f"{path}: over the limit of {limit}; use a part of it")


def check_size(path: Path, max_bytes: int, max_lines: int | None = None) -> None:
    """Refuse a file that is too large before any of it is parsed. The limits are of its content."""
    size = feeds = returns = 0
    with opened(path, binary=True) as file:
        on_disk = path.stat().st_size
        while block := file.read(MAX_LINE_BYTES):
            size += len(block)
            if max(size, on_disk) > max_bytes:
                raise over_limit(path, f"{max_bytes >> 20:,} MB")
            if max_lines is None:
                continue
            if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
                raise BadInput(f"{path}: a line is over {MAX_LINE_BYTES >> 20} MB; is it a table?")
            feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
            if max(feeds, returns) > max_lines + 1:
                raise over_limit(path, f"{max_lines:,} rows")


def check_output(path: Path, inputs: Iterable[Path | None], force: bool) -> None:
    """An input is never written over, and another file only when asked."""
    if not path.parent.is_dir():
        raise BadInput(f"{path}: no folder {path.parent}; create it first")
    if not path.exists():
        return
    if any(each and each.exists() and path.samefile(each) for each in inputs):
        raise BadInput(f"{path} is an input of this command; write to another file")
    if path.is_dir():
        raise BadInput(f"{path} is a folder; name a file in it")
    if not force:
        raise BadInput(f"{path} exists; write to another file, or replace it with --force")
