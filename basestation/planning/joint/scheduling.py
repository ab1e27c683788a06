"""Roles for several jobs: each is planned alone, and `optimized` then fits them to one another.

A job that is planned alone has every link and processor to itself. The search therefore tries, on
the joint simulation, whole plans for one job at a time, and then other roles for one node at a
time, from the root outward. It counts its work and not seconds, so it always gives the same plan.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.apart import planner_process, schedule_apart
from basestation.planning.joint.inputs import naming
from basestation.planning.joint.simulator import run_node, sharing
from basestation.planning.model import Model, Roles
from basestation.planning.schedulers import baselines
from basestation.planning.schedulers.custom import distributed_spec
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.scenario.keys import Scenario, ScheduleKeys
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.buffer import Packet
from node_agent.model.config import JobRole

# Actions and arrivals to simulate in all, which takes a few seconds.
_EFFORT = 600_000
# Far from the first rounds of a run, on which a plan is judged.
_DRAWS = (1 << 30, (1 << 30) + 1, (1 << 30) + 2)


def schedule_jobs(
    scenario: Scenario, network: Network, models: Sequence[Model], apart: bool
) -> tuple[ScheduleKeys, list[Roles]]:
    """The scenario's keys with the scheduler's name resolved, and each job's roles.

    With `apart`, what needs the compiler runs in a child process.
    """
    keys = replace(scenario.schedule, scheduler=scheduler_name(scenario.schedule, models[0]))
    if distributed_spec(keys, on_agents=False):
        raise BadInput("[[jobs]] several jobs cannot have a scheduler that runs on the agents")
    plan_alone = schedule_apart if apart else schedule
    plans, optimizes = [], keys.scheduler == "optimized"
    for job, model in zip(scenario.jobs, models, strict=True):
        with naming(job):
            made, roles = plan_alone(replace(model, roles_only=True), keys)
            if made.network != model.network:
                raise BadInput(
                    "with several jobs, a scheduler may choose only roles, and no parents, "
                    "triggers or flush times"
                )
        plans.append(roles)
    if not optimizes:
        return keys, plans
    if models[0].hardware is None:
        return keys, improve(models, plans)
    shared = sharing(network, models)
    if not apart:
        return keys, _on_hardware(shared, plans)
    with planner_process() as child:
        return keys, child.call(_on_hardware, shared, plans)


def _on_hardware(model: Model, plans: Sequence[Roles]) -> list[Roles]:
    from basestation.planning.joint.physical import PhysicalSearch

    search = PhysicalSearch(model, plans, _DRAWS[0])
    try_roles(search.consider, plans)
    return [tuple(each) for each in search.roles]


def improve(models: Sequence[Model], plans: Sequence[Roles]) -> list[Roles]:
    search = _Search(models, plans)
    try_roles(search.consider, plans)
    return [tuple(each) for each in search.best.roles]


def try_roles(
    consider: Callable[[dict[tuple[int, int], int]], bool], plans: Sequence[Roles]
) -> None:
    """`consider` takes roles by job and node, and says whether they were a gain."""
    jobs, everyone, roles = range(len(plans)), range(1, len(plans[0])), baselines.UNIFORM.values()
    for role in roles:
        consider({(job, node): role for job in jobs for node in everyone})
    for job in jobs:
        consider({(job, node): plans[job][node] for node in everyone})
        for role in roles:
            consider({(job, node): role for node in everyone})
    moves = list(itertools.product(everyone, jobs, roles))
    while sum(consider({(job, node): role}) for node, job, role in moves):
        pass


class _Trial(NamedTuple):
    """`sent` has each node's packets, for each draw."""

    cost: float
    roles: list[list[int]]
    sent: list[list[list[Packet]]]


class _Search:
    def __init__(self, models: Sequence[Model], plans: Sequence[Roles]) -> None:
        self._models, self._network, self._spent = models, models[0].network, 0
        self._draws = _DRAWS if models[0].jitter else _DRAWS[:1]
        self._charge = min(model.message_steps for model in models) * rule.TICKS
        nothing: list[list[list[Packet]]] = [[[]] * len(self._network) for _ in self._draws]
        self.best = self._run([list(each) for each in plans], nothing, range(len(self._network)))

    def consider(self, changes: dict[tuple[int, int], int]) -> bool:
        """Take these roles, by job and node, if that is better and there is effort left."""
        changed = {
            at: role for at, role in changes.items() if self.best.roles[at[0]][at[1]] != role
        }
        if not changed or self._spent > _EFFORT:
            return False
        roles, stale = [list(each) for each in self.best.roles], set[int]()
        for (job, node), role in changed.items():
            roles[job][node] = role
            while node >= 0 and node not in stale:
                stale.add(node)
                node = self._network.parent[node]
        if self._spent + self._most_packets(roles) > 4 * _EFFORT:
            return False
        trial = self._run(roles, self.best.sent, stale)
        if better := trial.cost < self.best.cost:
            self.best = trial
        return better

    def _most_packets(self, roles: list[list[int]]) -> float:
        """Roughly what raw readings take, so that a plan too large to simulate is passed over."""
        packets, parent = 0.0, self._network.parent
        for model, plan in zip(self._models, roles, strict=True):
            hops = [0] * len(plan)
            for node in range(1, len(plan)):
                hops[node] = 1 + hops[parent[node]] if plan[node] == rule.RELAY else 0
                packets += hops[node] * model.network.units[node] / model.job.packet
        self._spent += len(parent) // 10
        return packets * len(self._draws)

    def _run(
        self, roles: list[list[int]], before: list[list[list[Packet]]], stale: Iterable[int]
    ) -> _Trial:
        """Data flows only toward the root, so the nodes that are not `stale` send as `before`."""
        cost, sent, nodes = 0.0, [list(each) for each in before], sorted(stale, reverse=True)
        for draw, packets in zip(self._draws, sent, strict=True):
            for i in nodes:
                each = zip(roles, self._models, strict=True)
                jobs = [JobRole(plan[i], model.node_params[i]) for plan, model in each]
                node = run_node(jobs, [packets[c] for c in self._network.children[i]], draw)
                packets[i] = node.sent
                self._spent += len(node.actions) + len(node.inbox.arrivals)
            cost += node.clock + self._charge * node.tally().messages
        return _Trial(cost, roles, sent)
