"""The `rootward` command as a process: its locale, and output that nobody can take.

A command stops as on Ctrl-C once its standard output fails, so `rootward watch | head` ends.
The basestation goes on, since its rounds belong to the log.
"""

import signal
import sys
import threading
from typing import Any

import click

from basestation.cli.options import Program
from node_agent.runtime import console

_SERVICES = ("basestation",)


class Process(Program):
    _output: console.Output | None = None
    _running: click.Context | None = None
    _is_service = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        console.restart_in_utf8()
        self._output = console.guard_streams()
        self._output.on_loss = self._on_loss
        try:
            return super().__call__(*args, **kwargs)
        except SystemExit as ending:
            sys.stdout.flush()
            sys.exit(ending.code or int(self._cut_short()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            self._running = ctx
            with console.encodable_names():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            if self._cut_short():
                return 1
            raise
        finally:
            self._running = None

    def _cut_short(self) -> bool:
        return bool(self._output and self._output.lost) and not self._is_service

    def _on_loss(self, error: OSError) -> None:
        ctx = self._running
        self._is_service = ctx is not None and ctx.invoked_subcommand in _SERVICES
        console.note_loss("rootward", error, going_on=self._is_service)
        if ctx and not self._is_service:
            # Not an exception from the write: a user's reducer that prints would get the blame.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
