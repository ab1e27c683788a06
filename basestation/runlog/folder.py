"""A run's folder: its resolved scenario, its plan and its logs. See docs/logs.md."""

import contextlib
import fcntl
import itertools
import logging
import os
import secrets
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli_w

from basestation.common.version import VERSION
from basestation.common.writing import write_csv
from basestation.display.notebook import Rows, tabular
from basestation.planning.prepared import PreparedRun, broker_of
from basestation.runlog.logfile import LogFile, Record, read_backwards, read_log
from basestation.runlog.stages import Stage, Stages
from basestation.runlog.state import FORMAT as STATE_FORMAT
from basestation.runlog.state import STATE, State, stored_state, write_state
from basestation.runlog.stored_stages import (
    PLAN,
    noted_stages,
    stored_stages,
    write_changes,
)
from basestation.scenario.loading import shareable_tables, to_tables
from basestation.scenario.storing import store_scenario
from node_agent.errors import BadInput
from node_agent.model.names import token

log = logging.getLogger("rootward")

# Of records.
FORMAT = 1
LATENCY, TRACES = "latency.jsonl", "traces.jsonl"
LATE, DROPPED, BACKLOG = "late.jsonl", "dropped.jsonl", "backlog.sqlite"
_OF_SLOTS = LATE, DROPPED, BACKLOG
_KINDS = "simulated", "emulated", "basestation"
_WITH_FILES = "network", "readings", "job"
UNKNOWN_NODES = "unknown_nodes.csv"


@tabular
@dataclass(frozen=True)
class Run:
    """A run, as its folder has it."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def records(self) -> list[Record]:
        shown = "round", "status", "latency_s", "predicted_s", "latency_steps", "on_time", "missing"
        return Rows(read_log(self.folder / LATENCY), columns=(*shown, "error", "result"))

    def _parts_(self) -> dict[str, object]:
        return {**vars(self), "records": self.records}


class RunFolder:
    """Open for writing. Of the kinds of run, only a basestation's resumes."""

    def __init__(self, path: Path, prepared: PreparedRun, kind: str) -> None:
        self.path, self._prepared = path, prepared
        self.state = _resumed_state(path, prepared, kind) or {
            "kind": kind,
            "fingerprint": prepared.fingerprint,
            "series": secrets.randbits(52),
        }
        stages = _stages(path, self.state, prepared) if kind == "basestation" else Stages()
        if stages:
            self.state |= {"stages": stages.as_json(), "fingerprint": stages[-1].fingerprint}
        self.note(version=VERSION)
        max_bytes, live = prepared.scenario.run.log_mb * 2**20, kind != "simulated"
        self.latency = LogFile(path / LATENCY, max_bytes, keep=None, durable=live)
        self.traces = LogFile(path / TRACES, max_bytes, keep=1, durable=False)
        self.last_record = last_round(path)
        self.rounds_logged: int = self.last_record["number"] if self.last_record else 0
        # Until a change has begun, the folder describes the stage before it.
        if not (stages and stages.successor(Stage.of(prepared))):
            self.write_scenario(prepared.scenario.run.step_ms)
            if len(stages) > 1 or not (self.last_record and (path / PLAN).exists()):
                prepared.write_plan(path / PLAN)
        if len(stages) > 1:
            write_changes(path, stages)
        if prepared.table and prepared.table.unknown:
            rows = prepared.table.unknown.by_node.items()
            write_csv(path / UNKNOWN_NODES, ("node", "rows"), rows)

    def late_logs(self) -> dict[str, LogFile]:
        """By name, the further logs of a run that completes its slots afterwards."""
        max_bytes = self._prepared.scenario.run.log_mb * 2**20
        return {name: LogFile(self.path / name, max_bytes, None, True) for name in (LATE, DROPPED)}

    def note(self, **facts: Any) -> None:
        self.state |= facts
        write_state(self.path, self.state)

    def write_scenario(self, step_ms: float | None) -> None:
        scenario = self._prepared.scenario
        scenario = replace(scenario, run=replace(scenario.run, step_ms=step_ms))
        store_scenario(shareable_tables(scenario), self.path)

    def write_shards(self, folder: Path) -> None:
        """Give each node a file with its own readings of the table, and no other's."""
        folder.mkdir(exist_ok=True)
        for node in self._prepared.model.network.ids:
            shard_path(folder, node).write_bytes(self._prepared.shard(node))


