"""What `plan` and `capacity` print."""

from collections.abc import Callable, Iterator
from typing import Any

import click

from basestation.cli.advice_text import advice_lines
from basestation.cli.formatting import number, print_table
from basestation.common.text import byte_size, short_name, shown
from basestation.planning.model import at_worst
from basestation.planning.outlook import Outlook
from basestation.planning.sizing.capacity import Capacity, Limits
from basestation.planning.sizing.forecast import ON_TIME, TOO_CLOSE, Forecast, rounded_up
from basestation.reports.formatting import amount, percent
from basestation.runlog.schema import SECONDS
from basestation.scenario.keys import Scenario


def _time(seconds: float) -> str:
    return amount(seconds, SECONDS)


def _of_node(figure: str, node: str | None) -> str:
    return figure if node is None else f"{figure} (node {shown(node)})"


_COSTS = {
    "latency": "timesteps with messages",
    "traffic": "bytes",
    "energy": "joules beyond idling",
    "lifetime": "% of a battery a day",
}

# A row is shown if its field has a value.
_ROWS: dict[str, tuple[str, Callable[[dict[str, Any]], str]]] = {
    "p50_s": ("latency, p50", lambda f: _time(f["p50_s"])),
    "p99_s": ("latency, p99", lambda f: _time(f["p99_s"])),
    "on_time": ("rounds within the deadline", lambda f: percent(f["on_time"])),
    "link_bytes": ("bytes on all links", lambda f: byte_size(f["link_bytes"])),
    "busiest_link": (
        "bytes on the busiest link",
        lambda f: _of_node(byte_size(f["busiest_link_bytes"]), f["busiest_link"]),
    ),
    "energy_period_s": ("from a round to the next", lambda f: _time(f["energy_period_s"])),
    "energy_j": ("energy in that time", lambda f: f"{number(f['energy_j'])} J"),
    "worst_node": (
        "energy at the worst node",
        lambda f: _of_node(f"{number(f['worst_node_j'])} J", f["worst_node"]),
    ),
    "battery_days": ("its battery life", lambda f: f"{number(f['battery_days'])} days"),
}


def print_outlook(made: Outlook, scenario: Scenario) -> None:
    _print_roots(made, scenario.schedule.objective)
    _print_schedulers(made)
    _print_tree(made, scenario)
    deadline_s = scenario.schedule.deadline_s
    if made.forecast and (made.forecast.usage or deadline_s):
        click.echo()
        _print_forecasts(made.forecast, made.forecasts)
        if deadline_s:
            _print_verdict(made, made.forecast, deadline_s)
    for line in overruns(made, scenario.run.period):
        click.echo(line)
    if advice := list(advice_lines(made)):
        click.echo("\n".join(["", *advice]))


def _print_roots(made: Outlook, objective: str) -> None:
    if not made.roots:
        return
    unit, scale = made.model.unit, made.model.scale
    rows = [
        [root, number(mean * scale), *(f"{count:,}" for count in counts)]
        for root, mean, *counts, _ in made.roots
    ]
    header = ["root", f"mean {unit}", "depth", "reducers", "unreachable"]
    if objective != "latency" or made.model.message_steps:
        header.append(f"ranked by: {_COSTS[objective]}")
        for row, place in zip(rows, made.roots, strict=True):
            row.append("misses the deadline" if place.cost is None else number(place.cost))
    print_table(header, rows)
    click.echo(f"\nwith the root at {made.roots[0].root!r}:")


def _print_tree(made: Outlook, scenario: Scenario) -> None:
    network = made.model.network
    if made.moved or (scenario.schedule.restructure and made.expected.scheduler == "optimized"):
        click.echo(
            f"the tree: {made.moved:,} with another parent, {len(network.pruned):,} pruned, "
            f"depth {max(network.depth):,}; the baselines are on the tree as given"
        )


def _print_schedulers(made: Outlook) -> None:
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


def _print_forecasts(planned: Forecast, by_title: dict[str, Forecast]) -> None:
    columns = [each.as_json() for each in by_title.values()]
    rows = [
        [title, *("" if column.get(name) is None else cell(column) for column in columns)]
        for name, (title, cell) in _ROWS.items()
        if columns[0].get(name) is not None
    ]
    print_table(["a round", *by_title], rows)
    if "direct" in by_title:
        click.echo("`direct`: each node publishes its own summary to one broker at the root.")
    if min(column["rounds"] for column in columns) < 100:
        click.echo("These rounds are large, so under 100 were simulated; p99 is the slowest.")
    if planned.usage and planned.usage.energy_j is not None:
        click.echo("Energy is computed from your watts, not measured, and leaves out the root.")
    elif planned.usage:
        click.echo(
            "For energy, give --idle-watts, --compute-watts, --send-watts and --receive-watts."
        )


