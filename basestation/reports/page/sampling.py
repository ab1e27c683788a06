"""Reads an even sample of a run's results, which together may be far larger than memory."""

import itertools
import math
from collections.abc import Container
from pathlib import Path
from typing import Any, cast

from basestation.reports.result_lines import NO_RESULT, ResultLine, with_late
from basestation.runlog.folder import LATE
from basestation.runlog.history import History
from basestation.runlog.logfile import parts
from basestation.runlog.reader import read_lines

# Of all runs on a page: the records, and the bytes of log, that are decoded.
_ALL_RECORDS, _ALL_BYTES = 20_000, 10_000_000


def sample_slots(history: History, runs: int) -> tuple[list[ResultLine], int]:
    """The last record of every so many slots, in order; and how many that is."""
    rounds, late_slots = history.rounds, {record.slot for record in history.late}
    only_late = sorted(late_slots - {record.slot for record in rounds}) if late_slots else []
    size = sum(part.stat().st_size for part in parts(history.log) if part.exists())
    records = len(rounds) + len(only_late)
    most = min(_ALL_RECORDS, _ALL_BYTES * history.logged / (size or 1)) / runs
    stride = math.ceil(records / most) if rounds else 1
    live = _read(history.log, "number", {record.number for record in rounds[::stride]})
    wanted = late_slots & {*(line.slot for line in live), *only_late[::stride]}
    late = _read(history.folder / LATE, "slot", wanted) if history.folder and wanted else []
    return with_late(live, late) if late else live, stride


def _read(log: Path, key: str, wanted: Container[int]) -> list[ResultLine]:
    positions = itertools.count(1)

    class Sampled(ResultLine):
        def __post_init__(self) -> None:
            """Lets go of the line's text at once, unless the line is wanted."""
            position = next(positions)
            self.number = self.number or position
            if getattr(self, key) not in wanted:
                self.result, self.jobs, self.started_at, self.slot_at = NO_RESULT, None, "", ""

    return [line for line in read_lines(log, cast(Any, Sampled)) if getattr(line, key) in wanted]
