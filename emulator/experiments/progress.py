"""Shows how far an experiment has come."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

# Told how many steps are done, and of how many.
Meter = Callable[[int, int], None]

_LINE_EVERY_S = 10


def silent(done: int, total: int) -> None:
    """The meter for callers that want none."""


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Meter]:
    """A bar on standard error; where that is no terminal, a line now and then."""
    if not sys.stderr.isatty():
        yield _lines(title)
        return
    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _lines(title: str) -> Meter:
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if done == total or time.monotonic() - last >= _LINE_EVERY_S:
            last = time.monotonic()
            print(f"{title}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return show
