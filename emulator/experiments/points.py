"""One point of an experiment: a scenario, simulated or emulated, and a row for each round.

A point and its result are plain JSON data, so any process or host can take it, unless its
scheduler was given as a function.
"""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from basestation.planning.inputs import input_files
from basestation.planning.prepared import PreparedRun, prepare
from basestation.planning.sizing.forecast import forecast, simulate_plans
from basestation.planning.usage import Usage
from basestation.rounds.observer import Observer
from basestation.rounds.virtual_rounds import virtual_rounds
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record
from basestation.scenario.faults import is_simulated
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_emulation, as_service, from_tables, to_tables
from basestation.scenario.scheduler_spec import FunctionName
from emulator.experiments.versions import rootward_version
from node_agent.errors import BadInput, RootwardError

Row = dict[str, Any]

# Fields of a Round, but for `tree_nodes`, `reducers`, `run_folder`, `verdict` and
# `on_time_complete`.
COLUMNS = (
    *("round", "status", "tree_nodes", "reducers", "latency_steps", "predicted_steps"),
    *("latency_s", "predicted_s", "step_ms", "attempts", "messages", "bytes", "run_folder"),
    *Usage._fields,
    *("on_time", "on_time_complete", "skipped"),
    "verdict",
)
_MEASURED_COLUMNS = ("latency_s", "attempts", "messages", "bytes", "run_folder", "skipped")
_SIMULATED_COLUMNS = [name for name in COLUMNS if name not in _MEASURED_COLUMNS]


class Point(NamedTuple):
    """`runs` is the folder for an emulation's run folder, and None for a simulation."""

    tables: dict[str, Any]
    digests: dict[str, str]
    runs: str | None
    version: str

    @property
    def key(self) -> str:
        """Equal for points that give the same rows."""
        text = json.dumps([self.tables, self.digests, self.runs is None], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    @property
    def has_function(self) -> bool:
        """Its scheduler is a function of this process, where alone it can then be measured."""
        return isinstance(self.tables["schedule"].get("scheduler"), FunctionName)


class PointResult(NamedTuple):
    rows: list[Row]
    error: str | None = None
    bad_input: bool = False

    def checked(self) -> list[Row]:
        if self.error is not None:
            raise (BadInput if self.bad_input else RootwardError)(self.error)
        return self.rows


def make_points(scenarios: list[Scenario], runs: Path | None) -> list[Point]:
    scenarios = list(map(as_service if runs is None else as_emulation, scenarios))
    files = [[str(path) for path in input_files(scenario)] for scenario in scenarios]
    digests = {path: file_digest(path) for path in {path for named in files for path in named}}
    folder, version = None if runs is None else str(runs.absolute()), rootward_version()
    return [
        Point(to_tables(scenario), {path: digests[path] for path in named}, folder, version)
        for scenario, named in zip(scenarios, files, strict=True)
    ]


def measure(point: Point) -> PointResult:
    try:
        if point.version != rootward_version():
            raise BadInput("a worker has another version of Rootward; install this one there")
        for path, digest in point.digests.items():
            if file_digest(path) != digest:
                raise BadInput(f"{path} has changed, or differs between hosts; run again")
        scenario = from_tables(point.tables, "scenario", Path())
        if point.runs is None:
            return PointResult(_simulated(scenario))
        Path(point.runs).mkdir(parents=True, exist_ok=True)
        return PointResult(_emulated(scenario, tempfile.mkdtemp(prefix="run-", dir=point.runs)))
    except RootwardError as error:
        return PointResult([], str(error), isinstance(error, BadInput))


def measured_steps(row: Row) -> float:
    """An emulated round by the clock, in timesteps, since runs may differ in their step."""
    steps: float = row["latency_s"] * 1000 / row["step_ms"]
    return steps


def _simulated(scenario: Scenario) -> list[Row]:
    prepared, rows = prepare(scenario), []
    columns = _SIMULATED_COLUMNS
    if any(map(is_simulated, scenario.faults)):
        columns = [*columns, "attempts"]
    plan, reducers, verdict = prepared.plan, prepared.plan.reducers, _verdict(prepared)
    for record, schedule, _ in virtual_rounds(prepared, with_readings=False):
        if schedule.plan is not plan:
            plan, reducers = schedule.plan, schedule.plan.reducers
        of_plan = {"tree_nodes": len(schedule.model.network), "reducers": reducers}
        rows.append(_row(vars(record) | of_plan | verdict, columns))
    return rows


def _emulated(scenario: Scenario, folder: str) -> list[Row]:
    from emulator.emulation import emulate

    first = _FirstPlan()
    run = emulate(scenario, folder, [first])
    prepared, rows = first.prepared, []
    verdict = _verdict(prepared)
    for record in run.records:
        model, plan = prepared.in_round(record["number"])
        known = {"tree_nodes": len(model.network), "reducers": plan.reducers, "run_folder": folder}
        # Shaped links count their own bytes, which then stand in place of the model's.
        usage = model.usage(prepared.scenario, plan, record["number"])
        rows.append(_row((usage._asdict() if usage else {}) | record | known | verdict, COLUMNS))
    return rows


def _verdict(prepared: PreparedRun) -> Row:
    """What `plan` would say of the point's deadline. A point's own rounds are too few to tell."""
    scenario, model = prepared.scenario, prepared.model
    if not (scenario.schedule.deadline_s and model.step_ms):
        return {}
    drawn = simulate_plans(model.scorer(), prepared.tables, [prepared.plan])
    expected = forecast(scenario, model, *drawn)
    return {"verdict": expected and expected.verdict}


def _row(record: Record, columns: Sequence[str]) -> Row:
    """True and false become 1 and 0, whose mean in any tool is the share of rounds."""
    row = {name: record.get(name) for name in columns}
    if row["on_time"] is not None:
        row["on_time"] = int(row["on_time"])
        row["on_time_complete"] = int(row["on_time"] and row["status"] == "complete")
    return row


def by_slot(rows: Sequence[Row]) -> list[Row]:
    """The rows, and one that missed the deadline for each slot that had no round."""
    slots = []
    for row in rows:
        if row.get("on_time") is not None:
            missed = row | {"on_time": 0, "on_time_complete": 0}
            slots += [missed] * int(row.get("skipped") or 0) + [row]
        else:
            slots.append(row)
    return slots


class _FirstPlan(Observer):
    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        self.prepared = prepared


def file_digest(path: Path | str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path") from None
