"""A run's folder: its resolved scenario, its plan and its logs. See docs/logs.md."""

import contextlib
import fcntl
import itertools
import json
import os
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli_w

from basestation.common.writing import write_csv, write_text
from basestation.display.notebook import Rows, tabular
from basestation.planning.prepared import PreparedRun, broker_of
from basestation.runlog.logfile import LogFile, Record, last_record, read_log
from basestation.scenario.loading import to_tables
from node_agent.errors import BadInput
from node_agent.model.names import token

FORMAT = 1
LATENCY, TRACES, STATE = "latency.jsonl", "traces.jsonl", "run.json"
LATE, DROPPED, BACKLOG = "late.jsonl", "dropped.jsonl", "backlog.sqlite"
_OF_SLOTS = LATE, DROPPED, BACKLOG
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
    """Open for writing. `kind` is simulated, emulated or basestation; only the last resumes."""

    def __init__(self, path: Path, prepared: PreparedRun, kind: str) -> None:
        self.path, self._prepared = path, prepared
        self.state = _resumed_state(path, prepared, kind) or {
            "format": FORMAT,
            "kind": kind,
            "fingerprint": prepared.fingerprint,
            "series": secrets.randbits(52),
        }
        self.note()
        max_bytes, live = prepared.scenario.run.log_mb * 2**20, kind != "simulated"
        self.latency = LogFile(path / LATENCY, max_bytes, keep=None, durable=live)
        self.traces = LogFile(path / TRACES, max_bytes, keep=1, durable=False)
        self.last_record = last = last_record(self.latency.path)
        self.rounds_logged: int = last["number"] if last else 0
        self.write_scenario(prepared.scenario.run.step_ms)
        if not (path / "plan.csv").exists():
            prepared.write_plan(path / "plan.csv")
        if prepared.table and prepared.table.unknown:
            rows = prepared.table.unknown.by_node.items()
            write_csv(path / UNKNOWN_NODES, ("node", "rows"), rows)

    def late_logs(self) -> dict[str, LogFile]:
        """By name, the further logs of a run that completes its slots afterwards."""
        max_bytes = self._prepared.scenario.run.log_mb * 2**20
        return {name: LogFile(self.path / name, max_bytes, None, True) for name in (LATE, DROPPED)}

    def note(self, **facts: Any) -> None:
        self.state |= facts
        write_text(self.path / STATE, json.dumps(self.state, indent=2) + "\n")

    def write_scenario(self, step_ms: float | None) -> None:
        scenario, broker = self._prepared.scenario, broker_of(self._prepared.scenario)
        run = replace(
            scenario.run, step_ms=step_ms, broker=broker.url if broker else scenario.run.broker
        )
        write_text(
            self.path / "scenario.toml", tomli_w.dumps(to_tables(replace(scenario, run=run)))
        )

    def write_shards(self, folder: Path) -> None:
        """Give each node a file with its own readings of the table, and no other's."""
        folder.mkdir(exist_ok=True)
        for node in self._prepared.model.network.ids:
            shard_path(folder, node).write_bytes(self._prepared.shard(node))


def shard_path(folder: Path, node: str) -> Path:
    return folder / f"{token(node)}.readings"


@contextlib.contextmanager
def open_folder(out: Path | str | None, prepared: PreparedRun, kind: str) -> Iterator[RunFolder]:
    """The lock is the kernel's, so it goes when this process does, however that happens."""
    try:
        path = _new_folder() if out is None else Path(out)
        path.mkdir(parents=True, exist_ok=True)
        lock = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}; choose another --out") from None
    try:
        _take(lock, path)
        folder = RunFolder(path, prepared, kind)
        os.fsync(lock)
        yield folder
    finally:
        os.close(lock)


def service_logs(out: Path | str | None, name: str) -> dict[str, Path]:
    """The logs that a basestation of that name could resume, by their fingerprints."""
    folders = [Path(out)] if out else Path("runs").glob(f"{name}-{'?' * 8}")
    states = ((_read_state(path), path) for path in sorted(folders))
    return {each["fingerprint"]: path for each, path in states if each.get("kind") == "basestation"}


def stored_text(path: Path) -> str:
    """Empty if the file is gone."""
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _read_state(path: Path) -> dict[str, Any]:
    state = None
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        state = json.loads((path / STATE).read_text(encoding="utf-8"))
    return state if isinstance(state, dict) and "fingerprint" in state else {}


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


def _resumed_state(path: Path, prepared: PreparedRun, kind: str) -> dict[str, Any] | None:
    ours = [
        name
        for name in (STATE, LATENCY, TRACES, "scenario.toml", "plan.csv", UNKNOWN_NODES, *_OF_SLOTS)
        if (path / name).exists()
    ]
    if not ours:
        return None
    state = _read_state(path)
    if not kind == state.get("kind") == "basestation":
        raise BadInput(
            f"{path} already holds {ours[0]}, which a run would overwrite; choose another --out"
        )
    if state["fingerprint"] != prepared.fingerprint:
        raise BadInput(f"{path} is the log of another scenario or plan; choose another --out")
    return state
