"""What a round's bookkeeping costs while 100 nodes owe every other slot of a week.

The backlog, the logs and the late rounds are the product's own. The network is the tests' stand-in,
whose time is not counted. The figures are processor time, so they leave out waiting for the disk.
"""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.targets import Targets
from node_agent.model.slots import Holdings
from tests.basestation.rounds.owing import PERIOD, Service

NODES, OWED_SLOTS, MEASURED_ROUNDS = 100, round(7 * 86_400 / PERIOD / 2), 20
LIMIT_MS = 10


class TimedService(Service):
    """`late_ms` has the time from each late round's end to the start of the next."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, NODES)
        self.late_ms: list[float] = []
        self.since = time.process_time()

    def holdings(self, node: str, first: int, until: int) -> Holdings:
        return Holdings([(first, until - 1)], [], until, 1, {})

    async def run_until(self, request: Any, deadline: float) -> Any:
        self.late_ms.append(1000 * (time.process_time() - self.since))
        result = await super().run_until(request, deadline)
        self.since = time.process_time()
        return result


def measure(targets: Targets, folder: Path) -> None:
    service, live_ms = TimedService(folder), []
    for _ in range(OWED_SLOTS):
        service.late.log_live(*service.live(skipping=1))
    began = time.process_time()
    service.restart()
    targets.note("checking the backlog at a start", time.process_time() - began, "s")
    for _ in range(MEASURED_ROUNDS):
        live = service.live(skipping=1)
        began = time.process_time()
        service.late.log_live(*live)
        service.idle(0)
        live_ms.append(1000 * (time.process_time() - began))
    for _ in range(MEASURED_ROUNDS):
        service.since = time.process_time()
        service.idle()
    for name, times in ("live", live_ms), ("late", service.late_ms):
        targets.at_most(f"a {name} round, mean", statistics.fmean(times), LIMIT_MS, "ms")
        targets.note("  the slowest", max(times), "ms")


if __name__ == "__main__":
    targets = Targets("Catching up")
    with tempfile.TemporaryDirectory() as scratch:
        measure(targets, Path(scratch))
    targets.exit()
