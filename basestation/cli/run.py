"""`rootward simulate` and `rootward basestation`."""

import contextlib
from pathlib import Path

import click

from basestation.cli.options import ScenarioCommand, only_json, run_options, scenario_options
from basestation.scenario import values
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import UNUSED, note_unused
from node_agent.protocol.topics import Topics


@click.command(
    cls=ScenarioCommand, epilog="Example: rootward simulate --nodes 1000 --scheduler all --json"
)
@scenario_options()
@run_options
def simulate(scenario: Scenario, out: Path | None, as_json: bool) -> int:
    """Run a scenario in virtual time, aggregate included."""
    from basestation.rounds import simulation
    from basestation.rounds.printing import Printer

    printer = Printer(as_json)
    with only_json(as_json):
        run = simulation.simulate(scenario, out, printer.logged)
    printer.print_deadline()
    click.echo(f"run folder: {run.folder}", err=True)
    return printer.exit_status


@click.command(
    cls=ScenarioCommand,
    epilog="Example: rootward basestation scenario.toml --broker mqtt://localhost:1883",
)
@scenario_options(without=UNUSED["service"], service=True)
@run_options
@click.option(
    "--wait",
    type=values.number(0, 1e7),
    metavar="X",
    default=60,
    show_default=True,
    help="Seconds that a new log's first round waits for the agents.",
)
def basestation(scenario: Scenario, out: Path | None, as_json: bool, wait: float) -> int:
    """Run a round each period, for agents started anywhere.

    Start each agent with `python -m node_agent`. The same command resumes the same log.
    """
    from basestation.planning.prepared import prepare
    from basestation.planning.resuming import resuming
    from basestation.rounds.printing import Printer
    from basestation.rounds.service import serve
    from basestation.runlog.folder import service_logs, stored_text

    printer = Printer(as_json)
    with contextlib.suppress(KeyboardInterrupt), only_json(as_json):
        logs = service_logs(out, Topics(scenario.run.name).name)
        prepared = prepare(scenario, service=True)
        note_unused("service", [scenario], prepared.scenario.schedule.scheduler)
        prepared = resuming(prepared, logs, lambda log, name: stored_text(logs[log] / name))
        serve(prepared, out, [printer], wait)
    return printer.exit_status


COMMANDS: list[click.Command] = [simulate, basestation]
