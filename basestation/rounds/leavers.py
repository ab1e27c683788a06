"""Nodes that have been removed from the network, and may still owe slots from before that.

One that still runs hangs from the root in the late rounds to which it gives, and only in those.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from basestation.network.plan import JobPlan, Plan
from basestation.planning.model import Schedule
from basestation.protocol.coordinator import Coordinator
from basestation.protocol.sweep import Debtor
from node_agent.model.rule import RELAY

log = logging.getLogger("rootward")

REMOVED = "it was removed from the network, and did not answer afterwards"
# One that is away is awaited for this many times `patience`.
_PATIENCES = 120


class Leavers:
    def __init__(self, coordinator: Coordinator, nodes: Sequence[str], patience: float) -> None:
        self._coordinator, self.nodes = coordinator, nodes
        self._wait_s = _PATIENCES * patience
        # By node that owes: when it could last be asked.
        self._seen_at: dict[str, float] = {}

    def call(self, debtors: Mapping[str, Debtor], now: float) -> tuple[list[str], list[str]]:
        """Once an idle time. Gives those that need an assignment, and those to give up."""
        roster, unassigned, gone = self._coordinator.roster, [], []
        for node in self.nodes:
            member = roster[node]
            if debtors[node].is_clear:
                if self._seen_at.pop(node, None) is not None and member.usable:
                    log.info("the removed node %r owes nothing more; stop its agent", node)
            elif member.usable:
                self._seen_at[node] = now
                if not member.ready:
                    unassigned.append(node)
            elif node not in self._seen_at:
                self._seen_at[node] = now
                log.warning(
                    "the removed node %r may owe readings, and has %g s to answer",
                    node,
                    self._wait_s,
                )
            elif now > self._seen_at[node] + self._wait_s:
                gone.append(node)
            else:
                self._coordinator.request_status(now, roster.tokens[node])
        return unassigned, gone

    def added_to(self, schedule: Schedule) -> Schedule:
        """No other node's row changes, so only the root is told."""
        (model, plan), count = schedule, len(self.nodes)
        wider = model.network.with_leaves(self.nodes)
        jobs = tuple(job._replace(units=(*job.units, *(1,) * count)) for job in model.jobs)
        plans = (
            JobPlan(
                job.roles + (RELAY,) * count,
                job.triggers and job.triggers + (None,) * count,
                job.flushes and job.flushes + (None,) * count,
            )
            for job in plan.jobs
        )
        return Schedule(replace(model, network=wider, jobs=jobs), Plan(tuple(plans)))
