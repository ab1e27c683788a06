"""`optimized` with a choice of parents. See docs/restructuring.md."""

from collections.abc import Callable

from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Schedule
from basestation.planning.schedulers.ranking import with_least_jitter
from basestation.planning.schedulers.restructuring import physical_rewiring
from basestation.planning.schedulers.restructuring.annealing import anneal
from basestation.planning.schedulers.restructuring.wiring import Wiring
from basestation.planning.sizing.objective import Objective
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROOT
from node_agent.scheduler.pareto import useful_roles

MAX_NODES = 2000
# The share of the cost that another tree must save. A smaller gain is within the models' error.
_LEAST_GAIN = 0.02
# Draws that neither a run nor a search has met, and packets to simulate on them for each plan.
_ROUNDS, _EFFORT = range(-5001, -5401, -1), 15_000_000


def restructure(
    model: Model, budget: int | None, objective: Objective, optimize: Callable[[Model], Schedule]
) -> Schedule:
    """`optimize` plans a given tree. The routing tree stays unless another clearly beats it."""
    _check(model)
    routed = optimize(model)
    stays = Wiring.of(routed).applied(model)
    if len(stays.roles) == 1:
        return stays
    start = Schedule(with_least_jitter(routed.model), routed.roles)
    if model.hardware:
        wiring = physical_rewiring.rewire(start, budget, objective)
    else:
        wiring = anneal(start, budget)
    found = _without_idle_roles(wiring.applied(model))
    if crowded := found.model.network.crowded:
        raise BadInput(
            f"[schedule] found no tree within max_children = {model.network.max_children}: node "
            f"{crowded[0]!r} is left with more; raise it"
        )
    plans = [found, optimize(found.model.tuned_as(None))]
    *costs, usual = _costs([*plans, stays], objective)
    if min(costs) >= (1 - _LEAST_GAIN) * usual and not stays.model.network.crowded:
        return stays
    return plans[costs.index(min(costs))]


def _without_idle_roles(plan: Schedule) -> Schedule:
    """The search leaves roles and triggers that change nothing, which would count as reducers."""
    model, network = plan.model, plan.model.network
    if model.hardware:
        return plan
    nodes = zip(
        plan.roles,
        model.node_params,
        KernelModel(model).load.tolist(),
        network.children,
        strict=True,
    )
    roles = tuple(
        role if role in (ROOT, *useful_roles(params, load, not children)) else RELAY
        for role, params, load, children in nodes
    )
    pairs = zip(roles, network.trigger or (), strict=False)
    triggers = (None if role == RELAY else trigger for role, trigger in pairs)
    return Schedule(model.on(network.tuned(triggers, network.flush)), roles)


def _check(model: Model) -> None:
    network = model.network
    if len(network) > MAX_NODES:
        raise BadInput(
            f"[schedule] restructure takes at most {MAX_NODES:,} nodes, not {len(network):,}"
        )
    if len(network) > 1 and not network.mesh:
        raise BadInput(
            "[schedule] restructure needs to know the links beside the tree; give a link table, a "
            "position table, a graph file or a `link_costs` column, or use --shape mesh"
        )


def _costs(plans: list[Schedule], objective: Objective) -> list[float]:
    judged = [(KernelModel(with_least_jitter(model), objective), roles) for model, roles in plans]
    draws = max(4, _EFFORT // max(arrays.packets(roles) for arrays, roles in judged))
    return [float(arrays.costs([roles], _ROUNDS[:draws]).mean()) for arrays, roles in judged]