def _print_verdict(made: Outlook, expected: Forecast, deadline_s: float) -> None:
    deadline = f"the deadline of {_time(deadline_s)} in at least {percent(ON_TIME)} of rounds"
    if made.meets_deadline:
        click.echo(f"This plan meets {deadline}.")
        return
    needs = f"needs {_time(expected.needed_s)}"
    if expected.wait_s:
        needs += f" ({_time(expected.wait_s)} of that to announce the round)"
    if made.verdict == TOO_CLOSE:
        click.echo(
            f"It is too close to call whether this plan meets {deadline}.\nIt {needs}, and the "
            f"model may be {percent(expected.model_error)} off."
        )
    elif made.expected.scheduler == "optimized":
        click.echo(f"No plan was found that meets {deadline}. This is the fastest, and {needs}.")
    else:
        click.echo(f"This plan does not meet {deadline}: it {needs}. `optimized` may do better.")
    if safe_s := made.safe_deadline_s:
        click.echo(f"The shortest deadline that this scheduler meets is {_time(safe_s)}.")
    if expected.usage:
        click.echo("`rootward capacity` finds how many readings would fit.")


def overruns(made: Outlook, period: float | None) -> Iterator[str]:
    step_ms = made.model.step_ms
    if not (period and step_ms and made.forecast):
        return
    overhead_s = made.model.overhead_s(made.roles)
    usual_s, long_s = made.forecast.p50_s + overhead_s, made.forecast.p99_s + overhead_s
    safe_s = at_worst(made.forecast.p99_s, made.forecast.model_error) + overhead_s
    if long_s <= period < safe_s:
        yield (
            f"It is too close to call whether rounds fit the period of {_time(period)}; "
            f"a period of {_time(rounded_up(safe_s))} would be safe."
        )
    elif long_s > period:
        which = "Most" if usual_s > period else "Some"
        if made.expected.low * step_ms / 1000 + overhead_s > period:
            which = "All or nearly all"
        yield (
            f"{which} rounds overrun the period of {_time(period)}, and the slots that they run "
            f"into are skipped. This plan needs a period of {_time(rounded_up(safe_s))} or more."
        )


def _print_why_none(limits: Limits) -> None:
    needed = {"deadline": limits.needed_deadline_s, "period": limits.needed_period_s}
    needs = [f"a {name} of {_time(rounded_up(s))}" for name, s in needed.items() if s]
    click.echo(
        f"With that allowance, even one reading per node needs {' and '.join(needs)}, so fewer "
        "readings would not help.\nAllow that much time, or try faster links or nodes, or fewer "
        "hops; `rootward plan` names the best upgrade."
    )


def print_capacity(found: Capacity) -> None:
    def readings(limits: Limits) -> str:
        if not limits.readings:
            return "none for certain" if limits.too_close_up_to else "none"
        return f"{'at least ' * limits.capped}{in_words(limits.readings, limits.by_job)}"

    def in_words(total: int, by_job: dict[str, int] | None) -> str:
        return " + ".join(f"{n:,} {job}" for job, n in by_job.items()) if by_job else f"{total:,}"

    def period(limits: Limits) -> str:
        if limits.period_s is not None:
            return _time(limits.period_s)
        return TOO_CLOSE if limits.verdict == TOO_CLOSE else "misses the deadline"

    def too_close(limits: Limits) -> str:
        return f"{limits.too_close_up_to:,}" if limits.too_close_up_to else ""

    both, units = (found.planned, found.raw), in_words(found.units, found.by_job)
    rows = [[f"most readings per node within {_time(found.within_s)}", *map(readings, both)]]
    if any(map(too_close, both)):
        rows.append([f"{TOO_CLOSE} up to", *map(too_close, both)])
    rows.append([f"shortest period with {units} readings per node", *map(period, both)])
    print_table(["", short_name(found.planned.scheduler), "everything raw"], rows)
    click.echo(
        f"Each limit holds for {percent(ON_TIME)} of rounds, allowing for the model's error."
    )
    if not found.planned.readings:
        _print_why_none(found.planned)
    if estimate := found.planned.extrapolated:
        click.echo(
            "Partial results were still growing at the largest size that `calibrate` measured.\n"
            "If they keep growing at that rate, the limit is about "
            f"{round(estimate, 2 - len(str(estimate))):,} readings per node"
            f"{', of all jobs together' if found.by_job else ''}."
        )
