"""The `rootward` command as a process: its locale, errors, exit status and lost output.

A command stops as on Ctrl-C once its standard output fails, so `rootward watch | head` ends.
The basestation goes on, since its rounds belong to the log.
"""

import logging
import signal
import sys
import threading
from typing import Any

import click

from basestation.common.version import VERSION
from node_agent.errors import RootwardError
from node_agent.runtime import console

_SERVICES = ("basestation",)


class Program(click.Group):
    """Notices and errors go to standard error, a line each."""

    _output: console.GuardedFile | None = None
    _running: click.Context | None = None
    _is_service = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        click.version_option(VERSION, message="rootward %(version)s")(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        console.restart_in_utf8()
        self._output = console.guard_streams()
        self._output.on_loss = self._on_loss
        try:
            return super().__call__(*args, **kwargs)
        except SystemExit as ending:
            sys.stdout.flush()
            sys.exit(ending.code or int(self._cut_short()))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        handler = logging.StreamHandler(_Stderr())
        logging.getLogger("rootward").handlers = [handler]
        logging.getLogger("rootward").setLevel(logging.INFO)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            kwargs["standalone_mode"] = False
            sys.exit(super().main(*args, **kwargs))
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            sys.exit(2)
        except click.ClickException as error:
            message, status = error.format_message(), error.exit_code
        except RootwardError as error:
            message, status = str(error), error.exit_status
        except OSError as error:
            message, status = (
                f"{error.filename or 'input or output failed'}: {error.strerror or error}",
                1,
            )
        except click.Abort:
            message, status = "interrupted", 1
        click.echo(f"rootward: {message}", err=True)
        sys.exit(status)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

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


class _Stderr:
    """Looks the stream up at each write, since a live display replaces it while it runs."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)
