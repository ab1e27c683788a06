"""Turns a node's own times into log time, and so into slots.

A reading is stored with its host's boot and uptime. For each boot in which the node has heard a
basestation, a few *stretches* of straight line say how that uptime runs against log time. One
message places a whole boot, also the readings from before it. The invariants:

- Within a boot, log time never goes back, so a reading has at most one slot.
- Once readings have been handed out, up to the instant `fixed`, no earlier time is placed anew.
  A later correction therefore cannot move a counted reading into a slot that is still owed.
- A time that cannot be known has no log time. Its readings are reported, and never guessed at.

An agent keeps about 25 ms ahead of the log time that it hears. When a cut-off agent is back, its
clock's drift is spread over the outage.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from node_agent.model.slots import DRIFT, Timetable

# A node keeps this far ahead of what it hears, give or take as much, so that a slot has begun for
# it when the Start comes. A short period allows only a share of it.
_AHEAD_S, _AHEAD_SHARE = 0.025, 1 / 40
# A correction of up to this share of a period is spread out, and leaves no gap in a stream.
_SMOOTH_SHARE = 1 / 20
# A clock that is behind by more has stood still, at a time that nobody knows.
_STOOD_STILL_S = 1.0
# A clock's rate is learned from no less time than this, so that corrections become rare.
_LEARNING_S = 100.0
_STRETCHES = 1000


class Stretch(NamedTuple):
    """From the uptime `since` on, until the boot's next stretch. A `rate` of 0 means unknown."""

    boot: int
    since: float
    log_time: float
    rate: float
    era: int

    def at(self, uptime: float) -> float:
        return self.log_time + (uptime - self.since) * self.rate

    def when(self, log_time: float) -> float:
        return self.since + (log_time - self.log_time) / self.rate


class Piece(NamedTuple):
    """The uptimes for which a stretch holds."""

    since: float
    until: float
    stretch: Stretch


class LogClock:
    """A value that never changes. `timetable` is in log time."""

    def __init__(self, timetable: Timetable, stretches: Sequence[Stretch] = ()) -> None:
        self.timetable = timetable._replace(origin=0.0)
        self.stretches = list(stretches[-_STRETCHES:])
        self._by_boot: dict[int, list[Stretch]] = {}
        for stretch in self.stretches:
            self._by_boot.setdefault(stretch.boot, []).append(stretch)
        self._pieces: dict[int, list[Piece]] = {}
        eras = _eras(self.timetable)
        for boot, own in self._by_boot.items():
            pieces = self._pieces[boot] = []
            for stretch, following in itertools.zip_longest(own, own[1:]):
                if stretch.rate and stretch.era in eras:
                    start, end = eras[stretch.era]
                    since = max(stretch.since, stretch.when(start))
                    until = min(following.since if following else math.inf, stretch.when(end))
                    if since < until:
                        pieces.append(Piece(since, until, stretch))

    @property
    def forgotten(self) -> int:
        """Up to this slot, readings may have lost their log time with the oldest stretches."""
        if len(self.stretches) < _STRETCHES:
            return 0
        return self.timetable.slot(self.stretches[0].log_time) + 1

    def latest(self, boot: int) -> Stretch | None:
        return self._by_boot[boot][-1] if boot in self._by_boot else None

    def slot_at(self, boot: int, uptime: float) -> int:
        """For a boot that has a stretch. Unlike `log_time`, it answers for any time."""
        own = self._by_boot[boot]
        index = bisect.bisect_right(own, uptime, key=lambda stretch: stretch.since)
        return self.timetable.slot(own[max(0, index - 1)].at(uptime))

    def instant(self, boot: int, slot: int) -> float:
        """The uptime at which that slot begins, for a boot that has a stretch."""
        log_time, until = self.timetable.instant(slot), math.inf
        for stretch in reversed(self._by_boot[boot]):
            if stretch.log_time <= log_time and stretch.rate:
                return min(stretch.when(log_time), until)
            if stretch.log_time <= log_time:
                break
            until = stretch.since
        return until

    def log_time(self, boot: int, uptime: float) -> float | None:
        piece = next(self.pieces(boot, uptime, uptime), None)
        return piece.stretch.at(uptime) if piece else None

    def pieces(self, boot: int, since: float, until: float) -> Iterator[Piece]:
        """The parts of that time that have a log time."""
        pieces = self._pieces.get(boot, [])
        first = bisect.bisect_right(pieces, since, key=lambda piece: piece.until)
        for piece in itertools.islice(pieces, first, None):
            if piece.since > until:
                return
            yield Piece(max(since, piece.since), min(until, piece.until), piece.stretch)

    def is_right(self, heard: Timetable, boot: int, now: float) -> bool:
        """Whether this clock agrees with a timetable that is on the boot's clock."""
        latest = self.latest(boot)
        if latest is None or latest.era != heard.era:
            return False
        return abs(_told(heard, boot, now).log_time - latest.at(now)) <= _ahead_s(heard)

    def following(
        self, heard: Timetable, boot: int, now: float, fixed: float | None, most_back_s: float
    ) -> "LogClock":
        """Corrected by a timetable that is on the boot's clock. It is this very one if that agrees.

        `fixed` is None while nothing of this boot has been handed out. A slow message makes the
        basestation seem behind, so the clock goes back by at most `most_back_s`.
        """
        latest, new = self.latest(boot), list[Stretch]()
        if latest is None or (fixed is None and not self.is_right(heard, boot, now)):
            new = [_told(heard, boot, 0.0)]
        elif fixed is not None and latest.era != heard.era:
            new = [_told(heard, boot, _handover(latest, heard, now, fixed))]
        elif fixed is not None:
            new = _correction(latest, heard, now, max(fixed, latest.since), most_back_s)
        if not new and heard.epochs == self.timetable.epochs:
            return self
        replaced_from = new[0].since if new else math.inf
        kept = [each for each in self.stretches if each.boot != boot or each.since < replaced_from]
        return LogClock(heard, kept + new)


