"""Refuses a sweep over a key that has no effect, whose flat line would pass for a finding.

No key is known here to be idle. Scenarios are loaded, and what their measurements would be given
is compared: if that is the same for all of a key's values, the key cannot move the result.

An effect in one part of the grid is enough. The other numeric keys are tried at their two ends.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from basestation.common.notices import notices_once
from basestation.network.plan import Plan
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.inputs import load_inputs
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.scenario.faults import is_simulated
from basestation.scenario.job_list import own_reducers
from basestation.scenario.keys import TIMESTEP_KEYS, Scenario
from basestation.scenario.loading import as_emulation, as_service
from basestation.scenario.scheduler_spec import is_own
from emulator.experiments.sweep.grid import Grid
from node_agent.errors import BadInput, RootwardError


def check_effects(
    grid: Grid, cells: Sequence[dict[str, Any]], scenarios: Sequence[Scenario], emulate: bool
) -> None:
    """A key passes if it has an effect anywhere in the grid, as `coverage` has with `random`."""
    with notices_once(logging.CRITICAL):
        for axis, name in enumerate(grid):
            lines = [[scenarios[n] for n in line] for line in _lines(grid, cells, axis)]
            if _is_idle(lines, emulate):
                only_simulated = not emulate and not _is_idle(lines, emulate=True)
                where = "a simulation of this scenario" if only_simulated else "this scenario"
                why = _overridden(name, scenarios[0]) or (
                    "all its values give the same tree, units, job and plan; vary another key"
                )
                raise BadInput(
                    f"{name} has no effect on {where}: {why}{', or add --emulate' * only_simulated}"
                )


def _overridden(name: str, scenario: Scenario) -> str | None:
    """What takes the place of a key which has been found idle, and what to do."""
    network, readings = scenario.network.file, scenario.readings.file
    if scenario.is_physical and name in TIMESTEP_KEYS:
        return (
            "it is a key of the model in timesteps, and the scenario is in seconds and bytes; "
            "vary slowdown or link_rate, or use --timing paced"
        )
    if readings and name == "units":
        return f"each node's units are its rows of {readings.name}; vary another key"
    if network and name in ("c_n", "t_n", "units"):
        return (
            f"{network.name} gives each node its own {name}, and the key only fills in blanks; "
            f"remove the {name} column from a copy of the file"
        )
    if network and name in ("nodes", "shape", "arity"):
        return f"the tree comes from {network.name}; leave that file out to generate trees"
    return None


def _lines(grid: Grid, cells: Sequence[dict[str, Any]], axis: int) -> Iterator[list[int]]:
    """Points that differ on one axis alone. Other axes of numbers are tried at their two ends."""
    sizes = [len(values) for values in grid.values()]
    stride, starts, along = len(cells), [], range(0)
    for n, (column, size) in enumerate(zip(cells[0], sizes, strict=True)):
        stride //= size
        offsets = range(0, size * stride, stride)
        values = {offset: cells[offset][column] for offset in offsets}
        if n == axis:
            along = offsets
        elif all(isinstance(value, int | float) for value in values.values()):
            starts.append(sorted({end(values, key=values.__getitem__) for end in (min, max)}))
        else:
            starts.append(list(offsets))
    for start in map(sum, itertools.product(*starts)):
        yield [start + offset for offset in along]


def _is_idle(lines: list[list[Scenario]], emulate: bool) -> bool:
    """Points that cannot run show nothing, unless another value of the key lets them."""
    compared = False
    for line in lines:
        first, *others = dict.fromkeys(line)
        plans = any((s.schedule, s.seed) != (first.schedule, first.seed) for s in others)
        for with_roles in (False, True) if plans else (False,):
            given = _given(first, emulate, with_roles) if others else None
            if any(_given(other, emulate, with_roles) != given for other in others):
                return False
        compared |= given is not None
    return compared


def _given(scenario: Scenario, emulate: bool, with_roles: bool) -> list[Any] | None:
    """All that a measurement depends on, or None if it cannot run. Roles are slow to find."""
    try:
        return _depends_on((as_emulation if emulate else as_service)(scenario), emulate, with_roles)
    except RootwardError:
        return None


def _depends_on(scenario: Scenario, emulate: bool, with_roles: bool) -> list[Any]:
    inputs, keys, run = load_inputs(scenario), scenario.schedule, scenario.run
    check_calibrated(scenario, inputs, measuring=emulate)
    model, given = inputs.model.essentials(scenario)
    prepared = PreparedRun(model, inputs.jobs, scenario, Plan(()))
    name, rounds = scheduler_name(keys, model), range(1, int(prepared.rounds()) + 1)
    given += [name, rounds, keys.deadline_s]
    if is_own(name):
        # Users' code runs only in the measurement. It may draw on the seed.
        given += [model, model.network.link_costs, keys.budget, keys.parameters]
    else:
        given.append(model if model.jitter or emulate else replace(model, seed=0))
        if with_roles:
            made = schedule(model, keys)
            given += [made.model.network, made.plan]
    if prepared.table:
        given += [(prepared.label(n), prepared.counts_by_job(n)) for n in rounds]
    replanning = name == "optimized" and (keys.replan, keys.budget)
    has_faults = any(emulate or is_simulated(fault) for fault in scenario.faults)
    if has_faults or model.network.trace:
        # Who adopts a dead node's children depends on the links beside the tree.
        adoption = model.network.link_costs, keys.max_children if model.network.mesh else None
        given += [run.patience, run.period, replanning, adoption, model.network.trace]
    if emulate:
        given += [prepared.config, own_reducers(scenario), scenario.readings.sensor]
        given += [replace(run, rounds=None), replanning, run.real_links and scenario.network]
    return given
