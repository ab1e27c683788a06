"""Gets the samples of an order, from this machine's spools where they are whole."""

import asyncio
import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from basestation.common.text import shown
from basestation.display import notebook
from basestation.readings.roles import MAX_ROWS
from basestation.samples.agents import Agents, Way, agents_by
from basestation.samples.order import Order, Share, SlotDate
from basestation.samples.rows import Rows, Sample
from basestation.samples.spools import LocalSpools, fuller
from node_agent.runtime.event_loop import run
from node_agent.spool.samples import Held

log = logging.getLogger("rootward")

_NO_SPOOL = "its spool is not here, and no agent can be asked; give --spool, --broker or --hosts"
_UNLOGGED = "the log does not reach that far yet"
_TOO_MANY = f"the request is over the limit of {MAX_ROWS:,} samples"
_INTERRUPTED = "the request was interrupted"
_OTHER_JOBS = "its spool was written for other jobs"

# Hears how many of the order's shares are done, and how many there are.
Progress = Callable[[int, int], None]


class Lack(NamedTuple):
    """The slots from `first` to `last` lack samples. None stands for every node or job."""

    node: str | None
    job: str | None
    first: int
    last: int
    reason: str

    def __str__(self) -> str:
        slots = (
            f"slot {self.first}" if self.first == self.last else f"slots {self.first}-{self.last}"
        )
        names = ("node", self.node), ("job", self.job)
        named = [f"{kind} {shown(name)}" for kind, name in names if name]
        return f"{', '.join([*named, slots])}: {self.reason}"


@notebook.tabular
@dataclass
class Samples:
    """`count` samples were got. They are in `rows`, unless they went to a file.

    They are of the slots from `first` to `last`.
    """

    first: SlotDate
    last: SlotDate
    count: int = 0
    rows: list[Sample] = field(default_factory=notebook.Rows)
    lacking: list[Lack] = field(default_factory=notebook.Rows)


class Fetcher:
    """`keep` takes the rows, in the order of the slots. `got` says what has come of it so far."""

    def __init__(
        self, order: Order, keep: Callable[[Iterable[Sample]], None], progress: Progress
    ) -> None:
        self.got = Samples(order.first, order.last)
        self._order, self._keep, self._progress = order, keep, progress
        self._rows, self._done = Rows(), 0
        self._uncounted: list[Lack] = []
        # By node, job and reason, the place of the latest lack in its list.
        self._latest: dict[tuple[str | None, str | None, str], int] = {}

    def fetch(self, folders: Sequence[Path], way: Way | None) -> Samples:
        """What it has got before Ctrl-C is kept."""
        with contextlib.suppress(KeyboardInterrupt):
            run(self.gather(folders, way))
        reason = _TOO_MANY if self.got.count >= MAX_ROWS else _INTERRUPTED
        for share in self._order.shares[self._done :]:
            self._note(self.got.lacking, share, None, reason)
        if unlogged := self._order.unlogged:
            self.got.lacking.append(Lack(None, None, unlogged[0], unlogged[-1], _UNLOGGED))
        for lack in self._uncounted:
            log.warning("%s", lack)
        return self.got

    async def gather(self, folders: Sequence[Path], way: Way | None) -> None:
        order = self._order
        with tempfile.TemporaryDirectory() as scratch:
            spools = LocalSpools(folders, order.timetable, Path(scratch))
            async with agents_by(way, order.round_s) as agents:
                for share in order.shares:
                    if self.got.count >= MAX_ROWS:
                        break
                    self._progress(self._done, len(order.shares))
                    self._take(share, await _held(share, spools, agents))
                    self._done += 1
                    # Ctrl-C takes effect only here, as long as the spools are local.
                    await asyncio.sleep(0)
        self._progress(self._done, len(order.shares))

    def _take(self, share: Share, held: Held) -> None:
        if held.problem:
            self._note(self.got.lacking, share, None, held.problem)
        for at, job in share.jobs.items() if held.by_job else ():
            readings = held.by_job[at] if at < len(held.by_job) else _OTHER_JOBS
            if isinstance(readings, str):
                self._note(self.got.lacking, share, job.name or None, readings)
                continue
            slot = share.wanted.slot
            rows = list(self._rows.of(slot, share.node, job, readings, held.is_stream))
            self._keep(rows)
            self.got.count += sum(row.value is not None for row in rows)
            if rows and job.name in share.lacks:
                reason = "the log has not counted these samples, so its result differs from theirs"
                self._note(self._uncounted, share, job.name or None, reason)

    def _note(self, lacks: list[Lack], share: Share, job: str | None, reason: str) -> None:
        slot, key = share.wanted.slot, (share.node, job, reason)
        at = self._latest.get(key)
        if at is not None and lacks[at].last == slot - 1:
            lacks[at] = lacks[at]._replace(last=slot)
        else:
            self._latest[key] = len(lacks)
            lacks.append(Lack(share.node, job, slot, slot, reason))


async def _held(share: Share, spools: LocalSpools, agents: Agents | None) -> Held:
    here = spools.held(share.node, share.wanted)
    if agents is None or (here and not here.problem):
        return here or Held([], _NO_SPOOL)
    asked = await agents.held(share.node, share.wanted)
    return fuller(asked, here) if here and asked.problem else asked
