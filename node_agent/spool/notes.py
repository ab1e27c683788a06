"""What an agent must remember beside its readings. It is written twice, so one copy is whole.

`FILE.notes-1` and `FILE.notes-2` each hold the timetable, the jobs and the losses. They are written
at a start, at a stop, and when the clock has drifted by 25 ms. That soon becomes rare, since the
agent learns its clock's rate.
"""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgpack

from node_agent.model.config import JobSpec, RunConfig
from node_agent.model.log_clock import LogClock, Stretch
from node_agent.model.slots import Epoch, Timetable
from node_agent.spool.frames import framed, frames


@dataclass
class Followed:
    """A log that the agent has followed since the slot `began`, and the entry `first`.

    `lost` counts by reason the periods that were lost with no known slot. `reported` has the
    numbers at which entries are missing that it counts already. `numbered_in` is the first slot of
    the epoch by which a spool of format 1 was numbered, until the log's timetable has been heard.
    `config` is the last under which the sensor could be loaded for this log. `earlier` has
    the jobs before those, each with the number of the first entry that was not read for them.
    """

    clock: LogClock
    first: int
    began: int
    lost: dict[str, int] = field(default_factory=dict)
    reported: list[int] = field(default_factory=list)
    numbered_in: int | None = None
    config: RunConfig | None = None
    earlier: list[tuple[int, list[JobSpec]]] = field(default_factory=list)

    def jobs_of(self, number: int) -> Sequence[JobSpec] | None:
        """Those that the entry with that number was read for, if that is known."""
        for end, jobs in self.earlier:
            if number < end:
                return jobs
        return self.config.jobs if self.config else None


@dataclass
class Notes:
    """`logs` are by series, and end with the one that the agent follows.

    `number` is that of the next entry. `gone` has the first and last numbers of entries that are
    known to be lost, with the reason. `running` is the boot of an agent that has not stopped yet,
    and `streaming` says whether it has a stream. `highest` is the last slot in which it is known to
    have read. `settled` and `fixed` are the recorder's, and `fixed` is of the boot `fixed_boot`.
    """

    serial: int = 0
    number: int = 1
    gone: list[tuple[int, int, str]] = field(default_factory=list)
    running: int = 0
    streaming: bool = False
    highest: int = 0
    settled: int = 0
    fixed: float = 0.0
    fixed_boot: int = 0
    logs: dict[int, Followed] = field(default_factory=dict)

    @property
    def followed(self) -> Followed | None:
        return next(reversed(self.logs.values()), None)


def copies(spool: Path) -> list[Path]:
    return [spool.with_name(f"{spool.name}.notes-{copy}") for copy in (1, 2)]


def read_notes(spool: Path) -> Notes:
    found = [Notes()]
    for path in copies(spool):
        with contextlib.suppress(OSError), path.open("rb") as file:
            offset, payload = next(frames(file.fileno()), (None, b""))
            if offset == 0:
                found.append(_unpacked(payload))
    return max(found, key=lambda notes: notes.serial)


def write_notes(spool: Path, packed: bytes) -> None:
    """In place, which takes no room on a full disk, and one copy after the other."""
    for path in copies(spool):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(framed(packed, 0))
            file.flush()
            os.fsync(file.fileno())


def packed_notes(notes: Notes) -> bytes:
    """With the next serial."""
    notes.serial += 1
    logs = [
        vars(log)
        | {"clock": [log.clock.timetable, log.clock.stretches], "config": _fields(log.config)}
        | {"earlier": [(end, [job._asdict() for job in jobs]) for end, jobs in log.earlier]}
        for log in notes.logs.values()
    ]
    packed: bytes = msgpack.packb(vars(notes) | {"logs": logs})
    return packed


def sensing_config(dataset: str, patience: float, jobs: list[dict[str, Any]]) -> RunConfig:
    """As much of a configuration as a sensor needs."""
    return RunConfig("real", list(map(JobSpec.of, jobs)), "sensor", dataset, patience)


def _fields(config: RunConfig | None) -> list[Any] | None:
    if config is None:
        return None
    return [config.dataset, config.patience, [job._asdict() for job in config.jobs]]


def _unpacked(payload: bytes) -> Notes:
    fields = msgpack.unpackb(payload, strict_map_key=False)
    logs = {}
    for log in fields["logs"]:
        (series, epochs, _), stretches = log["clock"]
        timetable = Timetable(series, [Epoch(*epoch) for epoch in epochs])
        clock = LogClock(timetable, [Stretch(*stretch) for stretch in stretches])
        config = sensing_config(*log["config"]) if log["config"] else None
        earlier = [(end, list(map(JobSpec.of, jobs))) for end, jobs in log.get("earlier", ())]
        logs[series] = Followed(**log | {"clock": clock, "config": config, "earlier": earlier})
    return Notes(**fields | {"logs": logs})
