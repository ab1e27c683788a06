"""Keeps a program's standard streams and its locale from breaking it."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from node_agent.errors import BadInput


class GuardedFile(io.FileIO):
    """A standard stream whose writes never raise, so no `print` can fail the work around it.

    Each write is tried, since a full disk may get room again. `on_loss` hears of the first failure.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.lost: OSError | None = None
        self.on_loss: Callable[[OSError], None] = lambda error: None

    def write(self, data: Any) -> int:
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            if self.lost is None:
                self.lost = error
                self.on_loss(error)
            return len(data)


def guard_streams() -> GuardedFile:
    """Gives standard output. What a stream's encoding lacks is written as an escape."""
    # A closed stream's number would go to the next file opened, and so would what is printed.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    output = GuardedFile(1)
    sys.stdout, sys.stderr = _as_text(output, sys.stdout), _as_text(GuardedFile(2), sys.stderr)
    return output


def _as_text(output: GuardedFile, before: TextIO | None) -> TextIO:
    prompt = any(getattr(before, name, False) for name in ("line_buffering", "write_through"))
    encoding = before.encoding if before else "utf-8"
    buffer = io.BufferedWriter(output)
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=prompt)


def note_loss(name: str, error: OSError, *, going_on: bool) -> None:
    """A reader that has had enough, such as `head`, is no news unless the program goes on."""
    if going_on or error.errno != errno.EPIPE:
        outcome = "going on without it" if going_on else "the output is incomplete"
        print(f"{name}: standard output: {error.strerror}; {outcome}", file=sys.stderr)


def restart_in_utf8() -> None:
    """In an ASCII locale, Python can neither read an accented argument nor open such a file.

    Only its UTF-8 mode cures that, which is chosen at the start. Children inherit it.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})


@contextlib.contextmanager
def encodable_names() -> Iterator[None]:
    """For an argument that is not in the locale's encoding, or a path that cannot be put in it."""
    try:
        yield
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 40) : error.end + 40]
        raise BadInput(
            f"{near!r} is not valid {error.encoding} text; give names in UTF-8, in a UTF-8 locale"
        ) from None
