"""`rootward plan` and `rootward capacity`."""

import json
from pathlib import Path

import click

from basestation.cli.options import PATH, ScenarioCommand, only_json, scenario_options
from basestation.common.files import check_output
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import UNUSED


@click.command(
    "plan",
    cls=ScenarioCommand,
    epilog="Example: rootward plan --nodes 250 --c-r 0.8 --out plan.csv",
)
@scenario_options(without=UNUSED["plan"])
@click.option("--out", type=PATH, help="Node table to write.")
@click.option("--picture", type=PATH, help="Draw the plan and its advice: .png, .svg or .pdf.")
@click.option("--force", is_flag=True, help="Replace those files if they exist.")
@click.option("--json", "as_json", is_flag=True, help="Print the roles and latencies as JSON.")
def plan_command(
    scenario: Scenario, out: Path | None, picture: Path | None, force: bool, as_json: bool
) -> int:
    """Choose where to reduce, and print what to expect and what to improve.

    A calibrated scenario is answered in seconds, bytes and joules. Exits with 1 if the plan
    misses the deadline, or if that is too close to call.
    """
    from basestation.cli.answers import print_outlook
    from basestation.planning.outlook import plan

    for path in filter(None, (out, picture)):
        check_output(path, [click.get_current_context().params["scenario_file"]], force=True)
    with only_json(as_json):
        made = plan(scenario, out, force, picture=picture)
    if as_json:
        click.echo(json.dumps(made.as_json()))
    else:
        print_outlook(made, scenario)
    click.echo(f"node table: {out}" if out else "add --out plan.csv to keep the plan", err=True)
    return int(made.meets_deadline is False)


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
