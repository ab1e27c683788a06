"""Runs Rootward on real links, and keeps the figures of its steady rounds."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import rootward
from emulator.ns3 import program
from emulator.shaped.namespaces import check_host

# The first round has TCP's slow start, and the second has the bytes of the first one's traces.
WARM_UP = 2
# A period of so many announced rounds surely gets them booked. Clocks are then right after so many.
BOOKING_PERIOD, BOOKING_WARM_UP = 3.7, 4


class Figures(NamedTuple):
    """Of one round. The bytes are the kernel's count over all links."""

    latency_s: float
    link_bytes: float


def typical(rounds: list[Figures]) -> Figures:
    return Figures(*map(median, zip(*rounds[WARM_UP:], strict=True)))


def figures(records: list[dict]) -> list[Figures]:
    return [Figures(record["latency_s"], record["link_bytes"]) for record in records]


def run_rootward(scenario, links=None) -> list[dict]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = rootward.emulate(scenario, Path(scratch, "run"), links=links).folder
        records = list(map(json.loads, (folder / "latency.jsonl").read_text().splitlines()))
    for record in records:
        if record["status"] != "complete":
            sys.exit(f"a round was not complete: {record}")
    return records


def host_was_the_limit(record: dict) -> bool:
    return any("host was the limit" in hint for hint in record.get("hints", ()))


class Steal:
    """The share of the cores' time that the hypervisor has given to others since this was made."""

    def __init__(self) -> None:
        self._before = self._ticks()

    def share(self) -> float:
        *others, stolen = (
            now - then for now, then in zip(self._ticks(), self._before, strict=True)
        )
        return stolen / (stolen + sum(others))

    @staticmethod
    def _ticks() -> list[int]:
        return list(map(int, Path("/proc/stat").read_text().split()[1:9]))


def skip_without_namespaces() -> None:
    try:
        check_host()
    except rootward.BadInput as reason:
        print(f"skipped: {reason}")
        sys.exit()


def why_no_ns3() -> str | None:
    try:
        program.check_host()
    except rootward.BadInput as reason:
        return str(reason)
    return None
