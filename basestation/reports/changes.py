"""The changes of a service's scenario, each with the latency before and after it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from basestation.common.text import counted
from basestation.reports.formatting import amount
from basestation.reports.ranks import FEWEST_ROUNDS, known, percentiles
from basestation.runlog.history import Floats, History
from basestation.runlog.schema import Round


@dataclass(frozen=True)
class StageLatency:
    """Of the `rounds` with a result. `p95` is None where they are too few."""

    rounds: int
    p50: float
    p95: float | None


@dataclass(frozen=True)
class Change:
    """It holds from `slot`, and from the live `round` with that number.

    `before` and `after` reach to the changes on either side, and are None without a result.
    """

    slot: int
    round: int
    what: list[str]
    before: StageLatency | None
    after: StageLatency | None


def changes_of(history: History) -> list[Change]:
    """Those within the history's rounds, or after them. Changes with no round between are one."""
    numbers = np.array([record.number for record in history.rounds])
    since = numbers[0] if history.since and len(numbers) else 0
    by_round: dict[int, list[str]] = {}
    slots = {}
    for stage in history.stages[1:]:
        by_round.setdefault(stage.round, []).extend(stage.changes)
        slots[stage.round] = stage.slot
    stretches = np.split(history.latencies, np.searchsorted(numbers, list(by_round)))
    latencies = list(map(_latency, stretches))
    return [
        Change(slots[number], number, what, latencies[at], latencies[at + 1])
        for at, (number, what) in enumerate(by_round.items())
        if number >= since
    ]


def compared(change: Change, unit: str) -> str:
    before, after = change.before, change.after
    if before is None or after is None:
        return f"no round {'after' if before else 'before'} it to compare"
    figures = [_figure("p50", before.p50, after.p50, unit)]
    if before.p95 is not None and after.p95 is not None:
        figures.append(_figure("p95", before.p95, after.p95, unit))
    return f"{', '.join(figures)}, in {counted(before.rounds, 'round')} and then {after.rounds:,}"


def change_notes(history: History, record: Round) -> Iterator[str]:
    """For an explanation: the change that the round came after, and the one that followed it."""
    changes = changes_of(history)
    earlier = [change for change in changes if change.round <= record.number]
    for change in changes[max(0, len(earlier) - 1) : len(earlier) + 1]:
        words = "Changed" if change.round <= record.number else "Changed later,"
        what, latency = "; ".join(change.what), compared(change, history.unit)
        yield f"{words} at slot {change.slot:,}: {what}. Latency: {latency}."


def _latency(values: Floats) -> StageLatency | None:
    rounds = len(known(values))
    if not rounds:
        return None
    p50, p95 = percentiles(values, [0.5, 0.95])
    return StageLatency(rounds, p50, p95 if rounds >= FEWEST_ROUNDS["p95"] else None)


def _figure(name: str, before: float, after: float, unit: str) -> str:
    share = f" ({after / before - 1:+.0%})" if before else ""
    return f"{name} from {amount(before, unit)} to {amount(after, unit)}{share}"
