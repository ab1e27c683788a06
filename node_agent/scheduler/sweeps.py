"""What a distributed scheduler is: two pure functions, for a sweep up the tree and one down.

Agents call them as their neighbours' messages come, and the simulator calls them in a loop. They
see only a node's own parameters and those messages, so both reach the same plan.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from node_agent.model.config import NodeParams

Values = list[float]
# A message: numbers for the built-in schedulers, and packed plain data for a user's.
Said = TypeVar("Said", Values, bytes)


class Choice(NamedTuple):
    """A node's part of the plan. `flush` is a tick. None leaves a parameter as it is."""

    role: int
    trigger: int | None = None
    flush: int | None = None

    def applied_to(self, params: NodeParams) -> NodeParams:
        job = params.job._replace(min_input=self.trigger or params.job.min_input)
        return params._replace(job=job, flush=params.flush if self.flush is None else self.flush)


class Sweeps(NamedTuple, Generic[Said]):
    """`summarize(params, below)` is what a node tells its parent, given what its children told it.

    `choose(params, above, below)` gives its choice and its advice to each child, given its parent's
    advice, which is None at the root. Both must cope with any finite numbers that `is_summary` and
    `is_advice` let through, since those come over the network.
    """

    summarize: Callable[[NodeParams, list[Said]], Said]
    choose: Callable[[NodeParams, Said | None, list[Said]], tuple[Choice, list[Said]]]
    is_summary: Callable[[Said], bool]
    is_advice: Callable[[Said], bool]
