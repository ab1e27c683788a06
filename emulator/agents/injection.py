"""Sets off a scenario's faults on time, and notes in each record which ones it met."""

import asyncio
from collections import defaultdict
from collections.abc import Container
from typing import Any

from basestation.planning.prepared import PreparedRun
from basestation.rounds.observer import Observer
from basestation.scenario.faults import Fault, slowdown, unreachable_target
from emulator.agents.fleet import Fleet, worker_count
from emulator.shaped.stretching import StretchingExecutor
from node_agent.errors import BadInput
from node_agent.protocol.peer import Peer
from node_agent.runtime import host


def check_faults(prepared: PreparedRun, private_broker: bool, with_broker: Container[int]) -> None:
    """Refuse a fault that could never strike."""
    network, workers = prepared.model.network, worker_count(prepared)
    shaped = prepared.scenario.run.real_links
    for number, fault in enumerate(prepared.scenario.faults, 1):
        if missed := unreachable_target(fault, network.ids, prepared.rounds()):
            problem = missed
        elif fault.worker and fault.worker > workers:
            problem = f"there are only {workers} workers; lower the number, or raise --workers"
        elif fault.on_broker and not private_broker:
            problem = "that broker is not the emulator's to disturb; leave out --broker"
        elif (
            fault.on_broker
            and (at := network.index.get(fault.node or ""))
            and at not in with_broker
        ):
            problem = f"node {fault.node!r} has no broker of its own; pick a parent that has"
        elif shaped and slowdown([fault])[1] < 1:
            problem = "a shaped link cannot exceed its rate; give a factor of 1 or more"
        elif fault.kind == "slow" and prepared.config.timing == "real" and not shaped:
            problem = "real timing has no sleeps to stretch; use paced or free"
        else:
            continue
        raise BadInput(f"fault {number} ({fault.kind}): {problem}")


class Injector(Observer):
    def __init__(
        self,
        prepared: PreparedRun,
        fleet: Fleet,
        root: Peer,
        tasks: asyncio.TaskGroup,
        stretching: StretchingExecutor | None,
    ) -> None:
        self._fleet, self._root, self._tasks = fleet, root, tasks
        self._stretching = stretching
        self._root_id = prepared.model.network.ids[0]
        self._waiting: defaultdict[int, list[Fault]] = defaultdict(list)
        for fault in prepared.scenario.faults:
            self._waiting[fault.round].append(fault)
        self._met: list[Fault] = []
        self._pending: set[asyncio.Task[None]] = set()
        self.struck = 0

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        for fault in self._waiting.pop(number, ()):
            task = self._tasks.create_task(self._inject(fault, at))
            self._pending.add(task)
            task.add_done_callback(self._pending.discard)

    def faults_met(self) -> list[dict[str, Any]]:
        met, self._met = self._met, list(self._fleet.faults)
        return [fault.as_table() for fault in met]

    def stop(self) -> None:
        for task in self._pending:
            task.cancel()

    async def _inject(self, fault: Fault, round_start: float) -> None:
        # What holds from a round's start is set at once, so that the first action meets it.
        if fault.at or fault.kind not in ("slow", "drop"):
            await asyncio.sleep(round_start + fault.at - host.uptime())
        self._met.append(fault)
        self.struck += 1
        self._fleet.strike(fault)
        self._slow_root()
        if fault.duration is not None:
            await asyncio.sleep(round_start + fault.at + fault.duration - host.uptime())
            self._fleet.lift(fault)
            self._slow_root()

    def _slow_root(self) -> None:
        self._root.slowdown = slowdown([f for f in self._fleet.faults if f.node == self._root_id])
        if self._stretching:
            self._stretching.factor = self._root.slowdown[0]