def shard_path(folder: Path, node: str) -> Path:
    return folder / f"{token(node)}.readings"


@contextlib.contextmanager
def open_folder(out: Path | str | None, prepared: PreparedRun, kind: str) -> Iterator[RunFolder]:
    try:
        path = _new_folder() if out is None else Path(out)
        path.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}; choose another --out") from None
    with locked(path) as handle:
        folder = RunFolder(path, prepared, kind)
        os.fsync(handle)
        yield folder


@contextlib.contextmanager
def locked(path: Path) -> Iterator[int]:
    """The lock is the kernel's, so it goes when this process does, however that happens."""
    lock = os.open(path, os.O_RDONLY)
    try:
        _take(lock, path)
        yield lock
    finally:
        os.close(lock)


def service_logs(out: Path | str | None, name: str) -> dict[str, Path]:
    """The logs that a basestation of that name could resume, by their fingerprints.

    Of a log that has lost its state, only the start of the fingerprint is known, or nothing.
    """
    folders = [Path(out)] if out else Path("runs").glob(f"{name}-{'?' * 8}")
    logs = {}
    for path in sorted(folders):
        state = _whole_state(path)
        if state.get("kind") == "basestation":
            logs[state["fingerprint"]] = path
        elif not state and (path / LATENCY).exists():
            logs["" if out else path.name[-8:]] = path
    return logs


def default_folder(prepared: PreparedRun) -> Path:
    """The log of that very scenario, or else the last of its name and broker, if that can go on."""
    name = prepared.scenario.run.name
    paths = sorted(Path("runs").glob(f"{name}-{'?' * 8}"), key=_written_at, reverse=True)
    states = {path: _whole_state(path) for path in paths}
    logs = [path for path in paths if states[path].get("kind") == "basestation"]
    own = Path("runs", f"{name}-{prepared.fingerprint[:8]}")
    for path in logs:
        if states[path]["fingerprint"] == prepared.fingerprint:
            return path
    broker = broker_of(prepared.scenario)
    ours = [path for path in logs if broker and states[path].get("broker") == broker.url]
    if ours and refusal(ours[0], states[ours[0]], prepared) is None:
        return ours[0]
    # A log that began with this scenario may have become another's.
    if own in logs and states[own]["format"] > 1:
        return own.with_name(f"{name}-{secrets.token_hex(4)}")
    return own


def _written_at(path: Path) -> float:
    files = (path / name for name in (STATE, LATENCY))
    return max((file.stat().st_mtime for file in files if file.exists()), default=0.0)


def refusal(path: Path, state: State, prepared: PreparedRun) -> str | None:
    """Why the log with that state cannot go on with this run, if so."""
    if state.get("fingerprint") == prepared.fingerprint:
        return None
    stages, name = stored_stages(path, state, prepared), prepared.scenario.run.name
    if state.get("name", name) != name:
        return f"another scenario, named {state['name']!r}"
    if not (stages and stages[-1].is_related_to(Stage.of(prepared))):
        return "another scenario, with other nodes or readings"
    if (last_round(path) or {}).get("number", 0) >= prepared.rounds(service=True):
        return "another scenario or plan, and has all its rounds"
    return None


def _stages(path: Path, state: State, prepared: PreparedRun) -> Stages:
    """A log that has not begun simply takes the new scenario."""
    has_begun = last_round(path) or state.keys() & {"clock", "slots"}
    present = Stage.of(prepared)
    stages = stored_stages(path, state, prepared) if has_begun else Stages([present])
    if stages and not stages.successor(present):
        # An edit of the sensor's code is no change.
        stages[-1] = replace(stages[-1], dataset=present.dataset)
    return stages


