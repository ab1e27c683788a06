"""A plan: what each node does for each job. It goes by the indices of the tree that it is for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from node_agent.model.rule import RELAY

T = TypeVar("T")

# One of rule.RELAY, REDUCE and HOLD for each node; the first is rule.ROOT.
Roles = tuple[int, ...]


class JobPlan(NamedTuple):
    """A trigger is a node's own `min_input`, and from its flush timestep on it only forwards.

    None stands for the job's `min_input`, and for never. A column that would be all None is empty.
    """

    roles: Roles
    triggers: tuple[int | None, ...] = ()
    flushes: tuple[float | None, ...] = ()

    @classmethod
    def of(
        cls,
        roles: Iterable[int],
        triggers: Iterable[int | None] = (),
        flushes: Iterable[float | None] = (),
    ) -> "JobPlan":
        return cls(tuple(roles), _unless_blank(triggers), _unless_blank(flushes))

    def trigger(self, node: int) -> int | None:
        return self.triggers[node] if self.triggers else None

    def flush(self, node: int) -> float | None:
        return self.flushes[node] if self.flushes else None

    def without_idle_triggers(self) -> "JobPlan":
        """A relay has no use for one."""
        triggers = (None if role == RELAY else self.trigger(i) for i, role in enumerate(self.roles))
        return JobPlan.of(self.roles, triggers, self.flushes)

    def of_nodes(self, nodes: Sequence[int]) -> "JobPlan":
        """For a tree that has those nodes, in that order."""
        roles = (self.roles[node] for node in nodes)
        return JobPlan.of(roles, map(self.trigger, nodes), map(self.flush, nodes))


class Plan(NamedTuple):
    """`parents` is empty in a plan that keeps its tree. Otherwise the root's is -1."""

    jobs: tuple[JobPlan, ...]
    parents: tuple[int, ...] = ()

    @classmethod
    def of(cls, *roles: Iterable[int]) -> "Plan":
        """With only roles, for each job in turn."""
        return cls(tuple(JobPlan(tuple(each)) for each in roles))

    @property
    def roles(self) -> Roles:
        """One for each node: it holds if it does for any job, and relays if it does for all."""
        roles = self.jobs[0].roles
        for job in self.jobs[1:]:
            roles = tuple(map(max, roles, job.roles))
        return roles

    @property
    def reducers(self) -> int:
        """The nodes below the root that are not relays, which is what a budget limits."""
        roles = self.roles
        return len(roles) - 1 - roles.count(RELAY)

    def within(self, budget: int | None) -> bool:
        return budget is None or self.reducers <= budget

    def untuned(self) -> "Plan":
        """Without triggers and flush times."""
        return self._replace(jobs=tuple(JobPlan(job.roles) for job in self.jobs))

    def with_job(self, at: int, job: JobPlan) -> "Plan":
        return Plan((*self.jobs[:at], job, *self.jobs[at + 1 :]), self.parents)

    def with_role(self, at: int, node: int, role: int) -> "Plan":
        roles, triggers, flushes = self.jobs[at]
        changed = (*roles[:node], role, *roles[node + 1 :])
        return self.with_job(at, JobPlan(changed, triggers, flushes))


def _unless_blank(cells: Iterable[T | None]) -> tuple[T | None, ...]:
    column = tuple(cells)
    return () if column.count(None) == len(column) else column
