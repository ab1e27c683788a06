"""An explanation in a few lines."""

from collections.abc import Iterator

from basestation.common.text import byte_size, counted, shown
from basestation.reports.explain.busiest_link import BusiestLink
from basestation.reports.explain.explanation import Bottleneck, Explanation, Gain
from basestation.reports.explain.whatif import LEAST_GAIN
from basestation.reports.formatting import amount, percent

_BAR = 30
_STANDS_OUT = 0.05


def explanation_lines(told: Explanation) -> Iterator[str]:
    headline = f"{told.run}, round {told.round}: {told.status}, "
    headline += f"{'measured' if told.measured else 'simulated'} {amount(told.latency, told.unit)}"
    if told.predicted:
        error = told.latency / told.predicted - 1
        headline += f", predicted {amount(told.predicted, told.unit)} ({error:+.1%})"
    yield headline
    yield f"Critical path: {_route(told.path)}"
    times = {kind: amount(time, told.unit) for kind, time in told.times.items()}
    width = max(map(len, times.values()))
    for kind, share in told.shares.items():
        bar = "#" * round(_BAR * share)
        yield f"  {kind:<10}{percent(share):>7}  {times[kind]:>{width}}  {bar}".rstrip()
    if told.root_idle:
        yield f"Meanwhile the root waited {amount(told.root_idle, told.unit)} for packets."
    if told.bottleneck:
        yield _bottleneck(told.bottleneck, told)
    if told.busiest_link:
        yield _busiest(told.busiest_link)
    if told.gains:
        yield f"One change, simulated (mean of {told.draws} rounds):"
        yield from (f"  {_gain(gain, told.unit)}" for gain in told.gains)
    elif told.gains is not None:
        yield f"No single change clearly gains {percent(LEAST_GAIN)} or more in the simulator."
    yield from told.notes


def _route(path: list[str]) -> str:
    names = [shown(node) for node in path]
    if len(names) > 10:
        names[4:-4] = [f"{len(names) - 8:,} more"]
    return " > ".join(names) + " (root)"


def _bottleneck(node: Bottleneck, told: Explanation) -> str:
    unit = told.unit
    times = sorted(node.times.items(), key=lambda each: -each[1])
    parts = ", ".join(f"{kind} {amount(time, unit)}" for kind, time in times if time)
    parts += f"; it waited {amount(node.idle, unit)}" if node.idle and node.role != "root" else ""
    named = f"node {shown(node.node)} ({node.role})"
    return f"{_heading(node, told)} {named}, {percent(node.share)} of the path: {parts}"


def _heading(node: Bottleneck, told: Explanation) -> str:
    """Time that no node spent can outweigh them all."""
    for kind in ("retries", "overhead", "untraced"):
        if told.shares.get(kind, 0) > 0.5 > node.share:
            return f"Bottleneck: {kind}. Among the nodes it is"
    return "Bottleneck:" if node.share >= _STANDS_OUT else "Bottleneck: none stands out. First is"


def _busiest(link: BusiestLink) -> str:
    load = byte_size(link.carried) if link.unit == "bytes" else counted(link.carried, "unit")
    return (
        f"Busiest link: from node {shown(link.node)}, {load}"
        f"{' by the model' * link.predicted}, {percent(link.share)} of all traffic"
    )


def _gain(gain: Gain, unit: str) -> str:
    change = {
        "role": f"give node {shown(gain.node)} the role {gain.role}",
        "node": f"make node {shown(gain.node)} compute twice as fast",
        "link": f"make the link from node {shown(gain.node)} twice as fast",
    }[gain.kind]
    before, after = amount(gain.before, unit), amount(gain.after, unit)
    return f"{-gain.share:>+6.1%}  {change}: {before} to {after}"