def stored_text(path: Path) -> str:
    """Empty if the file is gone."""
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _whole_state(path: Path) -> State:
    state = stored_state(path)
    is_ours = "format" in state and isinstance(state.get("fingerprint"), str)
    return state if is_ours and state.get("kind") in _KINDS else {}


def last_round(path: Path) -> Record | None:
    """A damaged line may still be JSON."""
    records = read_backwards(path / LATENCY)
    return next((each for each in records if isinstance(each.get("number"), int)), None)


def _is_named_for(path: Path, prepared: PreparedRun) -> bool:
    """As the basestation names a folder, or a deployment does."""
    fingerprint = prepared.fingerprint
    return path.name == fingerprint or path.name.endswith(f"-{fingerprint[:8]}")


def _is_log_of(path: Path, prepared: PreparedRun) -> bool:
    """Whether a folder without a state has this run's name, or else its scenario and its plan."""
    if _is_named_for(path, prepared):
        return True
    try:
        stored = tomllib.loads(stored_text(path / "scenario.toml"))
    except ValueError:
        return False
    ours = tomllib.loads(tomli_w.dumps(to_tables(prepared.scenario)))
    last = last_round(path)
    is_simulated = last and last.get("latency_s") is None
    if is_simulated or "broker" not in stored.get("run", {}):
        return False
    with tempfile.TemporaryDirectory() as scratch:
        plan = Path(scratch, "plan.csv")
        prepared.write_plan(plan)
        has_our_plan = stored_text(plan) == stored_text(path / "plan.csv")
    return has_our_plan and _deciding(stored) == _deciding(ours)


def _deciding(tables: dict[str, Any]) -> list[Any]:
    """The parts of a scenario that cannot change within a log."""
    network, readings, job = (_unplaced(tables.get(name, {})) for name in _WITH_FILES)
    jobs = list(map(_unplaced, tables.get("jobs", ())))
    source = "sensor" if "sensor" in readings else readings
    run = {key: tables.get("run", {}).get(key) for key in ("timing", "name")}
    return [source, run, tables.get("seed"), network, job, jobs]


def _unplaced(table: dict[str, Any]) -> dict[str, Any]:
    """A stored scenario names its own copies of files."""
    paths = table.keys() & {"file", "reducer"}
    return table | {key: Path(table[key]).name for key in paths}


def _take(lock: int, path: Path) -> None:
    # `watch` holds the lock for an instant, to see whether a run is going on.
    for _ in range(10):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise BadInput(f"{path} is in use by a running Rootward; stop that one first")


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for count in itertools.count(1):
        path = Path("runs", stamp if count == 1 else f"{stamp}-{count}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


def _resumed_state(path: Path, prepared: PreparedRun, kind: str) -> State | None:
    ours = [
        name
        for name in (STATE, LATENCY, TRACES, "scenario.toml", "plan.csv", UNKNOWN_NODES, *_OF_SLOTS)
        if (path / name).exists()
    ]
    if not ours:
        return None
    state = _whole_state(path)
    if not state and kind == "basestation":
        stages = noted_stages(path, state)
        if stages or _is_log_of(path, prepared):
            log.warning("%s is damaged or gone; the log goes on from its records", path / STATE)
            # The slots' clock finds the series again, or begins another.
            fingerprint = stages[-1].fingerprint if stages else prepared.fingerprint
            state = {"format": STATE_FORMAT, "kind": kind, "fingerprint": fingerprint}
    if not kind == state.get("kind") == "basestation":
        raise BadInput(
            f"{path} already holds {ours[0]}, which a run would overwrite; choose another --out"
        )
    # Format 1 has no check, so its fingerprint may be the damaged one.
    if state["format"] == 1 and _is_named_for(path, prepared):
        state["fingerprint"] = prepared.fingerprint
    if why := refusal(path, state, prepared):
        raise BadInput(f"{path} is the log of {why}; choose another --out")
    return state
