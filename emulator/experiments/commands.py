"""`rootward reproduce`, `compare` and `sweep`."""

import functools
import json
from pathlib import Path
from typing import Any

import click

from basestation.cli.options import (
    PATH,
    Function,
    ScenarioCommand,
    figure_format_option,
    scenario_options,
)
from basestation.common.files import check_output
from basestation.scenario.keys import Scenario

_folder = click.option("--out", type=PATH, help="Folder to write.  [default: one under runs/]")
_force = click.option("--force", is_flag=True, help="Replace earlier results.")
_emulate = click.option("--emulate", is_flag=True, help="Measure on real agents.")
_json = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
_jobs = click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    help="Points at a time.  [default: one a core; 1 with --emulate]",
)


@click.command(epilog="Example: rootward reproduce --out paper --sensitivity")
@_folder
@click.option("--trees", default=100, show_default=True, help="Random trees for each point.")
@click.option("--seed", default=1, show_default=True, help="Seed of the first tree.")
@click.option("--units", default=100, show_default=True, help="Units that each node starts with.")
@click.option("--jitter", default=0.0, show_default=True, help="Share by which durations vary.")
@click.option("--packet", default=100, show_default=True, help="Most units in one transmission.")
@click.option(
    "--sensitivity", is_flag=True, help="Judge again with other units, jitter, packet, t_n."
)
@click.option("--emulate", is_flag=True, help="Add points measured on real agents.")
@click.option(
    "--most-agents",
    type=click.IntRange(25),
    default=250,
    show_default=True,
    help="Largest network that --emulate starts.",
)
@figure_format_option
@_force
@_json
def reproduce(out: Path | None, as_json: bool, **options: Any) -> None:
    """Redraw the paper's three figures, and test its claims."""
    from emulator.experiments import printing
    from emulator.experiments.paper.reproduce import reproduce

    with printing.progress_bar("reproduce") as meter:
        result = reproduce(out, meter=meter, **options)
    if as_json:
        click.echo(json.dumps(result.claims))
    else:
        printing.print_claims(result.claims, result.variations, result.emulated)
    click.echo(f"figures, numbers and claims.json: {result.folder}", err=True)


def _scenario_among_schedulers(function: Function) -> Function:
    """Click cannot tell an optional file from a list of words, so the suffix does."""

    @functools.wraps(function)
    def command(words: tuple[str, ...], **given: Any) -> Any:
        files = [word for word in words if word.lower().endswith(".toml")]
        if len(files) > 1:
            raise click.UsageError("give one scenario file; `sweep` runs several settings")
        names = [word for word in words if word not in files]
        return function(Path(files[0]) if files else None, schedulers=names, **given)

    parameters = vars(command)["__click_params__"]
    parameters[:] = [each for each in parameters if each.name != "scenario_file"]
    return command


@click.command(
    cls=ScenarioCommand,
    epilog="Example: rootward compare random:best hold-all local optimized --nodes 100",
)
@_scenario_among_schedulers
@scenario_options(without={"scheduler"})
@click.argument("words", nargs=-1, metavar="SCHEDULER... [SCENARIO.toml]")
@click.option("--trees", type=int, help="Seeds to run.  [default: 20; 3 with --emulate]")
@_emulate
@_folder
@figure_format_option
@_force
@_jobs
@_json
def compare(scenario: Scenario, as_json: bool, **options: Any) -> int:
    """Run schedulers on the same trees and seeds, and set each against the first.

    They are root-only, random, all, hold-all, given, heuristic, threshold, local, optimized, exact
    and file.py:name.
    A scheduler may carry settings: random:0.3, random:best, optimized:20 for a budget, or
    file.py:name:threshold=3 for the parameters of your own.
    """
    from emulator.experiments import printing
    from emulator.experiments.compare.compare import compare

    with printing.progress_bar("compare") as meter:
        result = compare(scenario, meter=meter, **options)
    if as_json:
        click.echo(json.dumps(result.summary))
    else:
        printing.print_standings(result.summary, options["emulate"])
    click.echo(f"table and plot: {result.folder}", err=True)
    return printing.warn_of_incomplete(result.rounds)


@click.command(
    cls=ScenarioCommand,
    epilog="Example: rootward sweep --vary c_n=1,4,20 --vary seed=1..10 --out sweep.csv",
)
@scenario_options()
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=VALUES",
    help="Values of a key, as a,b,c or 1..20 or 0..1..0.1. May be repeated.",
)
@click.option("--out", type=PATH, default="sweep.csv", show_default=True, help="CSV file.")
@_emulate
@_jobs
@click.option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@figure_format_option
@_force
def sweep(scenario: Scenario, vary: tuple[str, ...], out: Path, **options: Any) -> int:
    """Run a grid over scenario keys into a CSV file, and draw it. The same command resumes it."""
    from emulator.experiments import printing
    from emulator.experiments.sweep.grid import parse_grid
    from emulator.experiments.sweep.sweep import figures_folder, sweep

    check_output(out, [click.get_current_context().params["scenario_file"]], force=True)
    with printing.progress_bar("sweep") as meter:
        rows = sweep(scenario, parse_grid(vary), out, meter=meter, **options)
    click.echo(f"{len(rows):,} rows: {out}; curves: {figures_folder(out)}", err=True)
    return printing.warn_of_incomplete(rows)


COMMANDS: list[click.Command] = [compare, sweep, reproduce]
