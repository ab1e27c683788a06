"""`rootward report`, `rootward explain` and `rootward watch`."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from basestation.cli.options import PATH, Function, figure_format_option
from basestation.scenario.keys import KEYS
from node_agent.protocol.topics import Topics

_ACCESS = ("username", "password_file", "ca_file", "cert_file", "key_file")
_force = click.option("--force", is_flag=True, help="Replace a file that Rootward did not write.")


@click.command(epilog="Example: rootward report runs/before runs/after --html report.html")
@click.argument("runs", nargs=-1, required=True, type=PATH, metavar="RUN...")
@click.option("--since", metavar="WHEN", help="A duration (2h), a time (UTC) or a round.")
@click.option("--html", type=PATH, help="Write one page that works offline.")
@click.option("--figures", type=PATH, metavar="DIR", help="Write figures for a paper here.")
@figure_format_option
@click.option("--round", "label", metavar="ROUND", help="The round whose timeline is shown.")
@click.option("--csv", type=PATH, help="Write a row for each round.")
@click.option("--summary-csv", type=PATH, help="Write a row for each run.")
@click.option("--results-csv", type=PATH, help="Write a row for each value of each result.")
@_force
@click.option("--json", "as_json", is_flag=True, help="Print each summary as a line of JSON.")
def report(runs: tuple[Path, ...], label: str | None, as_json: bool, **options: Any) -> None:
    """Sum up runs: latency percentiles, failures, missing nodes and the prediction's error.

    A RUN is a run's folder or a latency log, and may still be in progress.
    """
    from basestation.reports import api, comparison, summary_text

    summaries = api.report(*runs, round=label, **options)
    if as_json:
        _echo(json.dumps(dataclasses.asdict(summary)) for summary in summaries)
        return
    blocks = [summary_text.summary_lines(summary) for summary in summaries]
    if len(summaries) > 1:
        blocks.append(comparison.comparison_lines(summaries))
    _echo([line for block in blocks for line in ("", *block)][1:])


@click.command(epilog="Example: rootward explain runs/before --round 2 --trace round2.json")
@click.argument("run", type=PATH)
@click.option("--round", "label", metavar="ROUND", help="[default: the latest with a trace]")
@click.option("--slowest", is_flag=True, help="Take the slowest round that has a trace.")
@click.option("--trace", type=PATH, help="Write the round in the Chrome trace format (Perfetto).")
@_force
@click.option("--json", "as_json", is_flag=True, help="Print the explanation as JSON.")
def explain(run: Path, label: str | None, as_json: bool, **options: Any) -> None:
    """Say where a round's time went, and what one change would gain most."""
    from basestation.reports import api
    from basestation.reports.explain import explanation_text

    told = api.explain(run, round=label, **options)
    _echo(
        [json.dumps(dataclasses.asdict(told))]
        if as_json
        else explanation_text.explanation_lines(told)
    )


def access_options(function: Function) -> Function:
    for key in reversed([key for key in KEYS if key.name in _ACCESS]):
        kind = PATH if key.name.endswith("file") else str
        option = click.option("--" + key.name.replace("_", "-"), type=kind, help=key.about)
        function = option(function)
    return function


@click.command(epilog="Example: rootward watch --broker mqtt://localhost:1883 --name greenhouse")
@click.argument("run", required=False, type=PATH)
@click.option("--broker", "url", metavar="URL", help="The basestation's broker, in place of RUN.")
@click.option("--name", help="The network's name on that broker.  [default: default]")
@access_options
def watch(run: Path | None, url: str | None, name: str | None, **access: Any) -> None:
    """Follow a running emulation or basestation: nodes, the round, recent latencies.

    RUN is its folder, by default the newest running one under runs/. Prints plain lines when
    piped.
    """
    from basestation.reports.watch import follow
    from node_agent.mqtt.broker import parse_broker

    if url and run:
        raise click.UsageError("a run's folder names its own broker; give RUN or --broker")
    if url:
        follow.watch(parse_broker(url, **access), Topics(name or "default"))
    elif name:
        raise click.UsageError("--name needs --broker; or give a run's folder in place of both")
    else:
        live = follow.find_live_run(run, **access)
        follow.watch(live.broker, live.topics, lambda: follow.is_running(live.folder))


def _echo(lines: Iterable[str]) -> None:
    from basestation.rounds.printing import printable

    for line in lines:
        click.echo(printable(line))


COMMANDS: list[click.Command] = [report, explain, watch]
