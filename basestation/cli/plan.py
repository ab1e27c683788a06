"""`rootward plan`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from basestation.cli.options import PATH, ScenarioCommand, scenario_options
from basestation.scenario.keys import KEYS, Scenario

if TYPE_CHECKING:
    from basestation.planning.plan import Plan

_RUN_ONLY = {key.flags[0] for key in KEYS if key.table == "run"} - {"step_ms", "timing"}


@click.command(
    "plan",
    cls=ScenarioCommand,
    epilog="Example: rootward plan --nodes 250 --c-r 0.8 --out plan.csv",
)
@scenario_options(without={"faults", "replan", *_RUN_ONLY})
@click.option("--out", type=PATH, help="Node table to write.")
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Print the roles and latencies as JSON.")
def plan_command(scenario: Scenario, out: Path | None, force: bool, as_json: bool) -> None:
    """Choose where to reduce, and print the latency to expect beside the baselines'."""
    from basestation.common.files import check_output
    from basestation.planning.plan import plan

    if out:
        check_output(out, [click.get_current_context().params["scenario_file"]], force=True)
    made = plan(scenario, out, force)
    if as_json:
        click.echo(json.dumps(made.as_json(scenario.run.step_ms)))
    else:
        _print(made, scenario.run.step_ms)
    click.echo(f"node table: {out}" if out else "add --out plan.csv to keep the plan", err=True)


def _print(made: "Plan", step_ms: float | None) -> None:
    from basestation.cli.formatting import number, print_table, short_name

    header = ["scheduler", "reducers", "mean timesteps", "5% to 95%"]
    rows = []
    for each in (made.expected, *made.baselines):
        is_plan = each is made.expected
        row = [short_name(each.scheduler) + (" (this plan)" if is_plan else "")]
        row += f"{each.reducers:,}", number(each.mean), f"{number(each.low)} to {number(each.high)}"
        row += [number(each.mean * step_ms / 1000)] if step_ms else []
        row += ["" if is_plan or not each.mean else f"{made.expected.mean / each.mean:.2f}"]
        rows.append(row)
    print_table([*header, *(["mean seconds"] if step_ms else []), "plan / this"], rows)
    roles = list(made.by_node.values())[1:]
    counts = ", ".join(f"{roles.count(name):,} {name}" for name in ("hold", "reduce", "relay"))
    click.echo(f"below the root: {counts}")
    if charge := made.model.message_steps:
        click.echo(
            f"real timing: `optimized` and `local` count {number(charge)} timesteps for each "
            "message, which these latencies leave out"
        )


COMMANDS: list[click.Command] = [plan_command]
