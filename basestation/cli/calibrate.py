"""`rootward check-reducer` and `rootward calibrate`."""

import json
import reprlib
from pathlib import Path
from typing import Any

import click

from basestation.cli.options import PATH, ScenarioCommand, only_json, scenario_options
from basestation.scenario.keys import (
    KEYS,
    MEASURED_KEYS,
    REDUCERS,
    TIMESTEP_KEYS,
    Scenario,
)
from basestation.scenario.unused import UNUSED
from node_agent.runtime import usercode

CALIBRATED = "calibrated.toml"
_WRITTEN = (*MEASURED_KEYS, "calibrated_for", *TIMESTEP_KEYS)
# The period decides how many readings a stream gives.
_OF_RUNS = [key.flags[0] for key in KEYS if key.table == "run" and key.name != "period"]


class _TakesReducer(ScenarioCommand):
    """Lets the reducer stand as an argument, beside or in place of the scenario file."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [p for p in self.params if isinstance(p, click.Option) and not p.is_flag]
        with_value = {name for option in options for name in option.opts}
        named = [
            f"--reducer={arg}"
            if (arg in REDUCERS or usercode.is_reference(arg))
            and not arg.startswith("-")
            and before not in with_value
            else arg
            for before, arg in zip(["", *args], args, strict=False)
        ]
        if files := [arg for arg in named[:1] if arg.endswith(".py")]:
            raise click.UsageError(f"name the class too, as {files[0]}:Name")
        return super().parse_args(ctx, named)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[FILE.py:NAME]", *super().collect_usage_pieces(ctx)]


@click.command(
    "check-reducer",
    cls=_TakesReducer,
    epilog="Example: rootward check-reducer reducer.py:Rms --readings data.csv --value x",
)
@scenario_options(without={*UNUSED["check-reducer"], *_WRITTEN})
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1),
    default=1e-9,
    show_default=True,
    help="Relative difference allowed between two answers.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def check_reducer_command(scenario: Scenario, tolerance: float, as_json: bool) -> None:
    """Test that grouping, order and msgpack do not change a reducer's answer.

    Uses the scenario's table or sensor, or synthetic readings. Exits with 1 on a counter-example.
    """
    from basestation.calibration.check_reducer import check_reducer

    with only_json(as_json):
        cases, largest, found = check_reducer(scenario, tolerance)
    name = Path(scenario.job.reducer).name
    if scenario.jobs:
        name = "A reducer" if found else "The reducer of each job"
    if as_json:
        example = found and found._asdict()
        click.echo(json.dumps({"ok": not found, "cases": cases, "counterexample": example}))
    elif found is None:
        click.echo(
            f"{name} passed {cases} cases{' in all' * bool(scenario.jobs)} of up to {largest} "
            "readings: grouping and order do not change its answer, and its state survives "
            "msgpack."
        )
    else:
        click.echo(f"{name} failed: {found.problem}. Counter-example:")
        click.echo(f"  {found.first}\n    -> {_brief(found.first_answer)}")
        if found.second:
            click.echo(f"  {found.second}\n    -> {_brief(found.second_answer)}")
    click.get_current_context().exit(int(found is not None))


def _brief(answer: Any) -> str:
    if isinstance(answer, str) and answer.startswith("raised ") and answer.isprintable():
        return answer
    text = repr(answer)
    return text if len(text) <= 1000 else reprlib.repr(answer) + " (--json shows all)"


@click.command(
    "calibrate",
    cls=_TakesReducer,
    epilog="Example: rootward calibrate scenario.toml --link-rate 250kbit/s --slowdown 40",
)
@scenario_options(without=("schedule", "faults", *_OF_RUNS, *_WRITTEN))
@click.option(
    "--from",
    "runs",
    type=PATH,
    multiple=True,
    metavar="RUN",
    help="Fit the scenario of this run to what it measured. May be repeated.",
)
@click.option(
    "--out", type=PATH, help=f"The scenario to write.  [default: {CALIBRATED}, or fitted.toml]"
)
@click.option("--force", is_flag=True, help="Replace a file that was written or edited by hand.")
@click.option("--json", "as_json", is_flag=True, help="Print measurements and keys as JSON.")
def calibrate_command(
    scenario: Scenario, runs: tuple[Path, ...], out: Path | None, force: bool, as_json: bool
) -> None:
    """Measure the job here, and write a scenario that answers in seconds and bytes."""
    from basestation.calibration import saving
    from basestation.calibration.calibrate import calibrate, describe

    source = click.get_current_context().params["scenario_file"]
    if runs:
        return _fit(scenario, source, list(runs), out, force, as_json)
    out = out or Path(CALIBRATED)
    saving.check_target(out, scenario, source, force)
    with only_json(as_json):
        done = calibrate(scenario)
    table = "[[jobs]]" if scenario.jobs else "[job]"
    saving.save(out, done, f"The times in {table} are those of the machine that was measured.")
    if as_json:
        click.echo(json.dumps({"measured": done.measured, "parameters": done.parameters}))
    else:
        click.echo(describe(done))
        click.echo(f"Wrote {out}; `rootward plan {out}` now answers in seconds.")


def _fit(
    given: Scenario,
    source: Path | None,
    runs: list[Path],
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    from basestation.calibration.api import FITTED, fit_runs
    from basestation.calibration.fitting.fit import describe

    out = out or Path(FITTED)
    done = fit_runs(runs, given, out, source, force, is_whole=source is not None)
    if as_json:
        click.echo(json.dumps(done.as_json()))
        return
    file, table = out.with_suffix(".toml"), out.with_suffix(".csv")
    click.echo("\n".join(describe(done)))
    click.echo(f"Wrote {table} and {file}; `rootward plan {file}` plans with them.")


COMMANDS: list[click.Command] = [check_reducer_command, calibrate_command]
