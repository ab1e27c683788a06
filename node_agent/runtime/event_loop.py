"""Runs a program's main coroutine."""

import asyncio
import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from node_agent.errors import RootwardError
from node_agent.runtime import console

try:
    from uvloop import new_event_loop
except ImportError:
    from asyncio import new_event_loop  # type: ignore[assignment]

T = TypeVar("T")

_SIGNAL_S = 0.5


def run(main: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C and SIGTERM cancel `main`, and raise KeyboardInterrupt once it has cleaned up.

    It also works where a loop already runs, as in a notebook.
    """
    loop = new_event_loop()
    task = loop.create_task(main)

    def cancel(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)

    def complete() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.get_loop().run_until_complete(task)

    on_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, cancel) for n in (signal.SIGINT, signal.SIGTERM) if on_main}
    try:
        with ThreadPoolExecutor(1) as thread:
            done = thread.submit(complete)
            # Only this thread runs signal handlers, and a signal may have woken another.
            while not wait([done], _SIGNAL_S).done:
                pass
            return done.result()
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    except ExceptionGroup as group:
        raise _cause(group) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def as_service(name: str) -> Iterator[None]:
    """Around a program that systemd runs: plain log lines, one-line errors and a quiet stop."""
    console.restart_in_utf8()
    console.guard_streams().on_loss = lambda error: console.note_loss(name, error, going_on=True)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        with console.encodable_names():
            yield
    except RootwardError as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        pass


def _cause(group: ExceptionGroup[Exception]) -> Exception:
    """Task groups wrap errors. Users' errors come out alone; bugs keep their group."""
    known, others = group.split((RootwardError, OSError))
    if others or not known:
        return group
    first = known.exceptions[0]
    return _cause(first) if isinstance(first, ExceptionGroup) else first
