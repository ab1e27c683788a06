"""Plans in a child process, so that a long run does not carry the compiler's memory around."""

from basestation.common.child import Child
from basestation.planning.model import Model, Schedule
from basestation.planning.schedulers.registry import COMPILED, schedule
from basestation.scenario.keys import ScheduleKeys


def schedule_apart(model: Model, keys: ScheduleKeys) -> Schedule:
    """As `schedule`. Those that do not load the compiler are called here."""
    if keys.scheduler not in COMPILED:
        return schedule(model, keys)
    with planner_process() as child:
        return child.call(schedule, model, keys)


def planner_process() -> Child:
    return Child(_explain)


def _explain(child: Child) -> str:
    return f"the planner ended with status {child.returncode}; is memory short?"
