"""Ranks nodes as places for the root, by planning the network around each."""

import logging
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import dijkstra

from basestation.common.notices import notices_once
from basestation.network.loader import load_network
from basestation.network.routing import Mesh, RootUnchosen
from basestation.planning.costs.samples import with_sensed_units
from basestation.planning.draws import Stream
from basestation.planning.inputs import load_inputs
from basestation.planning.objective import LATE
from basestation.planning.schedulers.registry import schedule
from basestation.planning.search.comparison import judge
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_service, override
from node_agent.errors import BadInput

PLANNED, MAX_NODES = 8, 2000
# Packets to simulate for each place.
_EFFORT = 5_000_000


class Place(NamedTuple):
    """`mean` is the latency in timesteps. `unreachable` nodes have no path to this root.

    `cost` is the mean of what the objective counts, and None if a round misses the deadline.
    """

    root: str
    mean: float
    depth: int
    reducers: int
    unreachable: int
    cost: float | None


def rank_roots(scenario: Scenario) -> list[Place]:
    """The best place first. Empty if the scenario's `root` names a node."""
    try:
        load_network(scenario)
    except RootUnchosen as unchosen:
        # Notices about places that lose would mislead. The winner's come when it is planned.
        with notices_once(logging.ERROR):
            return _ranked(scenario, _central(unchosen.mesh))
    return []


def _ranked(scenario: Scenario, roots: list[str]) -> list[Place]:
    """A place whose plan breaks `max_children` or the budget is passed over, unless all do."""
    judged, refusals = [], []
    for root in roots:
        try:
            judged.append(_judged(scenario, root))
        except BadInput as refusal:
            refusals.append(refusal)
    if refusals and not judged:
        raise refusals[0]
    return [place for _, place in sorted(judged, key=lambda each: each[0])]


def _central(mesh: Mesh) -> list[str]:
    """The nodes that most others reach, and with the fewest expected transmissions in all."""
    if len(mesh.nodes) > MAX_NODES:
        raise BadInput(
            f'[network] root = "best" takes at most {MAX_NODES:,} nodes, not '
            f"{len(mesh.nodes):,}; name the root"
        )
    down = mesh.downward()
    nodes = list(down)
    ways = dijkstra(nx.to_scipy_sparse_array(down, nodes))
    lost, total = np.isinf(ways).sum(axis=1), np.nan_to_num(ways, posinf=0).sum(axis=1)
    ranked = [nodes[i] for i in np.lexsort((total, lost))[:PLANNED]]
    # Routing refuses a root whose links all lead away from it.
    return [node for node in ranked if down.out_degree(node) or not down.in_degree(node)]


def _judged(scenario: Scenario, root: str) -> tuple[tuple[int, float], Place]:
    """A root that fewer nodes reach is quicker for that, so it comes after the others."""
    keys = scenario.schedule
    there = as_service(with_sensed_units(override(scenario, root=root)))
    model, plan = made = schedule(load_inputs(there).model, keys)
    latencies, costs = judge([made], model.objective(keys), Stream.ROOTS, _EFFORT)
    lost = len(model.network.unreachable)
    cost = None if costs.max() > LATE else float(costs.mean())
    depth = max(model.network.depth)
    place = Place(root, float(latencies.mean()), depth, plan.reducers, lost, cost)
    return (lost, float(costs.mean())), place
