"""An explanation in a few lines."""

from collections.abc import Iterator

from basestation.common.text import counted, shown
from basestation.planning.advice.whatif import LEAST_GAIN
from basestation.reports.explain.explanation import Explanation
from basestation.reports.formatting import amount, percent
from basestation.reports.gain_text import gain_line

_BAR, _MOST_LINKS = 30, 5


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
    yield told.diagnosis.text
    if told.busiest_link:
        yield told.busiest_link.text
    if told.links_busy:
        yield _busy(told.links_busy, told.latency)
    if told.gains:
        yield f"One change, simulated (mean of {told.draws} rounds):"
        yield from (f"  {gain_line(gain, told.unit)}" for gain in told.gains)
    elif told.gains is not None:
        yield f"No single change clearly gains {percent(LEAST_GAIN)} or more in the simulator."
    yield from told.notes


def _route(path: list[str]) -> str:
    names = [shown(node) for node in path]
    if len(names) > 10:
        names[4:-4] = [f"{len(names) - 8:,} more"]
    return " > ".join(names) + " (root)"


def _busy(times: dict[str, float], latency: float) -> str:
    shares = [f"{shown(node)} {percent(min(1, time / latency))}" for node, time in times.items()]
    if rest := shares[_MOST_LINKS:]:
        shares[_MOST_LINKS:] = [f"less for {counted(len(rest), 'other')}"]
    return f"Share of the round in which a node's link was busy: {', '.join(shares)}"
