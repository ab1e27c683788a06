"""The slots of a log on this host's clock, and their dates. Both are kept in run.json.

protocol/epochs.py decides which slot it is, and protocol/dating.py what its date is.
"""

import contextlib
import secrets
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from basestation.protocol import epochs
from basestation.protocol.dating import AGREE_S, Calendar, Mark
from basestation.protocol.epochs import Heard
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record
from basestation.runlog.records import timestamp
from node_agent.model.slots import Epoch, Timetable
from node_agent.runtime import host

# A new log's streams must have begun before its first period has, by any agent's clock.
_STREAMS_BEGIN_S = 0.1
# While the wall clock is distrusted, the agents may come to agree with it.
_ASK_AGAIN_S = 300.0
_GUESSED = (
    "the basestation has rebooted and no node had kept the time, so slot_at follows the wall clocks"
)


class Saved(NamedTuple):
    """A log's slots as they were left. The timetable's origin is of use if it is `on_our_clock`."""

    timetable: Timetable
    calendar: Calendar
    on_our_clock: bool

    def by_wall(self) -> float:
        """The origin that this host's wall clock shows."""
        return host.uptime() - (time.time() - self.calendar.marks[-1].offset)


def slot_of(record: Record | None) -> int:
    """In a log from before there were slots, each round counts as one."""
    return int(record.get("slot") or record["number"]) if record else 0


def is_new(folder: RunFolder) -> bool:
    return not (folder.last_record or "clock" in folder.state or "slots" in folder.state)


def needs_a_witness(folder: RunFolder, period: float, heard: Sequence[Heard]) -> bool:
    """Whether log time would have to be guessed."""
    saved = _saved(folder, period, heard)
    if saved is None or saved.on_our_clock or not saved.timetable.period:
        return False
    return epochs.witnessed(saved.timetable, heard, saved.by_wall()) is None


