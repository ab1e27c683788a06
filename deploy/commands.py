"""`rootward deploy` and its subcommands."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from basestation.cli.options import PATH, Function, ScenarioCommand, scenario_options
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import UNUSED
from deploy.calibrate.command import calibrate, sudo_password, terminal_prompt
from node_agent.protocol.topics import Topics

if TYPE_CHECKING:
    from deploy.hosts.site import Site
    from deploy.install.lifecycle import DeployResult

_scenario = scenario_options(without={*UNUSED["service"], "replan"}, service=True)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")


def _site(function: Function) -> Function:
    """The command receives `site`, named by its scenario or else by `name`."""

    @click.option(
        "--hosts",
        type=PATH,
        default="hosts.toml",
        show_default=True,
        help="TOML file of hosts, or Ansible inventory.",
    )
    @sudo_password
    @functools.wraps(function)
    def command(hosts: Path, password: str | None, **given: Any) -> Any:
        from basestation.scenario.loading import load_scenario
        from deploy.hosts.site import open_site

        name = given["scenario"].run.name if "scenario" in given else given.pop("name")
        if (file := given.pop("scenario_file", None)) and name is None:
            name = load_scenario(file).run.name
        with open_site(hosts, name, password, terminal_prompt()) as site:
            return function(site=site, **given)

    return command


def _deployed_site(function: Function) -> Function:
    about = "The deployment's [run] name.  [default: the scenario's, or that of the last `up`]"
    function = click.option("--name", help=about)(_site(function))
    file = click.argument("scenario_file", required=False, type=PATH, metavar="[SCENARIO.toml]")
    return file(function)


def _say(host: str, text: str, err: bool = False) -> None:
    from basestation.rounds.printing import printable

    click.echo(printable(f"{host}: {text}"), err=err)


def _fail(failures: Mapping[str, str]) -> int:
    for host, why in failures.items():
        _say(host, f"FAILED, {why}", err=True)
    return int(bool(failures))


def _teller(dry_run: bool, as_json: bool) -> Callable[[str, str], None]:
    return lambda host, about: _say(host, "would " * dry_run + about, err=as_json)


def _conclude(result: "DeployResult", dry_run: bool, as_json: bool) -> int:
    from basestation.rounds.printing import Printer

    printer = Printer(as_json=False)
    if as_json:
        click.echo(json.dumps(asdict(result)))
    elif not result.changes and not result.failures:
        click.echo("No changes.")
    if result.record and not as_json:
        printer.logged(result.record)
    if _fail(result.failures) and not dry_run:
        click.echo("Mend that and run this again; it does only what is left.", err=True)
    incomplete = result.record is not None and result.record["status"] != "complete"
    if incomplete:
        click.echo("The round is not complete; see `rootward deploy logs`.", err=True)
    return int(incomplete or bool(result.failures))


@click.group(epilog="Example: rootward deploy up scenario.toml --hosts hosts.toml")
def deploy() -> None:
    """Run a scenario on Raspberry Pis, or other Linux hosts, over SSH."""


@deploy.command(
    cls=ScenarioCommand, epilog="Example: rootward deploy check scenario.toml --hosts hosts.toml"
)
@_scenario
@_site
@_json
def check(site: "Site", scenario: Scenario, as_json: bool) -> int:
    """Check each host's SSH, sudo, Python, architecture, disk, systemd and way to the broker."""
    from deploy.install import lifecycle, preflight

    given = click.get_current_context().params
    sized = any(given[name] for name in ("scenario_file", "nodes", "network"))
    checkup = lifecycle.check(site, scenario, with_nodes=sized)
    if as_json:
        click.echo(json.dumps({h: [p._asdict() for p in f] for h, f in checkup.problems.items()}))
    else:
        for host, found in checkup.problems.items():
            for problem in found:
                _say(host, f"FAILED, {problem}")
            if not found:
                _say(
                    host,
                    f"ok: SSH, sudo, {preflight.summary(checkup.facts[host])}, path to the broker",
                )
    for host, facts in checkup.facts.items():
        for warning in preflight.warnings(facts):
            _say(host, f"warning, {warning}", err=True)
    return int(bool(checkup.failures))


