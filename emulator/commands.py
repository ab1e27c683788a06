"""`rootward emulate`."""

import contextlib
import sys
from pathlib import Path

import click

from basestation.cli.options import PATH, ScenarioCommand, only_json, run_options, scenario_options
from basestation.scenario.keys import Scenario


@click.command(
    cls=ScenarioCommand, epilog="Example: rootward emulate --nodes 500 --c-n 8 --scheduler hold-all"
)
@scenario_options()
@run_options
def emulate(scenario: Scenario, out: Path | None, as_json: bool) -> int:
    """Run a scenario on real agents and a real broker, on this machine."""
    from basestation.rounds.printing import Printer
    from emulator import emulation
    from emulator.progress import RoundDisplay

    printer, progress = Printer(as_json), RoundDisplay()
    display = progress.display if sys.stderr.isatty() else contextlib.nullcontext()
    with display, only_json(as_json):
        run = emulation.emulate(scenario, out, [printer, progress])
    for line in run.summary.lines():
        click.echo(line, err=as_json)
    printer.print_deadline()
    click.echo(f"run folder: {run.folder}", err=True)
    return printer.exit_status


@click.command(epilog="Example: rootward demo --out demo")
@click.option("--out", type=PATH, help="Folder for the two runs.  [default: one under runs/]")
def demo(out: Path | None) -> None:
    """Run 200 real agents with and without a plan."""
    from emulator.demo import demo

    click.echo("\n".join(demo(out).lines()))


COMMANDS: list[click.Command] = [demo, emulate]
