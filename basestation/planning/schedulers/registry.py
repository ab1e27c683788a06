"""Who reduces: from a scheduler's name to its plan.

Only those in `COMPILED` load NumPy and Numba, so a Pi can be the basestation with any other.
"""

import logging
from dataclasses import replace
from functools import partial

from basestation.common.text import listed
from basestation.planning.model import Model, Roles, Schedule
from basestation.planning.schedulers import baselines
from basestation.planning.schedulers.custom import run_scheduler
from basestation.planning.schedulers.distributed import negotiate
from basestation.planning.sizing.objective import objective_of
from basestation.scenario.keys import ScheduleKeys
from basestation.scenario.scheduler_spec import is_own
from node_agent.errors import BadInput
from node_agent.scheduler.catalog import DISTRIBUTED

log = logging.getLogger("rootward")

DEFAULT_COVERAGE = 0.5
COMPILED = ("optimized", "exact", "threshold")


def scheduler_name(keys: ScheduleKeys, model: Model) -> str:
    if keys.scheduler is not None:
        return keys.scheduler
    if keys.coverage is not None:
        return "random"
    return "given" if model.network.roles else "optimized"


def schedule(model: Model, keys: ScheduleKeys) -> Schedule:
    """The same model and keys always give the same plan. One that is over budget is refused."""
    name = scheduler_name(keys, model)
    if model.network.job_roles:
        jobs = listed(job for job, _ in model.network.job_roles)
        log.warning(f"[network] not using the roles for {jobs}, since the scenario has no [[jobs]]")
    # A table's triggers and flush times were chosen for its roles, and go with them.
    planned = _plan(name, model if name == "given" else model.tuned_as(None), keys)
    if keys.budget is not None and (count := baselines.count_reducers(planned.roles)) > keys.budget:
        raise BadInput(
            f"[schedule] `{name}` lets {count} nodes reduce, over the budget of {keys.budget}; "
            "raise the budget, or use `optimized`, which plans within one"
        )
    if keys.max_children and (crowded := planned.model.network.crowded):
        raise BadInput(
            f"[schedule] `{name}` leaves node {crowded[0]!r} with more children than max_children "
            f"= {keys.max_children}; raise or drop it, since only `optimized` with --restructure "
            "changes the tree"
        )
    return planned


def _plan(name: str, model: Model, keys: ScheduleKeys) -> Schedule:
    """A scheduler that plans more than roles returns `Schedule(model.on(network), roles)` here."""
    if keys.restructure and name == "optimized":
        from basestation.planning.schedulers.restructuring.restructure import restructure

        on_its_tree = partial(_plan, name, keys=replace(keys, restructure=False))
        return restructure(model, keys.budget, objective_of(model, keys), on_its_tree)
    if keys.restructure:
        log.warning(f"[schedule] only `optimized` restructures; the scheduler is {name}")
    if name == "local":
        return negotiate(model, DISTRIBUTED[name])
    if name == "optimized":
        from basestation.planning.schedulers.optimized import optimize

        return optimize(model, keys.budget, objective_of(model, keys))
    if is_own(name):
        return run_scheduler(name, model, dict(keys.parameters or ()))
    return Schedule(model, _roles(name, model, keys))


def _roles(name: str, model: Model, keys: ScheduleKeys) -> Roles:
    if name in baselines.UNIFORM:
        return baselines.everywhere(model, baselines.UNIFORM[name])
    if name == "random":
        return baselines.at_random(model, _random_count(len(model.network) - 1, keys))
    if name == "given":
        if model.network.roles is None:
            raise BadInput("[schedule] `given` needs a node table with a role column; add one")
        return model.network.roles
    if name == "heuristic":
        return baselines.heuristic(model)
    if name == "threshold":
        from basestation.planning.schedulers.threshold import threshold

        return threshold(model, keys.budget)
    from basestation.planning.schedulers.exact import exact

    return exact(model, keys.budget, objective_of(model, keys))


def _random_count(others: int, keys: ScheduleKeys) -> int:
    if keys.coverage is not None:
        return round(keys.coverage * others)
    return min(round(DEFAULT_COVERAGE * others), others if keys.budget is None else keys.budget)