@deploy.command(
    cls=ScenarioCommand,
    epilog="Example: rootward deploy up scenario.toml --hosts hosts.toml --dry-run",
)
@_scenario
@_site
@_dry_run
@click.option("--new-log", is_flag=True, help="Keep the present log, and begin again at round 1.")
@click.option(
    "--wait",
    default=300,
    type=click.IntRange(0),
    help="Seconds to wait for the round that proves it; 0 for none.  [default: 300]",
)
@_json
def up(
    site: "Site", scenario: Scenario, dry_run: bool, new_log: bool, wait: float, as_json: bool
) -> int:
    """Install and start the broker, the basestation and the agents, and prove it with a round."""
    from deploy.install import lifecycle

    tell = _teller(dry_run, as_json)
    done = lifecycle.up(
        site, scenario, dry_run=dry_run, new_log=new_log, wait_s=wait, on_change=tell
    )
    return _conclude(done, dry_run, as_json)


@deploy.command(epilog="Example: rootward deploy status --hosts hosts.toml")
@_deployed_site
@_json
def status(site: "Site", as_json: bool) -> int:
    """Show each host's services, and the last round. Exits with 1 unless all is well."""
    from basestation.rounds.printing import Printer
    from deploy.monitor.status import describe, read_status

    found = read_status(site)
    if as_json:
        click.echo(json.dumps(asdict(found) | {"healthy": found.healthy}))
    else:
        for host, services in found.services.items():
            _say(host, describe(services))
        if found.record:
            Printer(as_json=False).logged(found.record)
    _fail(found.failures)
    return int(not found.healthy)


@deploy.command(epilog="Example: rootward deploy logs --node 7 --follow")
@_deployed_site
@click.option("--host", help="Only this host.")
@click.option("--node", help="Only this node's agent.")
@click.option(
    "--lines", "-n", type=click.IntRange(0), default=30, help="For each host.  [default: 30]"
)
@click.option("--follow", "-f", is_flag=True, help="Go on until Ctrl-C.")
def logs(site: "Site", **choice: Any) -> int:
    """Show what the services have written to their hosts' journals."""
    from deploy.monitor import journals

    try:
        return _fail(journals.logs(site, _say, **choice))
    except KeyboardInterrupt:
        return 0


@deploy.command(epilog="Example: rootward deploy fetch --out runs/cluster")
@_deployed_site
@click.option("--out", type=PATH, help="Folder for the run.  [default: one under runs/]")
@click.option("--all", "every", is_flag=True, help="Earlier logs too, each in a folder in --out.")
def fetch(site: "Site", out: Path | None, every: bool) -> int:
    """Copy the log and the spools here, as a run folder. Exits with 1 if a host is unreachable."""
    from deploy.monitor.fetch import fetch_runs

    fetched = fetch_runs(site, out, every)
    for run in fetched.runs:
        click.echo(f"run folder: {run.folder}")
    return int(bool(fetched.unreached))


@deploy.command(epilog="Example: rootward deploy watch")
@_deployed_site
def watch(site: "Site") -> None:
    """Follow the cluster's rounds live, with a credential that can only read."""
    from basestation.reports.watch.follow import watch as follow
    from deploy.monitor import credentials

    with credentials.watcher(site) as broker:
        follow(broker, Topics(site.paths.name))


@deploy.command(epilog="Example: rootward deploy reader dashboard")
@click.argument("reader_name", metavar="READER")
@_deployed_site
def reader(site: "Site", reader_name: str) -> None:
    """Print, as JSON, how other software can read the results."""
    from deploy.monitor import credentials

    broker, topics = credentials.reader(site, reader_name), Topics(site.paths.name)
    files = {"ca_file": broker.ca_file, "cert_file": broker.cert_file, "key_file": broker.cert_file}
    way = {"broker": broker.url, **files, "topics": [topics.results, topics.status, topics.late]}
    way["watch_topic"] = topics.watch
    click.echo(json.dumps(way, indent=2))


@deploy.command(epilog="Example: rootward deploy down --purge")
@_deployed_site
@_dry_run
@click.option("--purge", is_flag=True, help="Remove the logs and spools too.")
@_json
def down(site: "Site", dry_run: bool, purge: bool, as_json: bool) -> int:
    """Stop and remove all that `up` installed, but keep the logs and spools for `fetch`."""
    from deploy.install import lifecycle

    tell = _teller(dry_run, as_json)
    return _conclude(
        lifecycle.down(site, purge=purge, dry_run=dry_run, on_change=tell), dry_run, as_json
    )


COMMANDS: list[click.Command] = [deploy, calibrate]
