"""The highest and lowest readings, each with its node and time. A reading is [value, node, at]."""

import heapq
from datetime import datetime, timedelta
from typing import Any

from node_agent.reducers.catalog import TimeForm
from node_agent.reducers.serialization import exact

_EPOCH = datetime(1970, 1, 1)


class Extremes:
    """The state is [count, highest, lowest, below, above]. The last two count readings by node.

    Of equal values the earlier comes first, and then the one whose node's id sorts first. Readings
    that are equal in all three cannot be told apart, so every tree gives the same lists.
    """

    def __init__(self, k: int, low: float | None, high: float | None, times: TimeForm) -> None:
        self._k, self._low, self._high, self._times = k, low, high, times

    def empty(self) -> dict[str, Any]:
        return self.finish([0, [], [], {}, {}])

    def lift_many(self, readings: list[list[Any]]) -> list[Any]:
        below: dict[str, int] = {}
        above: dict[str, int] = {}
        for value, node, _ in readings:
            if self._low is not None and value < self._low:
                below[node] = below.get(node, 0) + 1
            if self._high is not None and value > self._high:
                above[node] = above.get(node, 0) + 1
        return [len(readings), self._highest(readings), self._lowest(readings), below, above]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        highest, lowest = self._highest(a[1] + b[1]), self._lowest(a[2] + b[2])
        return [a[0] + b[0], highest, lowest, _added(a[3], b[3]), _added(a[4], b[4])]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        count, highest, lowest, below, above = state
        result = {"count": count}
        if self._low is not None:
            result |= {"below": sum(below.values()), "nodes_below": sorted(below)}
        if self._high is not None:
            result |= {"above": sum(above.values()), "nodes_above": sorted(above)}
        result["highest"] = [self._entry(*reading) for reading in highest]
        result["lowest"] = [self._entry(*reading) for reading in lowest]
        return result

    def _highest(self, readings: list[list[Any]]) -> list[list[Any]]:
        return heapq.nsmallest(self._k, readings, key=lambda each: (-each[0], each[2], each[1]))

    def _lowest(self, readings: list[list[Any]]) -> list[list[Any]]:
        return heapq.nsmallest(self._k, readings, key=lambda each: (each[0], each[2], each[1]))

    def _entry(self, value: float, node: str, at: float | None) -> dict[str, Any]:
        return {"value": exact(value), "node": node, "at": _written(at, self._times)}


def _added(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    for node, count in b.items():
        a[node] = a.get(node, 0) + count
    return a


def _written(at: float | None, form: TimeForm) -> float | str | None:
    """As the labels of rounds are."""
    if at is None or form == "number":
        return at
    since = timedelta(seconds=at)
    moment = _EPOCH + since
    digits = "milliseconds" if moment.microsecond and not moment.microsecond % 1000 else "auto"
    if form == "clock":
        day = f"day {since.days + 1} " if since.days else ""
        return day + moment.time().isoformat(digits)
    return moment.isoformat(timespec=digits) + ("Z" if form == "utc" else "")
