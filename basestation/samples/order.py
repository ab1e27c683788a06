"""Which nodes, jobs and slots a request for samples comes to, by what the run's folder says."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from basestation.common.text import listed, shown
from basestation.rounds.slots import stored_slots
from basestation.runlog.folder import LATE, LATENCY
from basestation.runlog.logfile import parts
from basestation.runlog.reader import Line, read_lines
from basestation.runlog.since import moment_of
from basestation.runlog.stages import Stages
from basestation.runlog.state import stored_state
from basestation.runlog.stored_stages import noted_stages, stored_stages
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec
from node_agent.model.slots import Timetable
from node_agent.spool.samples import Wanted

# Slots times nodes.
MAX_SHARES = 10_000
_RECENT_ROUNDS = 10
# A record gives its date in whole milliseconds.
_SAME_DATE_S = 0.002

Slots = int | str | range
Moment = str | datetime


class NotLoggedYet(BadInput):
    """A later copy of the log may have it."""


class Request(NamedTuple):
    """What the user gave. No `nodes` or `jobs` means all."""

    slots: Slots | None = None
    since: Moment | None = None
    until: Moment | None = None
    nodes: Sequence[str] = ()
    jobs: Sequence[str] = ()
    rounds: Slots | None = None


class SlotDate(NamedTuple):
    """`round` is None for a slot that had no live round."""

    slot: int
    round: int | None
    at: datetime

    def __str__(self) -> str:
        named = "no live round" if self.round is None else f"round {self.round}"
        return f"slot {self.slot} ({named}, {self.at:%Y-%m-%d %H:%M:%S} UTC)"


class Share(NamedTuple):
    """One node's part of one slot. `jobs` are those asked for, by their places in the slot's.

    The slot's last record `lacks` the node for the jobs with these names.
    """

    node: str
    wanted: Wanted
    jobs: dict[int, JobSpec]
    lacks: Sequence[str]


@dataclass(frozen=True)
class Order:
    """`shares` go by slot. Recent rounds took up to `round_s`. `unlogged` slots are left out."""

    shares: list[Share]
    timetable: Timetable | None
    round_s: float
    unlogged: range
    first: SlotDate
    last: SlotDate


class _JobLine(Line):
    missing: tuple[str, ...] = ()


class _SlotLine(Line):
    number: int = 0
    slot: int = 0
    slot_at: str = ""
    started_at: str = ""
    latency_s: float | None = None
    missing: tuple[str, ...] = ()
    jobs: dict[str, _JobLine] | None = None


class _Log:
    def __init__(self, folder: Path) -> None:
        if not parts(folder / LATENCY):
            raise NotLoggedYet(f"{folder} holds no {LATENCY}; give a run's folder")
        self.folder, state = folder, stored_state(folder)
        self.stages = stored_stages(folder, state, None)
        self.knows_jobs = bool(noted_stages(folder, state))
        is_live = state.get("kind") != "simulated" and self.stages
        if not (is_live and self.stages[-1].source == "sensor" and "series" in state):
            raise BadInput(
                f"{folder} is no run of a live sensor, so no spool has its readings; "
                "give the folder of a service or an emulation with [readings] sensor"
            )
        self.series: int = state["series"]
        self.saved = stored_slots(state)
        self.live = _read(folder / LATENCY)
        if not self.live:
            raise NotLoggedYet(f"{folder} has no round yet; wait for the first")
        lines = *self.live, *_read(folder / LATE)
        self.records = {line.slot or line.number: line for line in lines}
        self.last = max(self.records)

    def date(self, slot: int) -> float:
        """As the slot's rounds had it, which is to less than a millisecond."""
        record = self.records.get(slot)
        reckoned = self.saved.calendar.date(self.saved.timetable, slot) if self.saved else 0.0
        if record is None:
            return reckoned
        logged = datetime.fromisoformat(record.slot_at or record.started_at).timestamp()
        is_same = self._has_period(slot) and abs(reckoned - logged) < _SAME_DATE_S
        return reckoned if is_same else logged

    def slot_date(self, slot: int) -> SlotDate:
        number = self.records[slot].number if slot in self.records else 0
        return SlotDate(slot, number or None, datetime.fromtimestamp(self.date(slot), UTC))

    def slot_of_round(self, number: int) -> int:
        for line in self.live:
            if line.number == number:
                return line.slot or number
        held = f"rounds {self.live[0].number}-{self.live[-1].number}"
        raise NotLoggedYet(f"{self.folder} has no round {number}; it holds {held}")

    def _has_period(self, slot: int) -> bool:
        return self.saved is not None and bool(self.saved.timetable.epoch(slot).period)

    def lacking(self, slot: int, node: str, jobs: Sequence[str]) -> list[str]:
        record = self.records.get(slot)
        if record is None:
            return list(jobs)
        by_job = record.jobs or {}
        return [job for job in jobs if node in by_job.get(job, record).missing]


