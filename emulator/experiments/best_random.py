"""`random:best`: the coverage of least mean latency on an experiment's own trees."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from basestation.planning.baselines import COVERAGES
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import override
from basestation.scenario.scheduler_spec import BEST_RANDOM
from emulator.experiments.points import make_points
from emulator.experiments.pool import measure_all
from node_agent.errors import BadInput


def with_best_coverage(scenarios: Sequence[Scenario], jobs: int | None) -> list[Scenario]:
    """Scenarios that differ only in their seed get one coverage, found by the simulator."""
    if not scenarios:
        return []
    if any(scenario.schedule.budget is not None for scenario in scenarios):
        raise BadInput(f"`{BEST_RANDOM}` tries every coverage; give `optimized:K` its own budget")
    trials = [(scenario, coverage) for scenario in scenarios for coverage in COVERAGES]
    calm = [replace(override(each, coverage=coverage), faults=()) for each, coverage in trials]
    with contextlib.closing(measure_all(make_points(calm, None), jobs)) as results:
        measured = {n: result.checked() for n, result in results}
    totals: dict[Scenario, dict[float, float]] = defaultdict(lambda: dict.fromkeys(COVERAGES, 0.0))
    for n, (scenario, coverage) in enumerate(trials):
        totals[replace(scenario, seed=0)][coverage] += sum(r["latency_steps"] for r in measured[n])
    best = {group: min(total, key=total.__getitem__) for group, total in totals.items()}
    return [override(each, coverage=best[replace(each, seed=0)]) for each in scenarios]
