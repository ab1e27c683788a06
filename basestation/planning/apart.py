"""Plans in a child process, so that a long run does not carry the compiler's 120 MB around."""

from basestation.common.child import Child
from basestation.planning.model import Model, Schedule
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys


def schedule_apart(model: Model, keys: ScheduleKeys) -> Schedule:
    """As `schedule`. Only `optimized` loads the compiler, so the others are called here."""
    if keys.scheduler != "optimized":
        return schedule(model, keys)
    with Child(_explain) as child:
        return child.call(schedule, model, keys)


def _explain(child: Child) -> str:
    return f"the planner ended with status {child.returncode}; is memory short?"
