"""The slots of a log on this host's clocks. They are noted in run.json, for a restart."""

import contextlib
import time
from collections.abc import Sequence
from datetime import datetime

from basestation.protocol.epochs import Epoch, take_up
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record
from basestation.runlog.records import timestamp
from node_agent.model.slots import KnownSlots, Timetable
from node_agent.runtime.host import clock_id

_EPOCHS_KEPT = 50
# A wall clock that has moved by more than this against the monotonic one has been set.
_STEP_S = 0.5


def slot_of(record: Record | None) -> int:
    """In a log from before there were slots, each round counts as one."""
    return int(record.get("slot") or record["number"]) if record else 0


class SlotClock:
    """`first` is the slot of the first round, and `last` the one of the last record before it."""

    def __init__(self, folder: RunFolder, period: float, standings: Sequence[KnownSlots]) -> None:
        self._folder, self.last = folder, slot_of(folder.last_record)
        now, wall, series = time.monotonic(), time.time(), folder.state["series"]
        noted = folder.state.get("slots", {})
        epochs = [Epoch(*each) for each in noted.get("epochs", ())]
        if folder.last_record and not epochs:
            epochs = [Epoch(self.last, period, _started(folder.last_record, wall))]
        first, age_s = 1, 0.0
        if epochs:
            elapsed_s = now - noted["at"] if noted.get("clock") == clock_id() else None
            ours = [each for each in standings if each.series == series]
            first, age_s = take_up(epochs[-1], elapsed_s, ours, self.last, period, wall)
        if not epochs or first != epochs[-1].first:
            epochs.append(Epoch(first, period, wall - age_s))
        self._epochs = epochs[-_EPOCHS_KEPT:]
        firsts = [epoch.first for epoch in self._epochs]
        self.timetable = Timetable(series, firsts, period, now - age_s)
        self.first = max(first, self.last + 1, self.timetable.slot(now) if period else 0)
        self._note()

    def after(self, slot: int, held_up: bool = False) -> int:
        """Rounds never overlap, and one that overruns costs the next slots.

        Rounds that a late round has `held_up` follow each other at once, while their slots last.
        """
        current = self.timetable.slot(time.monotonic()) if self.timetable.period else 0
        return slot + 1 if held_up and current == slot + 1 else 1 + max(slot, current)

    def postpone(self, slot: int, instant: float) -> None:
        """Let that slot begin no sooner than that. Only while no agent follows the timetable."""
        series, period = self.timetable.series, self.timetable.period
        if instant > self.timetable.instant(slot):
            epoch = Epoch(slot, period, time.time() - (time.monotonic() - instant))
            self._epochs = [*(each for each in self._epochs if each.first < slot), epoch]
            self.timetable = Timetable(series, [e.first for e in self._epochs], period, instant)
            self._note()

    def began_at(self, slot: int) -> str:
        """By the wall clock as it is now, or for an earlier epoch as it last was."""
        wall = time.time() - (time.monotonic() - self.timetable.at)
        if abs(wall - self._epochs[-1].wall) > _STEP_S:
            self._epochs[-1] = self._epochs[-1]._replace(wall=wall)
            self._note()
        epoch = next((each for each in self._epochs[::-1] if each.first <= slot), self._epochs[0])
        return timestamp(epoch.wall + (slot - epoch.first) * epoch.period)

    def _note(self) -> None:
        slots = {"epochs": self._epochs, "clock": clock_id(), "at": self.timetable.at}
        self._folder.note(slots=slots)


def _started(record: Record, otherwise: float) -> float:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(record["started_at"]).timestamp()
    return otherwise