def order_for(folder: Path, request: Request) -> Order:
    log = _Log(folder)
    _check_names(log.stages, request)
    first, last = _span(log, request)
    if first > log.last:
        raise NotLoggedYet(f"{folder} ends with slot {log.last}; ask for slot {first} later")
    chosen = []
    for stage, (start, end) in log.stages.split(first, min(last, log.last)):
        nodes = [node for node in stage.nodes if node in request.nodes or not request.nodes]
        specs = enumerate(stage.specs)
        jobs = {at: job for at, job in specs if job.name in request.jobs or not request.jobs}
        if nodes and jobs:
            chosen.append((stage, range(start, end + 1), nodes, jobs))
    size = sum(len(slots) * len(nodes) for _, slots, nodes, _ in chosen)
    if size > MAX_SHARES:
        raise BadInput(
            f"slots times nodes come to {size:,}, over the limit of {MAX_SHARES:,}; "
            "ask for fewer slots, or name the nodes with --node"
        )
    _check_present(log, request, first, min(last, log.last))
    shares = []
    for stage, slots, nodes, jobs in chosen:
        names = [job.name for job in jobs.values()]
        for slot in slots:
            date = log.date(slot)
            for node in nodes:
                own = [job.for_nodes([node]) for job in stage.specs] if log.knows_jobs else None
                wanted = Wanted(log.series, slot, date, own)
                shares.append(Share(node, wanted, jobs, log.lacking(slot, node, names)))
    round_s = max(line.latency_s or 0.0 for line in log.live[-_RECENT_ROUNDS:])
    timetable = log.saved.timetable if log.saved else None
    ends = log.slot_date(first), log.slot_date(min(last, log.last))
    return Order(shares, timetable, round_s, range(log.last + 1, last + 1), *ends)


def _span(log: _Log, request: Request) -> tuple[int, int]:
    slots, since, until = request[:3]
    ways = [each for each in (request.rounds, slots, since) if each is not None]
    if len(ways) != 1 or (until is not None and since is None):
        raise BadInput("give one of --round, --slot, or --since with or without --until")
    if request.rounds is not None:
        first, last = _numbers(request.rounds, "round")
        return log.slot_of_round(first), log.slot_of_round(last)
    if slots is not None:
        return _numbers(slots, "slot")
    assert since is not None
    start = _unix(since, "--since")
    end = None if until is None else _unix(until, "--until")
    if end is not None and end < start:
        raise BadInput("--until is before --since; swap them")
    # A call is made after its slot's date and a stream's samples before it, so both ends reach out.
    every = range(1, log.last + 1)
    first = max(1, bisect.bisect_right(every, start, key=log.date))
    period = log.saved.timetable.period if log.saved else 0.0
    ended = log.date(log.last) + period
    if start > ended:
        raise NotLoggedYet(f"{log.folder} ends before that time, with slot {log.last}")
    if end is None:
        return first, log.last
    if end < log.date(1) - period:
        raise BadInput(f"{log.folder} begins after that time; times without a zone are UTC")
    last = bisect.bisect_left(every, end, key=log.date) + 1
    return first, max(first, last)


def _numbers(slots: Slots, kind: str) -> tuple[int, int]:
    text = str(slots)
    if isinstance(slots, range) and slots.step == 1:
        text = f"{slots.start}-{slots.stop - 1}"
    ends = text.split("-")
    are_whole = len(ends) <= 2 and all(end.strip().isdecimal() and len(end) < 16 for end in ends)
    if not (are_whole and 1 <= int(ends[0]) <= int(ends[-1])):
        raise BadInput(
            f"--{kind} cannot be {shown(text)}; give a {kind} as 120, or a range as 120-130"
        )
    return int(ends[0]), int(ends[-1])


def _unix(moment: Moment, flag: str) -> float:
    return moment_of(moment if isinstance(moment, str) else moment.isoformat(), flag).timestamp()


def _check_names(stages: Stages, request: Request) -> None:
    nodes = dict.fromkeys(node for stage in stages for node in stage.nodes)
    jobs = dict.fromkeys(name for stage in stages for name in stage.job_names if name)
    for kind, asked, known in ("node", request.nodes, nodes), ("job", request.jobs, jobs):
        if unknown := [name for name in asked if name not in known]:
            fix = f"it has {listed(known)}" if known else "its one job has no name"
            raise NotLoggedYet(f"the log has no {kind} {listed(unknown)}; {fix}")


def _check_present(log: _Log, request: Request, first: int, last: int) -> None:
    """A node or a job that is named must have been there in one of the slots."""
    spans = list(log.stages.split(1, log.last))
    named = [("node", name) for name in request.nodes] + [("job", name) for name in request.jobs]
    for kind, name in named:
        own = [
            span
            for stage, span in spans
            if name in (stage.nodes if kind == "node" else stage.job_names)
        ]
        if not any(start <= last and first <= end for start, end in own):
            when = ", ".join(f"{start}-{end}" for start, end in own) or "none yet"
            raise BadInput(
                f"{kind} {shown(name)} was not in the scenario then; its slots are {when}"
            )


def _read(log: Path) -> list[_SlotLine]:
    return read_lines(log, _SlotLine)  # type: ignore[type-var]
