"""Which slot it is when a basestation takes up a log again.

Log time comes from the host's own clock if that still runs, and otherwise from the *witnesses*:
agents that have run since they last heard a basestation. The wall clock comes last, since a Pi has
none after a power cut. Log time by the wall clock is a guess, which may disagree with an agent
that is cut off. So it begins a new era, after every slot that is known to have been used.

A new period begins a new *epoch* of slots. What an agent knew of one era says nothing of the next.

While nodes are absent, the basestation waits up to 120 times `patience` for the first witness's
answer, and 3 times for each further one. The root's readings wait in its spool meanwhile.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from node_agent.model.slots import DRIFT, Epoch, Standing, Timetable

_EPOCHS_KEPT = 50
# A basestation whose agents are further ahead than this, and than drift explains, has stood still.
_BEHIND_S = 1.0


class Heard(NamedTuple):
    """A node's standing, which came at that instant of this host's clock."""

    node: str
    at: float
    standing: Standing

    def follows(self, series: int) -> bool:
        return bool(self.standing.timetable and self.standing.timetable.series == series)

    def origin(self, series: int, era: int) -> float | None:
        """When log time was 0, if the node is a witness of that era."""
        timetable, log_time = self.standing.timetable, self.standing.log_time
        if (
            timetable is None
            or log_time is None
            or (timetable.series, timetable.era) != (series, era)
        ):
            return None
        return self.at - log_time


def witnessed(timetable: Timetable, heard: Sequence[Heard], by_wall: float) -> float | None:
    """The origin that the witnesses show. The one `by_wall` is better if they may have drifted."""
    origins = _origins(timetable, heard)
    if not origins:
        return None
    origin, drift_s = statistics.median_low(origins)
    return by_wall if abs(by_wall - origin) <= drift_s else origin


def time_lost(timetable: Timetable, heard: Sequence[Heard]) -> float:
    """For how long this host's clock has stood still, as that of a paused virtual machine does."""
    origins = _origins(timetable, heard)
    if not origins:
        return 0.0
    origin, drift_s = statistics.median_high(origins)
    lost_s = timetable.origin - origin
    return lost_s if lost_s > _BEHIND_S + drift_s else 0.0


def latest_start(before: Timetable, used: int, heard: Sequence[Heard], otherwise: float) -> float:
    """The latest instant at which the slot `used` can have begun.

    A node that has rebooted began to read again after the last slot of its earlier boot.
    """
    instants = [otherwise]
    for _, at, standing in heard:
        known = standing.timetable
        if known and (known.series, known.era) == (before.series, before.era):
            since_s = before.instant(used) - before.instant(standing.highest)
            instants.append(at - standing.unheard_s + since_s)
    return min(instants)


def guessed(before: Timetable, used: int, by_wall: float, running_since: float) -> Timetable:
    """A new era after the slot `used`, with slots for all that was read from that instant on."""
    last = before.epochs[-1]
    first = max(used, last.first) + 1
    start = before.instant(first) - before.origin
    timetable = _with(before, Epoch(first, last.period, start, last.era + 1))
    return timetable._replace(origin=min(by_wall, running_since - start))


def with_period(
    before: Timetable, period: float, used: int, now: float, is_stream: bool
) -> Timetable:
    """No reading that a round has counted changes its slot, and every new slot is a whole one."""
    last = before.epochs[-1]
    if period == last.period:
        return before
    if not last.period:
        # Nobody has kept log time. A stream's slot holds the period before it.
        first = max(used, last.first) if is_stream else max(used, last.first) + 1
        timetable = _with(before, Epoch(first, period, last.start, last.era + 1))
        return timetable._replace(origin=now - last.start)
    current = max(used, before.slot(now))
    if is_stream and period:
        start = before.instant(current) - before.origin
        return _with(before, Epoch(current, period, start, last.era))
    start = max(now, before.instant(current)) - before.origin
    return _with(before, Epoch(current + 1, period, start, last.era))


def _with(timetable: Timetable, epoch: Epoch) -> Timetable:
    return timetable._replace(epochs=[*timetable.epochs, epoch][-_EPOCHS_KEPT:])


def _origins(timetable: Timetable, heard: Sequence[Heard]) -> list[tuple[float, float]]:
    """Each witness's origin, with the most that its clock may have drifted."""
    origins = ((each.origin(timetable.series, timetable.era), each.standing) for each in heard)
    return [(origin, DRIFT * each.unheard_s) for origin, each in origins if origin is not None]