class SlotClock:
    """`first` is the slot of the first round, and `last` the one of the last record before it.

    `heard` has the nodes' standings so far. The root has been reading since `running_since`.
    """

    def __init__(
        self,
        folder: RunFolder,
        period: float,
        heard: Sequence[Heard],
        root: str,
        running_since: float,
        is_stream: bool,
    ) -> None:
        self._folder, self._root = folder, root
        self.last = self._logged = slot_of(folder.last_record)
        self._hints = _unlogged_hints(folder)
        self._distrust: list[str] = []
        # By node, the offset of its wall clock.
        self._walls: dict[str, float] = {}
        self._asked_at = host.uptime()
        saved, now = _saved(folder, period, heard), host.uptime()
        if saved is None:
            series = folder.state.get("series") or secrets.randbits(52)
            origin = now + _STREAMS_BEGIN_S if is_stream else now
            self.timetable = Timetable(series, [Epoch(0 if is_stream else 1, period, 0.0)], origin)
            self._calendar = Calendar([Mark(1, self._own_offset(), 0.0)])
        else:
            self.timetable, self._calendar = saved.timetable, saved.calendar
            self._take_up(saved, period, heard, running_since, is_stream)
        self.first = max(self.last + 1, self.timetable.slot(host.uptime()))
        if not period:
            self.first = max(self.first, self._used(heard) + 1)
        self._note()
        self.hear(heard)

    def is_in_doubt(self, heard: Sequence[Heard]) -> bool:
        """Whether all agents should say what time they have, before `hear` gets these standings."""
        own = self._calendar.own
        if own is not None and abs(self._own_offset() - own) > AGREE_S:
            return True
        is_due = bool(self._distrust) and host.uptime() > self._asked_at + _ASK_AGAIN_S
        return is_due or bool(epochs.time_lost(self.timetable, heard))

    def asking(self) -> None:
        """What the agents have said of their wall clocks may no longer hold."""
        self._walls, self._asked_at = {}, host.uptime()

    def hear(self, heard: Sequence[Heard]) -> bool:
        """Check the clocks against new standings, before a round. True if the timetable moved."""
        calendar, before = self._calendar, self.timetable
        if not before.period:
            return False
        others = [each for each in heard if each.node != self._root]
        lost_s = epochs.time_lost(before, others)
        if lost_s:
            self.timetable = before._replace(origin=before.origin - lost_s)
            self._walls, calendar.own = {}, None
            self._hints.append(f"the basestation's clock has stood still for {lost_s:,.1f} s")
        for each in others:
            self._walls[each.node] = each.standing.wall - (each.at - self.timetable.origin)
        known = calendar.marks, calendar.own
        walls, witness = list(self._walls.values()), self._late_witness(others)
        checked = calendar.check(
            self.timetable, self._logged + 1, self._own_offset(), walls, witness
        )
        self._hints += checked.news
        self._distrust = checked.distrust
        if known != (calendar.marks, calendar.own):
            self._note()
        return bool(lost_s)

    def logging(self, slot: int) -> list[str]:
        """The slot's live record is about to be logged, so its date is final. Returns hints."""
        hints = [*self._hints, *self._distrust]
        if self.timetable.period:
            hints += self._calendar.held_hints(self.timetable, slot)
        self._logged, self._hints = slot, []
        return hints

    def after(self, slot: int, held_up: bool = False) -> int:
        """Rounds never overlap, and one that overruns costs the next slots.

        Rounds that a late round has `held_up` follow each other at once, while their slots last.
        """
        current = self.timetable.slot(host.uptime()) if self.timetable.period else 0
        return slot + 1 if held_up and current == slot + 1 else 1 + max(slot, current)

    def postpone(self, slot: int, instant: float) -> None:
        """Let that slot begin no sooner than that. Only while no agent follows the timetable."""
        timetable = self.timetable
        if instant > timetable.instant(slot):
            epoch = Epoch(slot, timetable.period, instant - timetable.origin, timetable.era)
            earlier = [each for each in timetable.epochs if each.first < slot]
            self.timetable = timetable._replace(epochs=[*earlier, epoch])
            self._note()

    def began_at(self, slot: int) -> str:
        return timestamp(self.date(slot))

    def date(self, slot: int) -> float:
        return self._calendar.date(self.timetable, slot)

    def _own_offset(self) -> float:
        return time.time() - (host.uptime() - self.timetable.origin)

    def _used(self, heard: Sequence[Heard]) -> int:
        """The last slot that is logged, or in which a sensor is known to have been read."""
        ours = [each for each in heard if each.follows(self.timetable.series)]
        return max([self.last, *(each.standing.highest for each in ours)])

    def _take_up(
        self,
        saved: Saved,
        period: float,
        heard: Sequence[Heard],
        running_since: float,
        is_stream: bool,
    ) -> None:
        before, now = saved.timetable, host.uptime()
        used = self._used(heard)
        if not before.period:
            self.timetable = before._replace(origin=now - before.epochs[-1].start)
        elif not saved.on_our_clock:
            origin = epochs.witnessed(before, heard, saved.by_wall())
            if origin is None:
                self._guess(saved, used, epochs.latest_start(before, used, heard, running_since))
            else:
                self.timetable = before._replace(origin=origin)
        counted = self.last if before.period else used
        self.timetable = epochs.with_period(self.timetable, period, counted, now, is_stream)
        if period and not before.period:
            last = _date(self._folder.last_record) or 0.0
            earlier = [mark for mark in self._calendar.marks if mark.first <= self.last]
            self._calendar = Calendar([*earlier, Mark(self.last + 1, self._own_offset(), last)])

    def _guess(self, saved: Saved, used: int, running_since: float) -> None:
        """The time is at least that of the last slot in use, and of the reading since."""
        before, calendar = saved.timetable, self._calendar
        self.timetable = epochs.guessed(before, used, saved.by_wall(), running_since)
        at_least = calendar.date(before, used) - (running_since - self.timetable.origin)
        offset = max(self._own_offset(), at_least)
        calendar.mark(self.timetable, self.timetable.epochs[-1].first, offset)
        calendar.unproven = True
        if _GUESSED not in self._hints:
            self._hints.append(_GUESSED)

    def _late_witness(self, heard: Sequence[Heard]) -> float | None:
        """The offset that nodes show which have kept an earlier era's time, and were cut off."""
        timetable, offsets = self.timetable, []
        last_slots = {each.era - 1: each.first - 1 for each in reversed(timetable.epochs)}
        for era, last_slot in last_slots.items():
            for each in heard:
                origin = each.origin(timetable.series, era)
                if origin is not None:
                    offsets.append(self._calendar.offset(last_slot) + timetable.origin - origin)
        return statistics.median_high(offsets) if offsets and self._calendar.unproven else None

    def _note(self) -> None:
        timetable = self.timetable
        clock = {"boot": host.clock_id(), "origin": timetable.origin, "epochs": timetable.epochs}
        clock |= {"hints": self._hints[:], "hints_after": self._logged}
        self._folder.note(series=timetable.series, clock=clock | vars(self._calendar))


