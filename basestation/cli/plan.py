"""`rootward plan` and `rootward capacity`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from basestation.cli.options import PATH, ScenarioCommand, only_json, scenario_options
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import UNUSED

if TYPE_CHECKING:
    from basestation.planning.outlook import Outlook


@click.command(
    "plan",
    cls=ScenarioCommand,
    epilog="Example: rootward plan --nodes 250 --c-r 0.8 --out plan.csv",
)
@scenario_options(without=UNUSED["plan"])
@click.option("--out", type=PATH, help="Node table to write.")
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Print the roles and latencies as JSON.")
def plan_command(scenario: Scenario, out: Path | None, force: bool, as_json: bool) -> int:
    """Choose where to reduce, and print what to expect beside the baselines.

    A calibrated scenario is answered in seconds, bytes and joules. Exits with 1 if the plan does
    not meet the deadline.
    """
    from basestation.cli import answers
    from basestation.common.files import check_output
    from basestation.planning.outlook import plan

    if out:
        check_output(out, [click.get_current_context().params["scenario_file"]], force=True)
    with only_json(as_json):
        made = plan(scenario, out, force)
    if as_json:
        click.echo(json.dumps(made.as_json()))
    else:
        _print_roots(made)
        _print_schedulers(made)
        _print_tree(made, scenario)
        if made.forecast and (made.forecast.usage or scenario.schedule.deadline):
            click.echo()
            answers.print_forecasts(made.forecast, made.raw)
            for line in answers.verdict(made, scenario):
                click.echo(line)
        for line in answers.overruns(made, scenario.run.period):
            click.echo(line)
    click.echo(f"node table: {out}" if out else "add --out plan.csv to keep the plan", err=True)
    return int(made.meets_deadline is False)


def _print_roots(made: "Outlook") -> None:
    from basestation.cli.formatting import number, print_table

    if not made.roots:
        return
    unit, scale = made.model.unit, made.model.scale
    rows = [
        [root, number(mean * scale), *(f"{count:,}" for count in counts)]
        for root, mean, *counts in made.roots
    ]
    print_table(["root", f"mean {unit}", "depth", "reducers", "unreachable"], rows)
    click.echo(f"\nwith the root at {made.roots[0].root!r}:")


def _print_tree(made: "Outlook", scenario: Scenario) -> None:
    network = made.model.network
    if made.moved or (scenario.schedule.restructure and made.expected.scheduler == "optimized"):
        click.echo(
            f"the tree: {made.moved:,} with another parent, {len(network.pruned):,} pruned, "
            f"depth {max(network.depth):,}; the baselines are on the tree as given"
        )


def _print_schedulers(made: "Outlook") -> None:
    from basestation.cli.formatting import number, print_table
    from basestation.common.text import short_name

    unit, scale, step_s = made.model.unit, made.model.scale, (made.model.step_ms or 0) / 1000
    adds_seconds = step_s and unit != "seconds"
    header = ["scheduler", "reducers", f"mean {unit}", "5% to 95%"]
    header += ["mean seconds"] if adds_seconds else []
    rows = []
    for each in (made.expected, *made.baselines):
        is_plan = each is made.expected
        mean, low, high = (number(steps * scale) for steps in (each.mean, each.low, each.high))
        row = [short_name(each.scheduler) + (" (this plan)" if is_plan else "")]
        row += f"{each.reducers:,}", mean, f"{low} to {high}"
        row += [number(each.mean * step_s)] if adds_seconds else []
        row += ["" if is_plan or not each.mean else f"{made.expected.mean / each.mean:.2f}"]
        rows.append(row)
    print_table([*header, "plan / this"], rows)
    for job, by_node in made.by_job.items():
        roles = list(by_node.values())[1:]
        counts = ", ".join(f"{roles.count(name):,} {name}" for name in ("hold", "reduce", "relay"))
        click.echo(f"below the root{job and f', for {job}'}: {counts}")
    if charge := made.model.message_steps:
        click.echo(
            f"real timing: `optimized` and `local` count {number(charge)} timesteps for each "
            "message, which these latencies leave out"
        )


@click.command(
    "capacity",
    cls=ScenarioCommand,
    epilog="Example: rootward capacity calibrated.toml --deadline 3s",
)
@scenario_options(without=UNUSED["capacity"])
@click.option("--json", "as_json", is_flag=True, help="Print the limits as JSON.")
def capacity_command(scenario: Scenario, as_json: bool) -> int:
    """Find the most readings a node, and the shortest period, that meet the deadline.

    Needs a scenario from `calibrate`. Exits with 1 if not even one reading a node is in time.
    """
    from basestation.cli.answers import print_capacity
    from basestation.planning.sizing.capacity import capacity

    with only_json(as_json):
        found = capacity(scenario)
    if as_json:
        click.echo(json.dumps(found.as_json()))
    else:
        print_capacity(found)
    return int(not found.planned.readings)


COMMANDS: list[click.Command] = [plan_command, capacity_command]
