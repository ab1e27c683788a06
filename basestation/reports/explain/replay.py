"""The model of a traced round, with the speeds that its nodes showed rather than were given.

A relay shows no compute time, so it is taken to have slowed as much as its sending has, unless an
injected fault says otherwise. A calibrated run keeps its calibrated speeds unless one is clearly
off.
"""

import math
from dataclasses import replace

from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import Network, build_network
from basestation.planning.inputs import build_model
from basestation.planning.model import Factors, Schedule
from basestation.planning.simulator import report
from basestation.runlog.schema import TracedJob, TracedNode, ticks
from basestation.runlog.traces import Trace
from basestation.scenario.job_list import each_job
from basestation.scenario.keys import Scenario
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace


def tells_jobs_apart(trace: Trace, scenario: Scenario) -> bool:
    """An older trace has the units and actions of all jobs together."""
    names = [job.name for job in scenario.jobs]
    return all(list(entry.jobs or ()) == names == list(entry.roles or ()) for entry in trace.nodes)


def replay(
    trace: Trace, scenario: Scenario, planned: Network | None, disturbed: bool = False
) -> tuple[Schedule, Factors]:
    """Also the factors by which the speeds were seen to be off.

    In a `disturbed` round, a packet's time on a real link says nothing of that link's speed.
    """
    is_real = trace.timing == "real"
    tree = _with_links(trace, planned) if is_real and planned else trace.tree
    model, plan = build_model(scenario, tree, traced_units(trace)), traced_plan(trace, scenario)
    observed = model.observe(plan, trace.record.number, traced_reports(trace), trace.timing)
    seen = {
        (node, kind): float(f"{factor:.4g}")
        for (node, kind), factor in observed.items()
        if not (disturbed and is_real and kind == rule.SEND)
    }
    factors = model.lasting(seen) if is_real else _with_relays(trace, seen, planned)
    return Schedule(model.slowed(factors), plan), seen


def traced_units(trace: Trace) -> list[list[int]]:
    """By job and node."""
    return [[job.units for job in nodes] for nodes in zip(*map(_jobs, trace.nodes), strict=True)]


def traced_plan(trace: Trace, scenario: Scenario) -> Plan:
    jobs = zip(each_job(scenario), zip(*map(_jobs, trace.nodes), strict=True), strict=True)
    return Plan(tuple(_job_plan(trace, job.name, own) for job, own in jobs))


def _jobs(entry: TracedNode) -> list[TracedJob]:
    return list((entry.jobs or {}).values()) or [TracedJob(entry.units, entry.trigger, entry.flush)]


def _job_plan(trace: Trace, name: str, nodes: tuple[TracedJob, ...]) -> JobPlan:
    roles = (entry.roles[name] if entry.roles else entry.role for entry in trace.nodes[1:])
    return JobPlan.of(
        (rule.ROOT, *map(rule.ROLE_NAMES.index, roles)),
        (job.trigger for job in nodes),
        (job.flush for job in nodes),
    )


def _with_links(trace: Trace, planned: Network) -> Network:
    """A trace does not say what the links are, and its speeds are what had come to be believed.

    The planned speeds take their place wherever a measured trace can speak for itself. It cannot
    for a node that did not compute, and the plan does not know an adopted node's link.
    """
    if not planned.index.keys() >= trace.tree.index.keys():
        return trace.tree
    rows, measured = [], trace.record.latency_s is not None
    for node, entry in zip(trace.tree.ids, trace.nodes, strict=True):
        row = planned.row(planned.index[node])
        computed = any(action.kind == "compute" for action in entry.actions or ())
        c_n = row.c_n if measured and computed else entry.c_n
        t_n = row.t_n if measured and entry.parent == row.parent else entry.t_n
        rows.append(row._replace(parent=entry.parent, c_n=c_n, t_n=t_n))
    return replace(build_network(rows), mesh=planned.mesh, delivery=planned.delivery)


def traced_reports(trace: Trace) -> dict[str, NodeTrace]:
    tree, reports = trace.tree, {}
    rank = {tree.ids[child]: n for children in tree.children for n, child in enumerate(children)}
    for node, entry in zip(tree.ids, trace.nodes, strict=True):
        if entry.actions is not None:
            actions = [action.in_ticks() for action in entry.actions]
            arrivals = [(rank[each.child], 0, 0, ticks(each.at)) for each in entry.arrivals]
            reports[node] = report([job.units for job in _jobs(entry)], actions, arrivals)
    return reports


def _with_relays(trace: Trace, seen: Factors, planned: Network | None) -> Factors:
    """A relay shows no time to compute, yet a new role would meet it. A fault may say what it is.

    Failing that, a node that sends slowly is taken to be slow.
    """
    factors = dict(seen)
    for node, (name, c_n) in enumerate(zip(trace.tree.ids, trace.tree.c_n, strict=True)):
        faults = (fault for fault in trace.record.faults if fault.get("node") == name)
        slowing = [fault for fault in faults if isinstance(fault.get("factor"), int | float)]
        guess = seen.get((node, rule.SEND), 1.0)
        if slowing and planned and name in planned.index and c_n:
            factor = math.prod(f["factor"] for f in slowing if f.get("only") != "send")
            guess = planned.c_n[planned.index[name]] * factor / c_n
        factors.setdefault((node, rule.COMPUTE), guess)
    return factors