def _unlogged_hints(folder: RunFolder) -> list[str]:
    """Those of a basestation that changed the dates, and ended before its next record."""
    clock = folder.state.get("clock", {})
    is_unlogged = clock.get("hints_after") == slot_of(folder.last_record)
    return list(clock["hints"]) if is_unlogged else []


def stored_slots(state: dict[str, Any]) -> Saved | None:
    """From run.json, if that has them."""
    if "clock" in state and "series" in state:
        clock, same_boot = state["clock"], state["clock"]["boot"] == host.clock_id()
        own, marks = clock["own"] if same_boot else None, [Mark(*each) for each in clock["marks"]]
        timetable = Timetable(
            state["series"], [Epoch(*e) for e in clock["epochs"]], clock["origin"]
        )
        return Saved(timetable, Calendar(marks, own, clock["unproven"]), same_boot)
    if "slots" in state and "series" in state:
        return _of_format_1(state["series"], state["slots"])
    return None


def _saved(folder: RunFolder, period: float, heard: Sequence[Heard]) -> Saved | None:
    """From run.json, or else from the agents and the log. None for a log that is new."""
    state = folder.state
    if saved := stored_slots(state):
        return saved
    if folder.last_record is None:
        return None
    last, date = slot_of(folder.last_record), _date(folder.last_record) or time.time()
    alone = Timetable(state.get("series") or secrets.randbits(52), [Epoch(last, period, 0.0)])
    timetable = _followed(state.get("series"), heard) or alone
    return Saved(timetable, Calendar([Mark(1, date - timetable.instant(last), 0.0)]), False)


def _followed(series: int | None, heard: Sequence[Heard]) -> Timetable | None:
    """The latest timetable that agents have of that log, or of the one that most of them follow."""
    known = [each.standing.timetable for each in heard if each.standing.timetable]
    if series is None and known:
        series = Counter(each.series for each in known).most_common(1)[0][0]
    ours = (each for each in known if each.series == series)
    return max(ours, key=lambda each: (each.era, each.epochs[-1].first), default=None)


def _of_format_1(series: int, slots: dict[str, Any]) -> Saved:
    """Each of its epochs has a wall time, and may have been a guess."""
    converted, marks = list[Epoch](), []
    for era, (first, period, wall) in enumerate(slots["epochs"]):
        start = Timetable(series, converted).instant(first) if converted else 0.0
        converted.append(Epoch(first, period, start, era))
        marks.append(Mark(first, wall - start, 0.0))
    origin = slots["at"] + (host.uptime() - time.monotonic()) - converted[-1].start
    same_boot = slots["clock"] == host.clock_id()
    return Saved(Timetable(series, converted, origin), Calendar(marks), same_boot)


def _date(record: Record | None) -> float | None:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if record:
            return datetime.fromisoformat(record.get("slot_at") or record["started_at"]).timestamp()
    return None
