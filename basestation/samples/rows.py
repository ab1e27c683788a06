"""Turns a node's readings into samples, of which a spectrum's windows hold each twice."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from basestation.runlog.records import timestamp
from node_agent.model.config import JobSpec
from node_agent.reducers.catalog import options_of


class Sample(NamedTuple):
    """A row of the file. A `value` of None stands where a spectrum's signal breaks off."""

    slot: int
    node: str
    job: str
    group: str | None
    at: str
    value: Any


class _Window(NamedTuple):
    ended_ms: int
    values: list[Any]


class Rows:
    """Takes each node's slots in rising order.

    A window is in the slot of its last sample. The half that it shares with the window before it
    has its rows already, unless it is the first of the request.
    """

    def __init__(self) -> None:
        self._last: dict[tuple[str, str, str | None], _Window] = {}

    def of(
        self, slot: int, node: str, job: JobSpec, readings: list[Any], is_stream: bool
    ) -> Iterator[Sample]:
        options = options_of(job.reducer)
        for at_ms, reading in readings:
            if reading is None:
                continue
            group, value = (str(reading[0]), reading[1]) if options["grouped"] else (None, reading)
            timed: Iterator[tuple[float, Any]] = iter([(at_ms, value)])
            if "segment" in options:
                step_ms = 1000 / options["sample_rate"] if is_stream else 0.0
                timed = self._new((node, job.name, group), _Window(at_ms, value), step_ms)
            for ms, each in timed:
                # The text is cut off after the milliseconds, so it is made from their middle.
                yield Sample(slot, node, job.name, group, timestamp((round(ms) + 0.5) / 1000), each)

    def _new(
        self, signal: tuple[str, str, str | None], window: _Window, step_ms: float
    ) -> Iterator[tuple[float, Any]]:
        """Only a window's last sample has a time in the spool. The others are spaced evenly."""
        before, values = self._last.get(signal), window.values
        self._last[signal] = window
        shared = len(values) // 2
        goes_on = before and len(before.values) == len(values)
        if before and goes_on and before.values[-shared:] == values[:shared]:
            values = values[shared:]
            if step_ms:
                step_ms = (window.ended_ms - before.ended_ms) / len(values)
        elif before:
            yield window.ended_ms - (len(values) - 1) * step_ms, None
        for number, value in enumerate(values, 1):
            yield window.ended_ms - (len(values) - number) * step_ms, value
