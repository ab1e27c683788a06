"""A plan as users write it: a dict from node ids to a role, or to a dict of several choices."""

from collections.abc import Mapping
from typing import Any

from basestation.network.node_table import TUNING
from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import Network
from basestation.planning.model import Model, Schedule
from basestation.scenario import values as v
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROLE_NAMES, ROOT

_NAMES = ROLE_NAMES[:ROOT]
_CHOICES = ("role", "parent", *TUNING)


def schedule_from(named: Any, model: Model, source: str = "the plan") -> Schedule:
    """For all of the model's jobs. A node that is left out relays and keeps its parent."""
    return followed(plan_from(named, model, source), model, source)


def roles_from(named: Any, model: Model, source: str = "roles") -> Plan:
    """For a plan of roles alone."""
    plan = plan_from(named, model, source)
    if plan.parents or plan != plan.untuned():
        raise BadInput(f"{source} holds more than roles; use schedule_from")
    return plan


def plan_from(named: Any, model: Model, source: str) -> Plan:
    """The root always reduces."""
    network, chosen = model.network, _choices(named, model.network, source)
    roles = (chosen.get(node, {}).get("role", RELAY) for node in network.ids[1:])
    tuning = ([chosen.get(node, {}).get(name) for node in network.ids] for name in TUNING)
    job = JobPlan.of((ROOT, *roles), *tuning)
    return Plan((job,) * len(model.jobs), _parents(network, chosen, source))


def followed(plan: Plan, model: Model, source: str) -> Schedule:
    try:
        return model.follow(plan, source)
    except BadInput as error:
        raise BadInput(f"{source}: {str(error).removeprefix(f'{source}: ')}") from None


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
        return TUNING[name](value)
    except ValueError as error:
        raise BadInput(f"{place} the {name} {value!r:.80}; {error}") from None


def _parents(network: Network, chosen: dict[str, dict[str, Any]], source: str) -> tuple[int, ...]:
    """Where links are known a node must use one, and takes its cost. Otherwise it keeps its t_n."""
    ids, index = network.ids, network.index
    named = {index[node]: index[up] for node, each in chosen.items() if (up := each.get("parent"))}
    moved = {node: parent for node, parent in named.items() if parent != network.parent[node]}
    if not moved:
        return ()
    if 0 in moved:
        raise BadInput(f"{source} gave the root a parent; leave that out, or choose another root")
    for node, parent in moved.items():
        if network.mesh and parent not in network.link_costs[node]:
            raise BadInput(
                f"{source} gave node {ids[node]!r} the parent {ids[parent]!r}, to which it "
                "has no link; choose among model.network.link_costs"
            )
    return tuple(moved.get(node, parent) for node, parent in enumerate(network.parent))
