"""Runs the rounds of one model: fills the tables, calls the engine, and reads them."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from basestation.network.plan import Plan
from basestation.planning.model import Model
from basestation.planning.physical import engine
from basestation.planning.physical.control import ControlTraffic
from basestation.planning.physical.layout import lay_out
from basestation.planning.physical.standards import TIMER_S
from basestation.planning.physical.state import (
    Contention,
    CurvePoint,
    Entry,
    Frame,
    Link,
    Message,
    NodeState,
    Share,
    Tables,
    TcpStream,
    World,
)
from node_agent.model import rule

# A window outlives its round, and at most doubles with each Ack. These many rounds settle it.
_SETTLING_ROUNDS = 3
# Python sees Ctrl-C after at most this many events.
_QUOTA = 500_000


class Simulation:
    """In plain Python. `compiled.py` has the same on arrays. One thread may use it at a time."""

    def __init__(self, model: Model, tracing: bool = False) -> None:
        self.model, layout = model, lay_out(model)
        self.control = ControlTraffic(model, layout)
        self.behind_s = self.control.clocks_behind()
        for node, late in zip(layout.nodes, self.behind_s, strict=True):
            node.clock = late + TIMER_S / 2
        layout.world[0].tracing = self._tracing = tracing
        self._fresh = [self.table(World, layout.world), self.table(NodeState, layout.nodes)]
        self._fresh += self.table(Link, layout.links), self.table(TcpStream, layout.streams)
        self._shares = self.table(Share, layout.shares)
        self._fixed = [
            self.table(CurvePoint, layout.points),
            self.table(Contention, layout.contention),
        ]
        self._heard = self.numbers(layout.heard, int)
        self._make_room(8 * len(model.network) + 64)

    def rounds(self, plan: Plan, numbers: Iterable[int]) -> Iterator[Tables]:
        """The tables after each of those rounds, in a run that has gone on for a while."""
        nodes, shares = self.copy(self._fresh[1]), self._planned(plan)
        for _ in range(_SETTLING_ROUNDS):
            done = self._run(nodes, shares, 0)
            for name in ("window", "window_rate"):
                self.fill(nodes, name, self.column(done.nodes, name))
            if not self.column(done.world, "window_changed")[0]:
                break
        for number in numbers:
            yield self._run(nodes, shares, number)

    def _planned(self, plan: Plan) -> Any:
        shares = self.copy(self._shares)
        self.fill(shares, "role", [role for job in plan.jobs for role in job.roles])
        if any(job.triggers or job.flushes for job in plan.jobs):
            triggers, flushes_s = [], []
            for job, (i, late) in itertools.product(plan.jobs, enumerate(self.behind_s)):
                flush = job.flush(i)
                triggers.append(job.trigger(i) or 1)
                flushes_s.append(math.inf if flush is None else late + flush * self.model.scale)
            self.fill(shares, "trigger", triggers)
            self.fill(shares, "flush_s", flushes_s)
        return shares

    def _run(self, nodes: Any, shares: Any, number: int) -> Tables:
        while True:
            world, _, links, streams = self._fresh
            changing = [self.copy(table) for table in (world, nodes, links, streams, shares)]
            self.fill(changing[0], "seed", [rule.draw(self.model.seed, number)])
            tables = Tables(*changing, *self._fixed, *self._pools)
            while not self.run_events(tables, _QUOTA):
                pass
            if not self.column(tables.world, "out_of_room")[0]:
                return tables
            self._make_room(4 * self._room)

    def _make_room(self, room: int) -> None:
        self._room = room
        self._pools = [
            self.pool(Message, room),
            self.pool(Frame, room),
            self.pool(Entry, 4 * room if self._tracing else 1),
            self._heard,
            self.numbers([0] * len(self.model.network), int),
            self.numbers([0.0] * 2 * room, float),
            self.numbers([0] * 2 * room, int),
        ]

    def run_events(self, tables: Tables, quota: int) -> bool:
        return engine.run_events(tables, quota)

    def table(self, kind: type, rows: list[Any]) -> Any:
        return rows

    def pool(self, kind: type, size: int) -> Any:
        return [kind() for _ in range(size)]

    def numbers(self, values: list[Any], kind: type) -> Any:
        return values

    def copy(self, table: Any) -> Any:
        # This is several times quicker than copy.copy.
        kind = type(table[0])
        cells = operator.attrgetter(*kind.__slots__)
        return [kind(*cells(row)) for row in table]

    def column(self, table: Any, name: str) -> list[Any]:
        return [getattr(row, name) for row in table]

    def fill(self, table: Any, name: str, values: Sequence[Any]) -> None:
        for row, value in zip(table, values, strict=True):
            setattr(row, name, value)
