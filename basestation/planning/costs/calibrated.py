"""Whether a scenario's measured costs can be trusted for what it is about to predict."""

import json
import logging
import zlib

from basestation.common.text import shown
from basestation.planning.inputs import Inputs
from basestation.scenario.job_list import alone, each_job, naming
from basestation.scenario.keys import Scenario
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec
from node_agent.reducers.catalog import options_of

log = logging.getLogger("rootward")

# These change a result, but neither a partial's size nor the time to make one.
_FREE_OPTIONS = ("quantiles", "sample_rate", "low", "high", "times", "requires")


def reducer_mark(spec: ReducerSpec) -> str:
    """The value of `calibrated_for`: equal for reducers that cost the same."""
    options = {name: each for name, each in options_of(spec).items() if name not in _FREE_OPTIONS}
    text = json.dumps([spec.digest, options], sort_keys=True)
    return f"{spec.name}/{zlib.crc32(text.encode()):08x}"


def check_calibrated(
    scenario: Scenario, inputs: Inputs, *, measuring: bool = False, needed_by: str | None = None
) -> None:
    """The other arguments are those of `Model.check_scenario`."""
    for named, job in zip(each_job(scenario), inputs.jobs, strict=True):
        mark, name = alone(scenario, named).job.calibrated_for, job.reducer.name
        if mark is not None and mark != reducer_mark(job.reducer):
            was = mark.partition("/")[0]
            other = f"{shown(was)}, not" if was != name else "other options or code of"
            with naming(named.name):
                raise BadInput(
                    f"[job] the costs were measured for {other} {shown(name)}; "
                    "run `rootward calibrate` again"
                )
        own = alone(scenario, named)
        if mark and own.readings.group and not own.job.group_counts:
            log.warning(
                "[job] the costs do not say how many groups the nodes have together, so partials "
                "may be larger than predicted; run `rootward calibrate` again"
            )
    check_period(scenario, measuring)
    inputs.model.check_scenario(scenario, measuring, needed_by)


def check_period(scenario: Scenario, measuring: bool = False) -> None:
    """A stream's units hold for one period. A log is known by its units, so they are not scaled."""
    period = scenario.run.stream_period_s
    measured = {alone(scenario, job).job.units_period for job in each_job(scenario)}
    others = [each for each in measured if each and each != period]
    if not (scenario.readings.sensor and others):
        return
    problem = f"[run] period is {period:g} s, but units are a stream's readings in {others[0]:g} s"
    if measuring:
        log.warning(f"{problem}, so the plan and the prediction are for that period")
        return
    raise BadInput(
        f"{problem}; measure them again from the original scenario, or multiply units by "
        f"{period / others[0]:g} and set [job] units_period = {period:g}"
    )
