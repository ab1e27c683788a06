"""The largest readings, repeats included."""

import heapq
from typing import Any

from node_agent.reducers.serialization import exact


class TopK:
    """The state is [count, the largest readings in falling order]."""

    def __init__(self, k: int) -> None:
        self._k = k

    def empty(self) -> dict[str, Any]:
        return self.finish([0, []])

    def lift_many(self, readings: list[float]) -> list[Any]:
        return [len(readings), [exact(x) for x in heapq.nlargest(self._k, readings)]]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        return [a[0] + b[0], sorted(a[1] + b[1], reverse=True)[: self._k]]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        return {"count": state[0], "top": state[1]}
