"""A log's stages in its folder: in run.json, and from the first change on in changes.jsonl too.

A log that was last run by an earlier release has one stage, which its scenario and plan describe.
"""

import contextlib
import csv
import io
import json
import tomllib
from pathlib import Path

from basestation.common.writing import write_bytes, write_text
from basestation.planning.inputs import screening
from basestation.planning.prepared import PreparedRun
from basestation.runlog.logfile import read_log
from basestation.runlog.stages import Stage, StageJob, StageNode, Stages
from basestation.runlog.state import State
from basestation.scenario.job_list import alone, each_job, reducers
from basestation.scenario.jobs import reducer_spec
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import from_tables
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.runtime import usercode

CHANGES, SCENARIO, PLAN = "changes.jsonl", "scenario.toml", "plan.csv"
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error, BadInput
_UNKNOWN_CODE = "unknown"


def noted_stages(path: Path, state: State) -> Stages:
    """Empty if the folder has none."""
    if "stages" in state:
        return Stages.from_json(state["stages"])
    with contextlib.suppress(*_DAMAGE):
        stages = Stages.from_json(list(read_log(path / CHANGES)))
        if [stage.number for stage in stages] == list(range(1, len(stages) + 1)):
            return stages
    return Stages()


def stored_stages(path: Path, state: State, prepared: PreparedRun | None) -> Stages:
    """`prepared` is the run that would go on with the log. Empty if nothing can be read."""
    if stages := noted_stages(path, state):
        return stages
    if prepared and state.get("fingerprint") == prepared.fingerprint:
        return Stages([Stage.of(prepared)])
    with contextlib.suppress(*_DAMAGE):
        return Stages([_only_stage(path, state.get("fingerprint", ""), prepared)])
    return Stages()


def write_changes(path: Path, stages: Stages) -> None:
    write_text(path / CHANGES, "".join(json.dumps(line) + "\n" for line in stages.as_json()))


def earlier_file(path: Path, name: str, stage: Stage) -> Path:
    """Where the scenario or the plan of a stage is, once another has followed."""
    return (path / name).with_stem(f"{Path(name).stem}.{stage.number}")


def set_aside(path: Path, stage: Stage) -> None:
    for name in SCENARIO, PLAN:
        if (path / name).exists():
            write_bytes(earlier_file(path, name, stage), (path / name).read_bytes())


def _only_stage(path: Path, fingerprint: str, prepared: PreparedRun | None) -> Stage:
    tables = tomllib.loads((path / SCENARIO).read_text(encoding="utf-8"))
    scenario = from_tables(tables, str(path / SCENARIO), path)
    rows = csv.DictReader(io.StringIO((path / PLAN).read_text(encoding="utf-8"), newline=""))
    nodes = {
        row["node"].removeprefix("'"): StageNode(row["parent"].removeprefix("'") or None)
        for row in rows
    }
    last_run_at, jobs = (path / SCENARIO).stat().st_mtime, []
    for job in each_job(scenario):
        own = alone(scenario, job)
        spec = JobSpec(job.name, _reducer(own, prepared, last_run_at), job.channel)
        jobs.append(StageJob.of(screening(spec, own.readings), own.readings))
    keys, dataset = scenario.readings, ""
    if prepared and keys.sensor and _is_same(keys.sensor, prepared.scenario.readings.sensor):
        dataset = prepared.sensor_digest
    source = "table" if keys.file else "sensor" if keys.sensor else "synthetic"
    run = scenario.run
    return Stage(fingerprint, nodes, jobs, source, dataset, run.timing, run.service_period)


def _reducer(scenario: Scenario, prepared: PreparedRun | None, last_run_at: float) -> ReducerSpec:
    """Code that a folder names is never loaded. It is known if it is still in use, untouched."""
    reference = scenario.job.reducer
    if not usercode.is_reference(reference):
        return reducer_spec(scenario)
    grouped = {"grouped": True} if scenario.readings.group else {}
    present = zip(reducers(prepared.scenario), prepared.jobs, strict=True) if prepared else ()
    for theirs, job in present:
        if _is_same(reference, theirs) and usercode.split(theirs)[0].stat().st_ctime < last_run_at:
            options = {key: x for key, x in job.reducer.options.items() if key != "grouped"}
            return job.reducer._replace(options=options | grouped)
    return ReducerSpec(reference.rpartition(":")[2], grouped, _UNKNOWN_CODE)


def _is_same(reference: str, other: str | None) -> bool:
    return other is not None and Path(reference).resolve() == Path(other).resolve()
