"""`rootward calibrate`, extended with `--hosts`."""

import copy
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from basestation.cli.calibrate import CALIBRATED, calibrate_command

_GUESSES = ("link_rate", "link_delay", "slowdown", "root_slowdown")
_NOT_KEYS = (*_GUESSES, "scenario_file", "out", "force", "as_json", "runs")


def _prompt() -> str:
    return str(click.prompt("sudo password on the hosts", hide_input=True, err=True))


def _ask(context: click.Context, option: click.Parameter, wanted: bool) -> str | None:
    return _prompt() if wanted else None


def terminal_prompt() -> Callable[[], str] | None:
    """A script is never left waiting for a password that it did not offer."""
    return _prompt if sys.stdin and sys.stdin.isatty() else None


sudo_password = click.option(
    "--ask-sudo-password",
    "-K",
    "password",
    is_flag=True,
    callback=_ask,
    help="Ask at once for the hosts' sudo password, even without a terminal.",
)


def _calibrate(hosts: Path | None, password: str | None, **given: Any) -> Any:
    from basestation.scenario.loading import load_scenario

    context = click.get_current_context()
    if hosts is None:
        has_rate = given["runs"] or given["link_rate"]
        if not (has_rate or load_scenario(given["scenario_file"]).network.link_rate):
            raise click.UsageError("give --link-rate, as 250kbit/s, or measure it with --hosts")
        assert calibrate_command.callback is not None
        return calibrate_command.callback(**given)
    if given["runs"]:
        raise click.UsageError("--hosts measures anew, and --from reads a run; give one of them")
    for name in _GUESSES:
        if context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT:
            raise click.UsageError(f"--hosts measures it, so leave out --{name.replace('_', '-')}")
    import deploy.calibrate.calibrate as calibration
    from basestation.calibration import saving
    from deploy.hosts.site import open_site

    source = given["scenario_file"]
    scenario = load_scenario(source, **{k: v for k, v in given.items() if k not in _NOT_KEYS})
    files = saving.targets(
        given["out"] or Path(CALIBRATED), scenario, [source, hosts], given["force"]
    )
    with open_site(hosts, scenario.run.name, password, terminal_prompt()) as site:
        done = calibration.calibrate(site, scenario)
    calibration.save(done, *files)
    if given["as_json"]:
        click.echo(json.dumps(calibration.as_json(done)))
    else:
        click.echo(calibration.describe(done))
        click.echo(
            f"Wrote {files[1]} and {files[0]}; `rootward plan {files[0]}` answers in seconds."
        )


calibrate = copy.copy(calibrate_command)
calibrate.params = [copy.copy(each) for each in calibrate_command.params]
calibrate.callback = _calibrate
calibrate.help = "Write a scenario in real seconds: measure here or on your hosts, or fit a run."
click.option(
    "--hosts",
    type=click.Path(path_type=Path),
    help="Measure the reducer on each of these hosts, and each link, and write a node table too.",
)(calibrate)
sudo_password(calibrate)
# Its own two options lead its help, ahead of the scenario's many.
calibrate.params = [*calibrate.params[-2:], *calibrate.params[:-2]]
