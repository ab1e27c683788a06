"""Who reduces: from a scheduler's name to its plan.

Only those in `COMPILED` load NumPy and Numba, so a Pi can be the basestation with any other.
"""

import logging

from basestation.common.text import listed
from basestation.network.plan import Plan
from basestation.planning import baselines
from basestation.planning.model import Model, Schedule
from basestation.planning.negotiation import negotiate
from basestation.planning.schedulers.custom import run_scheduler
from basestation.scenario.keys import ScheduleKeys
from basestation.scenario.scheduler_spec import is_own
from node_agent.errors import BadInput
from node_agent.scheduler.catalog import DISTRIBUTED

log = logging.getLogger("rootward")

DEFAULT_COVERAGE = 0.5
COMPILED = ("optimized", "exact", "threshold")


def scheduler_name(keys: ScheduleKeys, model: Model) -> str:
    return keys.named_scheduler or ("given" if model.network.given_for(model.name) else "optimized")


def schedule(model: Model, keys: ScheduleKeys) -> Schedule:
    """The same model and keys always give the same plan. One that is over budget is refused."""
    name = scheduler_name(keys, model)
    _check_given(model, keys)
    made = _made(name, model, keys)
    if not made.plan.within(keys.budget):
        raise BadInput(
            f"[schedule] `{name}` lets {made.plan.reducers} nodes reduce, over the budget of "
            f"{keys.budget}; raise the budget, or use `optimized`, which plans within one"
        )
    if keys.max_children and (crowded := made.model.crowded):
        raise BadInput(
            f"[schedule] `{name}` leaves node {crowded[0]!r} with more children than max_children "
            f"= {keys.max_children}; raise or drop it, since only `optimized` with --restructure "
            "changes the tree"
        )
    return made


def _check_given(model: Model, keys: ScheduleKeys) -> None:
    given = [name for name, _ in model.network.given if name]
    names = [job.name for job in model.jobs]
    if not given or sorted(map(str.casefold, given)) == sorted(map(str.casefold, names)):
        return
    if not model.name:
        log.warning(
            f"[network] not using the roles for {listed(given)}, since the scenario has no [[jobs]]"
        )
    elif keys.scheduler in (None, "given"):
        raise BadInput(
            f"[network] the node table has roles for the jobs {listed(given)}, but the scenario's "
            f"are {listed(names)}; plan again, or name a scheduler"
        )


def _made(name: str, model: Model, keys: ScheduleKeys) -> Schedule:
    if is_own(name):
        return run_scheduler(name, model, dict(keys.parameters or ()))
    if name not in COMPILED:
        return model.follow(_by_rule(name, model, keys))
    if keys.restructure and name == "optimized":
        from basestation.planning.schedulers.restructuring.restructure import restructure

        return restructure(model, keys.budget, model.objective(keys))
    from basestation.planning.schedulers.exact import exact
    from basestation.planning.schedulers.optimized import optimize
    from basestation.planning.search.threshold import threshold

    if name == "threshold":
        return model.follow(threshold(model, keys.budget))
    search = exact if name == "exact" else optimize
    return model.follow(search(model, keys.budget, model.objective(keys)))


def _by_rule(name: str, model: Model, keys: ScheduleKeys) -> Plan:
    if name in baselines.UNIFORM:
        return baselines.everywhere(model, baselines.UNIFORM[name])
    if name == "random":
        return baselines.at_random(model, _random_count(len(model.network) - 1, keys))
    if name == "heuristic":
        return baselines.heuristic(model)
    if name == "local":
        return negotiate(model, DISTRIBUTED[name])
    given = model.network.given_for(*(job.name for job in model.jobs))
    if given is None:
        raise BadInput("[schedule] `given` needs a node table with a role column; add one")
    return given


def _random_count(others: int, keys: ScheduleKeys) -> int:
    if keys.coverage is not None:
        return round(keys.coverage * others)
    return min(round(DEFAULT_COVERAGE * others), others if keys.budget is None else keys.budget)
