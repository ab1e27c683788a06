"""How many slots had a result by the deadline. Every summary counts them here."""

from dataclasses import dataclass

from basestation.common.text import counted
from basestation.runlog.logfile import Record


@dataclass
class Punctuality:
    """Of the `slots` under a deadline, so many had a `complete` or a `partial` result by then.

    A slot between two records had no round, and so was not on time.
    """

    slots: int = 0
    complete: int = 0
    partial: int = 0

    def __str__(self) -> str:
        """The share is rounded down, so that 100% means all."""
        met = self.complete + self.partial
        share = 1000 * met // self.slots / 10
        kinds = f"{self.complete:,} complete, {self.partial:,} partial"
        return f"met in {met:,} of {counted(self.slots, 'slot')} ({share:g}%): {kinds}"


class SlotCounter:
    """Takes live records in their order."""

    def __init__(self) -> None:
        self.counts = Punctuality()
        self._last_slot = 0

    def add(self, record: Record) -> None:
        on_time, slot = record.get("on_time"), record.get("slot") or 0
        last_slot, self._last_slot = self._last_slot, 0 if on_time is None else slot
        if on_time is None:
            return
        between = slot - last_slot - 1 if last_slot else 0
        self.counts.slots += 1 + max(between, record.get("skipped") or 0)
        if on_time and record["status"] == "complete":
            self.counts.complete += 1
        elif on_time:
            self.counts.partial += 1
