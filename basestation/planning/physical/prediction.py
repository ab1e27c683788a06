"""What the physical model gives for a round."""

import operator
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from basestation.planning.model import Model, Roles
from basestation.planning.physical.simulation import Simulation
from basestation.planning.physical.state import ARRIVAL, Tables
from node_agent.model import rule
from node_agent.model.buffer import Tally
from node_agent.model.rule import Action
from node_agent.protocol.messages import NodeTrace

_MOST_DRAWS, _MOST_SEGMENTS = 16, 2000


class Prediction(NamedTuple):
    """Each list has an entry for each node, in the network's order.

    `up_bytes` and `down_bytes` crossed the link to the node's parent, with all headers, and are 0
    for the root. `sending_s` and `receiving_s` are the times for which the node's links carried
    frames from it and to it. A node may compute during either.
    """

    latency_s: float
    up_bytes: list[float]
    down_bytes: list[float]
    computing_s: list[float]
    sending_s: list[float]
    receiving_s: list[float]


def predict(model: Model, roles: Roles, rounds: Iterable[int] = (1,)) -> list[Prediction]:
    """One for each of those rounds' jitter draws. The model must have `hardware`."""
    simulation = Simulation(model)
    return [read_prediction(simulation, done) for done in simulation.rounds(roles, rounds)]


def expected_s(model: Model, roles: Roles) -> float:
    """The mean latency, over fewer draws the more a round takes to simulate."""
    latencies, effort = [], 0.0
    for done in Simulation(model).rounds(roles, range(1, _MOST_DRAWS + 1)):
        latencies.append(done.world[0].latency_s)
        effort += sum(stream.delivered for stream in done.streams) + len(roles)
        if effort > _MOST_SEGMENTS:
            break
    return statistics.fmean(latencies)


def read_prediction(simulation: Simulation, done: Tables) -> Prediction:
    column = simulation.column
    of_data = [
        column(done.nodes if name == "computing_s" else done.links, name)
        for name in Prediction._fields[1:]
    ]
    control = simulation.control.totals(
        column(done.nodes, "actions"), column(done.nodes, "packets")
    )
    totals = (list(map(operator.add, *both)) for both in zip(of_data, control, strict=True))
    return Prediction(column(done.world, "latency_s")[0], *totals)


def trace_round(model: Model, roles: Roles, number: int) -> tuple[int, Tally, list[NodeTrace]]:
    """The latency in ticks, and what the root would count and the agents would report.

    Like a real trace, each node's is on that node's own clock.
    """
    assert model.hardware is not None
    network, ticks_s = model.network, rule.TICKS / model.hardware.step_s
    simulation = Simulation(model, tracing=True)
    (done,) = simulation.rounds(roles, [number])
    reports = [NodeTrace(0, 0, units, [], [], 0) for units in network.units]
    rank = {child: n for children in network.children for n, child in enumerate(children)}
    arrived = [0] * len(network)
    for entry in done.trace[: done.world[0].traced]:
        report, behind_s = reports[entry.node], simulation.behind_s[entry.node]
        start, end = (round((at - behind_s) * ticks_s) for at in (entry.start, entry.end))
        if entry.kind == ARRIVAL:
            report.arrivals.append((rank[entry.units], arrived[entry.units], start, start))
            arrived[entry.units] += 1
        else:
            report.actions.append(Action(entry.kind, start, end, entry.units))
    size = sum(node.body_bytes for node in done.nodes)
    tally = Tally(sum(arrived), size, 0, {})
    return round(done.world[0].latency_s * ticks_s), tally, reports
