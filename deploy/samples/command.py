"""`rootward samples`."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from basestation.cli.options import PATH
from basestation.cli.report import access_options
from deploy.calibrate.command import sudo_password

# Outside a terminal, a line of progress comes this often.
_LINE_S = 5.0


@click.command(epilog="Example: rootward samples runs/bridge --round 12 --node pi3 --csv alarm.csv")
@click.argument("run", type=PATH)
@click.option("--round", metavar="N[-M]", help="A round, or a range of them.")
@click.option("--slot", metavar="N[-M]", help="Or slots, which also count periods without a round.")
@click.option("--since", metavar="WHEN", help="Or since a duration (5min) or a time.")
@click.option("--until", metavar="WHEN", help="The end for --since.  [default: the last slot]")
@click.option("--node", multiple=True, metavar="ID", help="Only this node; may be repeated.")
@click.option("--job", multiple=True, metavar="NAME", help="Only this job; may be repeated.")
@click.option("--csv", type=PATH, required=True, help="Write a row for each sample.")
@click.option("--force", is_flag=True, help="Replace a file that Rootward did not write.")
@click.option("--spool", type=PATH, metavar="DIR", help="Another folder with spools.")
@click.option("--hosts", type=PATH, help="The hosts of RUN's deployment.  [default: hosts.toml]")
@sudo_password
@click.option("--broker", metavar="URL", help="The agents' broker, if RUN is not running here.")
@access_options
def samples(run: Path, password: str | None, **options: Any) -> int:
    """Get the raw readings behind a live sensor's results, as a table that `simulate` reads.

    They come from spools on this machine, or from the running agents. For a deployment, RUN is the
    folder of `deploy fetch`, whose log is brought up to date. Exits with 1 if any are lacking.
    """
    from basestation.common.text import counted
    from basestation.rounds.printing import printable
    from deploy.samples import api

    with _progress() as progress:
        got = api.samples(run, sudo_password=password, progress=progress, **options)
    for lack in got.lacking:
        click.echo(printable(f"not got: {lack}"), err=True)
    span = f"of {got.first}" if got.first == got.last else f"from {got.first} to {got.last}"
    wrote = f"wrote {counted(got.count, 'sample')} to {options['csv']}, {span}"
    click.echo(printable(wrote), err=True)
    return int(bool(got.lacking))


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    said_at = time.monotonic()

    def say(done: int, total: int) -> None:
        nonlocal said_at
        if time.monotonic() > said_at + _LINE_S:
            click.echo(f"fetched {done:,} of {total:,} (slots times nodes)", err=True)
            said_at = time.monotonic()

    if not sys.stderr.isatty():
        yield say
        return
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("fetching samples", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
