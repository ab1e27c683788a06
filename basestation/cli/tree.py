"""`rootward tree`."""

import json
from pathlib import Path

import click

from basestation.cli.options import PATH, ScenarioCommand, scenario_options
from basestation.common.files import check_output
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import UNUSED, note_unused


@click.command(
    cls=ScenarioCommand,
    epilog="Example: rootward tree --network links.csv --root 0 --out tree.csv --picture tree.png",
)
@scenario_options(without=UNUSED["tree"])
@click.option("--out", type=PATH, help="Write the node table here.")
@click.option("--picture", type=PATH, help="Draw the tree here: .png, .svg or .pdf.")
@click.option("--force", is_flag=True, help="Replace those files if they exist.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def tree(
    scenario: Scenario, out: Path | None, picture: Path | None, force: bool, as_json: bool
) -> None:
    """Build a network's routing tree, and print its size and depth."""
    from basestation.network import overview
    from basestation.network.loader import load_network
    from basestation.planning.inputs import input_files
    from basestation.scenario.network_file import planned_for

    source = click.get_current_context().params["scenario_file"]
    for path in filter(None, (out, picture)):
        check_output(path, [source, *input_files(scenario)], force)
    if out and out == picture:
        raise click.UsageError("--out and --picture name the same file; give each its own")
    note_unused("tree", [scenario])
    network = load_network(scenario)
    if picture:
        overview.write_picture(picture, network)
    if out:
        overview.write_tree(out, network, planned_for(scenario.network))
    summary = overview.summarise(network)
    if as_json:
        click.echo(json.dumps(summary))
        return
    click.echo(overview.headline(network))
    click.echo(
        f"Mean depth {summary['mean_depth']:.1f}; leaves {summary['leaves']:,}; most children "
        f"{summary['most_children']:,}; unreachable {len(network.unreachable):,}"
    )


COMMANDS: list[click.Command] = [tree]
