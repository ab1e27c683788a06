"""What the physical model gives for a round."""

import functools
import operator
import statistics
from dataclasses import fields
from typing import NamedTuple

from basestation.network.plan import Plan
from basestation.planning import simulator
from basestation.planning.model import Model, at_best, at_worst
from basestation.planning.physical.simulation import Simulation
from basestation.planning.physical.state import ARRIVAL, Entry, Tables
from basestation.planning.simulator import Simulated
from basestation.planning.usage import Prediction
from node_agent.model import rule
from node_agent.model.buffer import Tally
from node_agent.model.rule import Action

# Draws where no frame is lost and where some are, and the segments of all of them together.
_MOST_DRAWS, _MOST_LOSSY_DRAWS, _MOST_SEGMENTS = 16, 100, 2000
# Where frames can be lost, this many random numbers count as a segment.
_DRAWS_A_SEGMENT = 100


class Expected(NamedTuple):
    """The range is that of the draws, widened by the model's error."""

    typical_s: float
    least_s: float
    most_s: float


def expected(model: Model, plan: Plan) -> Expected:
    """A service asks the same before every round. Equal networks may differ in their links."""
    links = model.network.mesh, model.network.delivery
    found = _expected(model, plan, links)
    if model.is_too_long_to_book(found.typical_s):
        return _expected(model.with_booking(False), plan, links)
    return found


@functools.lru_cache(maxsize=2)
def _expected(model: Model, plan: Plan, links: object) -> Expected:
    """There are fewer draws the more a round takes to simulate."""
    latencies, effort = [], 0.0
    draws = _MOST_LOSSY_DRAWS if model.loses_frames else _MOST_DRAWS
    for done in Simulation(model).rounds(plan, range(1, draws + 1)):
        latencies.append(done.world[0].latency_s)
        segments = sum(stream.delivered for stream in done.streams) + len(model.network)
        effort += max(segments, done.world[0].draws / _DRAWS_A_SEGMENT)
        if effort > _MOST_SEGMENTS:
            break
    # A few timeouts would put the mean above most rounds.
    typical = statistics.median if model.loses_frames else statistics.fmean
    least_s, most_s = at_best(min(latencies), model.error), at_worst(max(latencies), model.error)
    return Expected(typical(latencies), least_s, most_s)


def read_prediction(simulation: Simulation, done: Tables) -> Prediction:
    column = simulation.column
    of_data = [
        column(done.nodes if name == "computing_s" else done.links, name)
        for name in Prediction._fields[1:]
    ]
    if simulation.is_bare:
        return Prediction(column(done.world, "latency_s")[0], *of_data)
    control = simulation.control.totals(
        column(done.nodes, "actions"), column(done.nodes, "packets")
    )
    totals = (list(map(operator.add, *both)) for both in zip(of_data, control, strict=True))
    return Prediction(column(done.world, "latency_s")[0], *totals)


def trace_round(model: Model, plan: Plan, number: int) -> Simulated:
    simulation = Simulation(model, tracing=True)
    (done,) = simulation.rounds(plan, [number])
    if model.is_too_long_to_book(done.world[0].latency_s):
        return trace_round(model.with_booking(False), plan, number)
    return read_trace(simulation, done)


def read_trace(simulation: Simulation, done: Tables) -> Simulated:
    """Like a real trace, each node's is on that node's own clock."""
    model, column = simulation.model, simulation.column
    network, ticks_s = model.network, rule.TICKS / model.scale
    by_node = zip(*(job.units for job in model.jobs), strict=True)
    reports = [simulator.report(units, [], []) for units in by_node]
    rank = {child: n for children in network.children for n, child in enumerate(children)}
    arrived = [0] * len(network)
    traced = done.trace[: column(done.world, "traced")[0]]
    for entry in map(Entry, *(column(traced, each.name) for each in fields(Entry))):
        report, behind_s = reports[entry.node], simulation.behind_s[entry.node]
        start, end = (round((at - behind_s) * ticks_s) for at in (entry.start, entry.end))
        if entry.kind == ARRIVAL:
            report.arrivals.append((rank[entry.units], arrived[entry.units], start, start))
            arrived[entry.units] += 1
        else:
            report.actions.append(Action(entry.kind, start, end, entry.units, entry.job))
    size = sum(column(done.nodes, "body_bytes"))
    tally = Tally(sum(arrived), size, 0, {})
    return Simulated(round(column(done.world, "latency_s")[0] * ticks_s), [], tally, reports)
