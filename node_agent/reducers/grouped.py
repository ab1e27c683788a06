"""Any reducer, once for each group. A reading is [group, value]."""

from typing import Any

from node_agent.errors import BadInput
from node_agent.reducers.catalog import MAX_GROUPS
from node_agent.reducers.interface import Reducer

# Each node has checked its own groups, so the node that finds too many is not to blame.
TOO_MANY_GROUPS = (
    f"the groups of several nodes together are over the limit of {MAX_GROUPS:,}, "
    "though no one node is at fault; group by something coarser"
)


class Grouped:
    def __init__(self, inner: Reducer) -> None:
        self._inner = inner

    def empty(self) -> dict[str, Any]:
        return {}

    def lift_many(self, readings: list[Any]) -> dict[str, Any]:
        groups: dict[str, list[Any]] = {}
        for group, value in readings:
            groups.setdefault(str(group), []).append(value)
        return {group: self._inner.lift_many(values) for group, values in _few(groups).items()}

    def merge(self, a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
        for group, state in b.items():
            a[group] = self._inner.merge(a[group], state) if group in a else state
        return _few(a)

    def finish(self, state: dict[str, Any]) -> dict[str, Any]:
        return {group: self._inner.finish(state[group]) for group in sorted(state)}


def _few(groups: dict[str, Any]) -> dict[str, Any]:
    if len(groups) > MAX_GROUPS:
        raise BadInput(TOO_MANY_GROUPS)
    return groups