def _eras(timetable: Timetable) -> dict[int, tuple[float, float]]:
    """By era, the log times that the timetable has slots for."""
    eras: dict[int, tuple[float, float]] = {}
    for epoch, following in itertools.zip_longest(timetable.epochs, timetable.epochs[1:]):
        # What came before a log's first slot is known not to be of that log.
        start = -math.inf if epoch.first <= 1 and not epoch.era else epoch.start
        if epoch.era in eras:
            start = eras[epoch.era][0]
        eras[epoch.era] = start, following.start if following else math.inf
    return eras


def _ahead_s(timetable: Timetable) -> float:
    return min(_AHEAD_S, _AHEAD_SHARE * timetable.period)


def _told(heard: Timetable, boot: int, since: float) -> Stretch:
    return Stretch(boot, since, since - heard.origin + _ahead_s(heard), 1.0, heard.era)


def _handover(latest: Stretch, heard: Timetable, now: float, fixed: float) -> float:
    """When a new era takes over: where the old one's slots end."""
    eras = _eras(heard)
    ended = latest.when(eras[latest.era][1]) if latest.era in eras else fixed
    return max(latest.since, min(ended, now))


def _correction(
    latest: Stretch, heard: Timetable, now: float, fixed: float, most_back_s: float
) -> list[Stretch]:
    told = _told(heard, latest.boot, now)
    elapsed_s, smooth_s = now - fixed, _SMOOTH_SHARE * heard.period + DRIFT * (now - fixed)
    error_s = max(told.log_time - latest.at(now), -most_back_s, -smooth_s)
    if abs(error_s) <= _ahead_s(heard) or elapsed_s < -2 * error_s:
        return []
    right = told._replace(log_time=latest.at(now) + error_s, rate=latest.rate)
    between = latest._replace(since=fixed, log_time=latest.at(fixed))
    if not (elapsed_s > 0 and error_s <= smooth_s):
        return [right] if error_s <= _STOOD_STILL_S else [between._replace(rate=0.0), right]
    if now - latest.since > _LEARNING_S:
        rate = latest.rate + error_s / (now - latest.since)
        right = right._replace(rate=min(max(rate, 1 - DRIFT), 1 + DRIFT))
    return [between._replace(rate=latest.rate + error_s / elapsed_s), right]
