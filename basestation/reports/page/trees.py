"""A routing tree in the page's compact form."""

from collections.abc import Iterable
from typing import Any

from basestation.network.tree import Network
from basestation.reports.explain.busiest_link import units_sent
from basestation.reports.explain.link_times import busy_times
from basestation.reports.formatting import MAX_TEXT
from basestation.runlog.traces import Trace

_MAX_NODES = 10_000

# The place in the page's data of each node that is drawn, by its index in the tree.
Places = dict[int, int]


def places_of(network: Network, path: Iterable[int] = ()) -> Places:
    """A huge tree keeps its top, and the path."""
    kept = sorted({*range(min(len(network), _MAX_NODES)), *path})
    return {node: place for place, node in enumerate(kept)}


def tree_data(network: Network, places: Places, plan: Network | None) -> dict[str, Any]:
    """A trace does not say where its nodes stand, so positions come from the `plan`."""
    roles, ids = network.given_roles or (0,) * len(network), [network.ids[node] for node in places]
    known = dict(plan.positions) if plan else {}
    return {
        "ids": [node[-MAX_TEXT:] for node in ids],
        "parent": [places.get(network.parent[node], -1) for node in places],
        "roles": [roles[node] for node in places],
        "omitted": len(network) - len(places),
        "positions": [known[node][:2] for node in ids] if known.keys() >= set(ids) else None,
    }


def traced_tree(trace: Trace, places: Places, plan: Network | None) -> dict[str, Any]:
    """With each link's traffic and busy time, and the roles of nodes that have several."""
    nodes = [trace.nodes[node] for node in places]
    counted = any(node.link_bytes is not None for node in nodes)
    sent = zip(trace.nodes, units_sent(trace), strict=True)
    units = [None if node.actions is None else n for node, n in sent]
    busy = busy_times(trace)
    return tree_data(trace.tree, places, plan) | {
        "traffic": [trace.nodes[node].link_bytes if counted else units[node] for node in places],
        "trafficUnit": "byte" if counted else "unit",
        "busy": busy and [busy.get(trace.tree.ids[node]) for node in places],
        "jobRoles": {
            place: node.role_text for place, node in enumerate(nodes) if node.role_text != node.role
        },
    }
