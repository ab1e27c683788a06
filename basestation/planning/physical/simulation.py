"""Runs the rounds of one model: fills the tables, calls the engine, and reads them."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist
from typing import Any

from basestation.network.plan import Plan
from basestation.planning.model import Model
from basestation.planning.physical import engine
from basestation.planning.physical.control import ControlTraffic
from basestation.planning.physical.direct import make_direct
from basestation.planning.physical.layout import lay_out
from basestation.planning.physical.standards import TIMER_S
from basestation.planning.physical.state import Entry, Frame, Message, Segment, Tables
from node_agent.model import rule

# A window outlives its round, and at most doubles with each Ack. These many rounds settle it.
_SETTLING_ROUNDS = 3
# TCP's timeouts depend on how the round before went. Where that is chance, rounds follow one of
# these many others, which have draws of their own.
_PASTS, _FIRST_PAST = 16, -10_000
# Python sees Ctrl-C after at most this many events.
_QUOTA = 500_000
_GOLDEN = (5**0.5 - 1) / 2
# The tables of rows that a round changes, and those that it only reads.
_CHANGING = ("world", "nodes", "links", "stations", "streams", "shares")
_FIXED = ("points", "contention")
# What a round leaves to the next.
_LASTING = {
    "nodes": ("window", "window_rate"),
    "streams": ("round_trip_s", "deviation_s", "margin_s"),
}


class Simulation:
    """In plain Python. `compiled.py` has the same on arrays. One thread may use it at a time."""

    def __init__(self, model: Model, tracing: bool = False) -> None:
        self.model, layout = model, lay_out(model)
        self.control = ControlTraffic(model, layout)
        self.is_bare = bool(model.hardware and model.hardware.bare)
        if self.is_bare:
            make_direct(layout, model.network)
        self.behind_s = [0.0] * len(layout.nodes) if self.is_bare else self.control.clocks_behind()
        for node, late in zip(layout.nodes, self.behind_s, strict=True):
            node.clock = late + TIMER_S / 2
        layout.world[0].tracing = self._tracing = tracing
        rows = {name: self.table(getattr(layout, name)) for name in (*_CHANGING, *_FIXED)}
        heard, odds = self.numbers(layout.heard, int), self.numbers(layout.odds, float)
        self._fresh = Tables(**rows, heard=heard, odds=odds)
        self._make_room(8 * len(model.network) + 64)

    def rounds(self, plan: Plan, numbers: Iterable[int]) -> Iterator[Tables]:
        """The tables after each of those rounds, in a run that has gone on for a while."""
        own = {table: getattr(self._fresh, table) for table in _LASTING}
        own["shares"] = self._planned(plan)
        for _ in range(_SETTLING_ROUNDS):
            done = self._run(own, 0)
            own = self._after(own, done)
            if not self.column(done.world, "window_changed")[0]:
                break

        @functools.cache
        def start(past: int) -> dict[str, Any]:
            if past == 0:
                return own
            untimed = own | {"streams": self._fresh.streams}
            return self._after(own, self._run(untimed, _FIRST_PAST + past))

        for number in numbers:
            yield self._run(start(number % _PASTS if self.model.loses_frames else 0), number)

    def _after(self, start: dict[str, Any], done: Tables) -> dict[str, Any]:
        """The tables with which the next round begins."""
        following = start | {table: self.copy(start[table]) for table in _LASTING}
        for table, names in _LASTING.items():
            for name in names:
                self.fill(following[table], name, self.column(getattr(done, table), name))
        return following

    def _planned(self, plan: Plan) -> Any:
        shares = self.copy(self._fresh.shares)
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

    def _run(self, own: dict[str, Any], number: int) -> Tables:
        while True:
            start = self._fresh._replace(**own)
            tables = start._replace(**{name: self.copy(getattr(start, name)) for name in _CHANGING})
            self.fill(tables.world, "seed", [rule.draw(self.model.seed, number)])
            while not self.run_events(tables, _QUOTA):
                pass
            if not self.column(tables.world, "out_of_room")[0]:
                self._spread(tables, number)
                return tables
            self._make_room(4 * len(tables.messages))

    def _spread(self, tables: Tables, number: int) -> None:
        """What a fitted run varied by beyond the model has no known cause, and no place in a trace.

        Steps of the golden ratio cover the distribution evenly in any number of rounds.
        """
        hardware = self.model.hardware
        if hardware and hardware.round_spread and not self._tracing:
            rank = min(max((0.5 + (number - 1) * _GOLDEN) % 1, 1e-4), 1 - 1e-4)
            factor = math.exp(NormalDist(0, hardware.round_spread).inv_cdf(rank))
            self.fill(
                tables.world, "latency_s", [self.column(tables.world, "latency_s")[0] * factor]
            )

    def _make_room(self, room: int) -> None:
        self._fresh = self._fresh._replace(
            messages=self.pool(Message, room),
            frames=self.pool(Frame, room),
            segments=self.pool(Segment, room if self.model.loses_frames else 1),
            trace=self.pool(Entry, 4 * room if self._tracing else 1),
            contenders=self.numbers([0] * len(self.model.network), int),
            due=self.numbers([0.0] * 2 * room, float),
            events=self.numbers([0] * 2 * room, int),
        )

    def run_events(self, tables: Tables, quota: int) -> bool:
        return engine.run_events(tables, quota)

    def table(self, rows: list[Any]) -> Any:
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
