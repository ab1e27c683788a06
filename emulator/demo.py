"""The demo: one network of real agents, with every reading sent raw and then with a plan."""

import logging
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from basestation.common.notices import notices_once
from basestation.reports.api import report
from basestation.scenario.loading import load_scenario, override
from emulator.emulation import Emulation, emulate
from node_agent.errors import RootwardError

log = logging.getLogger("rootward")

NODES, READINGS, KBIT_S = 200, 50, 50
_READING_BITS = 64
# A run that takes this share longer than predicted was held up by its host.
_HELD_UP = 0.25
# A timestep is the time to send one reading, and reducing it takes a tenth of that. A summary
# takes about as many bytes as 8 readings, and a node makes one if it has at least twice that.
SITE: dict[str, Any] = {
    **{"nodes": NODES, "units": READINGS, "arity": 3, "rounds": 2},
    **{"step_ms": _READING_BITS / KBIT_S, "t_n": 1, "c_n": 0.1},
    **{"input": READINGS, "output": 8, "min_input": 16},
}


class Outcome(NamedTuple):
    seconds: float
    payload_bytes: float


class Demo(NamedTuple):
    raw: Outcome
    planned: Outcome
    page: Path

    def lines(self) -> list[str]:
        speed = self.raw.seconds / self.planned.seconds
        traffic = self.raw.payload_bytes / self.planned.payload_bytes
        return [
            f"Every reading sent to the basestation:  {_in_words(self.raw)}",
            f"Summarised on the way, by a plan:       {_in_words(self.planned)}",
            "",
            f"The plan gives the same answer {speed:.0f} times as fast, "
            f"and sends 1/{traffic:.0f} of the data.",
            f"The tree and both timelines are in {self.page}",
        ]


def demo(out: Path | None = None) -> Demo:
    folder = out or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    site = load_scenario(**SITE)
    log.info(
        f"{NODES} agents find the mean and the range of their {NODES * READINGS:,} readings. They "
        f"talk real MQTT,\nand sleep to imitate radios of {KBIT_S} kbit/s. This takes about half "
        "a minute.\n"
    )
    with notices_once(logging.WARNING):
        raw = emulate(override(site, scheduler="root-only"), folder / "raw")
        planned = emulate(override(site, scheduler="optimized"), folder / "planned")
        _check_same_answers(raw, planned)
        report(raw.folder, planned.folder, html=folder / "report.html")
    if (planned.summary.error or 0) > _HELD_UP:
        log.warning("this machine could not keep up with the plan, so the gain below is too small")
    return Demo(_outcome(raw), _outcome(planned), folder / "report.html")


def _check_same_answers(*runs: Emulation) -> None:
    for records in zip(*(run.records for run in runs), strict=True):
        results = [record["result"] or {} for record in records]
        answers = {tuple(map(result.get, ("count", "min", "max"))) for result in results}
        if len(answers) > 1 or any(record["status"] != "complete" for record in records):
            folders = " ".join(str(run.folder) for run in runs)
            raise RootwardError(f"a round lacks readings; see why with `rootward report {folders}`")


def _outcome(run: Emulation) -> Outcome:
    """As the page's p50, each figure is that of a round."""
    latencies = (record["latency_s"] for record in run.records)
    sizes = (record["bytes"] for record in run.records)
    return Outcome(statistics.median_low(latencies), statistics.median_low(sizes))


def _in_words(outcome: Outcome) -> str:
    return f"{outcome.seconds:5.2f} s a round, {outcome.payload_bytes / 1000:5,.0f} kB of data"
