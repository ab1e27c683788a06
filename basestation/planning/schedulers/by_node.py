"""A plan as users write it: a dict from node ids to a role, or to a dict of several choices."""

from collections.abc import Mapping
from typing import Any

from basestation.network.tree import Network
from basestation.planning.model import Model, Roles, Schedule
from basestation.scenario import values as v
from node_agent.errors import BadInput
from node_agent.model.rule import MAX_UNITS, RELAY, ROLE_NAMES, ROOT

_NAMES = ROLE_NAMES[:ROOT]
_TUNING = {"trigger": v.whole(1, MAX_UNITS), "flush": v.number(0, 1e10)}
_CHOICES = ("role", "parent", *_TUNING)


def schedule_from(named: Any, model: Model, source: str = "the plan") -> Schedule:
    """A node that is left out relays and keeps its parent. The root always reduces."""
    network, chosen = model.network, _choices(named, model.network, source)
    tuning = ([chosen.get(node, {}).get(name) for node in network.ids] for name in _TUNING)
    network = _with_parents(network.tuned(*tuning), chosen, source)
    roles = (chosen.get(node, {}).get("role", RELAY) for node in network.ids[1:])
    try:
        return Schedule(model.on(network), (ROOT, *roles))
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None


def roles_from(named: Any, model: Model, source: str = "roles") -> Roles:
    """For a plan of roles alone."""
    planned, roles = schedule_from(named, plain := model.tuned_as(None), source)
    if planned is not plain:
        raise BadInput(f"{source} holds more than roles; use schedule_from")
    return roles


def _choices(named: Any, network: Network, source: str) -> dict[str, dict[str, Any]]:
    if not isinstance(named, Mapping):
        kind = "None" if named is None else f"a {type(named).__name__}"
        raise BadInput(
            f"{source} returned {kind}; return a dict from node ids to roles, such as "
            "{'7': 'hold'}"
        )
    chosen = {}
    for node, entry in named.items():
        if node not in network.index:
            raise BadInput(
                f"{source} gave a role to {node!r:.80}, which is not a node; use the ids in "
                "model.network.ids, which are text"
            )
        given = entry if isinstance(entry, Mapping) else {"role": entry}
        place = f"{source} gave node {node!r}"
        chosen[node] = {name: _checked(name, given[name], network, place) for name in given}
    return chosen


def _checked(name: Any, value: Any, network: Network, place: str) -> Any:
    if name not in _CHOICES:
        raise BadInput(f"{place} the unknown key {name!r:.80}; {v.nearest(str(name), _CHOICES)}")
    if name == "role":
        if not isinstance(value, str) or value not in _NAMES:
            hint = v.nearest(str(value)[:80], _NAMES)
            raise BadInput(f"{place} the unknown role {value!r:.80}; {hint}")
        return _NAMES.index(value)
    if value is None:
        return None
    if name == "parent":
        if not isinstance(value, str) or value not in network.index:
            raise BadInput(f"{place} the parent {value!r:.80}, which is not a node's id")
        return value
    try:
        return _TUNING[name](value)
    except ValueError as error:
        raise BadInput(f"{place} the {name} {value!r:.80}; {error}") from None


def _with_parents(network: Network, chosen: dict[str, dict[str, Any]], source: str) -> Network:
    """Where links are known a node must use one, and takes its cost. Otherwise it keeps its t_n."""
    ids, index = network.ids, network.index
    named = {index[node]: index[up] for node, each in chosen.items() if (up := each.get("parent"))}
    moved = {node: parent for node, parent in named.items() if parent != network.parent[node]}
    if not moved:
        return network
    if 0 in moved:
        raise BadInput(f"{source} gave the root a parent; leave that out, or choose another root")
    for node, parent in moved.items():
        if network.mesh and parent not in network.link_costs[node]:
            raise BadInput(
                f"{source} gave node {ids[node]!r} the parent {ids[parent]!r}, to which it "
                "has no link; choose among model.network.link_costs"
            )
    return network.rewired(dict(enumerate(network.parent[1:], start=1)) | moved, source)
