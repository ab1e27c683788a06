"""One point of an experiment: a scenario, simulated or emulated, and a row for each round.

A point and its result are plain JSON data, so any process or host can take it, unless its
scheduler was given as a function.
"""

import hashlib
import itertools
import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.inputs import input_files
from basestation.planning.prepared import PreparedRun, prepare
from basestation.planning.usage import Usage, usage_of
from basestation.rounds.loop import Observer
from basestation.rounds.virtual_faults import VirtualRun, note_unsimulated, simulated_faults
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record
from basestation.runlog.records import is_on_time
from basestation.runlog.schema import Round
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_emulation, from_tables, to_tables
from basestation.scenario.scheduler_spec import FunctionName
from emulator.experiments.versions import rootward_version
from node_agent.errors import BadInput, RootwardError

Row = dict[str, Any]

# Fields of a Round, but for `tree_nodes`, `reducers` and `run_folder`.
COLUMNS = (
    *("round", "status", "tree_nodes", "reducers", "latency_steps", "predicted_steps"),
    *("latency_s", "predicted_s", "step_ms", "attempts", "messages", "bytes", "run_folder"),
    *Usage._fields,
    "on_time",
)
_MEASURED_COLUMNS = ("latency_s", "attempts", "messages", "bytes", "run_folder")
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
    if runs is None:
        for scenario in {each.faults: each for each in scenarios}.values():
            note_unsimulated(scenario, "--emulate")
    scenarios = scenarios if runs is None else list(map(as_emulation, scenarios))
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
    prepared = prepare(scenario)
    if simulated_faults(scenario):
        return _under_faults(prepared)
    numbers, step_ms = range(1, int(prepared.rounds()) + 1), prepared.model.step_ms
    scorer, plan = prepared.model.scorer(), prepared.plan
    runs = [scorer.predict(plan, numbers)] if prepared.table is None else []
    runs = runs or [scorer.with_units(prepared.units(n)).predict(plan, [n]) for n in numbers]
    each = [steps for run in runs for steps in run[0]]
    network = prepared.model.network
    usages = [_as_row(usage_of(scenario, network, [done])) for run in runs for done in run[1]]
    records = (
        Round(
            round=prepared.label(number),
            status="partial" if _lacks_readings(prepared, number, network) else "complete",
            latency_steps=steps,
            predicted_steps=steps,
            predicted_s=step_ms and steps * step_ms / 1000,
            step_ms=step_ms,
            **(usage or {}),
        )
        for number, steps, usage in itertools.zip_longest(numbers, each, usages)
    )
    judged = (_judged(prepared, record) for record in records)
    return _rows(judged, _SIMULATED_COLUMNS, _of_plan(prepared.plan))


def _under_faults(prepared: PreparedRun) -> list[Row]:
    run, step_ms, rows = VirtualRun(prepared), prepared.model.step_ms, []
    for number in range(1, int(prepared.rounds()) + 1):
        met = run.round(number)
        model, plan = met.schedule
        record = Round(
            round=prepared.label(number),
            status="partial" if _lacks_readings(prepared, number, model.network) else "complete",
            attempts=met.attempts,
            latency_steps=met.steps,
            predicted_steps=met.predicted_steps,
            predicted_s=step_ms and (met.predicted_steps or 0) * step_ms / 1000,
            step_ms=step_ms,
            **_as_row(model.usage(prepared.scenario, plan, number)),
        )
        shared = _of_plan(plan) | {"attempts": met.attempts}
        rows += _rows([_judged(prepared, record)], _SIMULATED_COLUMNS, shared)
    return rows


def _judged(prepared: PreparedRun, record: Round) -> Record:
    return vars(record) | {"on_time": is_on_time(prepared, record)}


def _lacks_readings(prepared: PreparedRun, number: int, tree: Network) -> bool:
    if len(tree) == len(prepared.model.network) and not tree.outside:
        return False
    jobs = prepared.counts_by_job(number) or ()
    return any(count for job in jobs for node, count in job.items() if node not in tree.index)


def _emulated(scenario: Scenario, folder: str) -> list[Row]:
    from emulator.emulation import emulate

    first = _FirstPlan()
    run = emulate(scenario, folder, [first])
    prepared, records = first.prepared, []
    for record in run.records:
        # Shaped links count their own bytes, which then stand in place of the model's.
        model, plan = prepared.in_round(record["number"])
        records.append(_as_row(model.usage(prepared.scenario, plan, record["number"])) | record)
    return _rows(records, COLUMNS, _of_plan(prepared.plan) | {"run_folder": folder})


def _as_row(usage: Usage | None) -> Row:
    return usage._asdict() if usage else {}


def _rows(records: Iterable[Record], columns: Sequence[str], shared: Row) -> list[Row]:
    """True and false become 1 and 0, whose mean in any tool is the share of rounds."""
    rows = ({name: record.get(name) for name in columns} | shared for record in records)
    return [{k: int(v) if isinstance(v, bool) else v for k, v in row.items()} for row in rows]


def _of_plan(plan: Plan) -> Row:
    return {"tree_nodes": len(plan.roles), "reducers": plan.reducers}


class _FirstPlan(Observer):
    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        self.prepared = prepared


def file_digest(path: Path | str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path") from None
