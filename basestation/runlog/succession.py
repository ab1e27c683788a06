"""Finds the log that a new one takes the place of, and what is needed to end it.

A log that loses its period has no more late rounds, and so is ended in the same way first.

Agents follow one log at a time, so what that log is owed must be collected before they hear of the
next. Its scenario's files may have changed by then, so a service's folder has its packed run.

Folders are copied and handed on. A copy is owed nothing by these agents, and a packed run names
code to run and brokers to log in to, so one is used only if it is the very file that was written.
"""

import contextlib
import logging
import math
import os
import time
import tomllib
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from basestation.common.writing import write_bytes
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import PreparedRun, digest_of
from basestation.runlog.books import Books
from basestation.runlog.folder import (
    BACKLOG,
    DROPPED,
    LATE,
    LATENCY,
    RunFolder,
    last_round,
    locked,
    refusal,
    stored_text,
)
from basestation.runlog.logfile import LogFile, Record
from basestation.runlog.state import STATE, stored_state, write_state
from basestation.runlog.stored_stages import stored_stages
from basestation.scenario.keys import SERVICE_PERIOD_S, OutputsKeys
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

PACKED = "service.packed"
SUCCEEDED = "a new log began, or the period became 0, before they could be collected"
_ACCESS = "broker", "username", "password_file", "ca_file", "cert_file", "key_file"


def begin_log(folder: RunFolder, prepared: PreparedRun) -> None:
    """From now on, the agents follow this log."""
    packed, scenario = folder.path / PACKED, prepared.scenario
    if prepared.config.source == "sensor" and scenario.run.period != 0:
        # The broker's URL may hold a password.
        run = replace(scenario.run, broker=None)
        write_bytes(packed, pack_run(replace(prepared, scenario=replace(scenario, run=run))))
        # No archive or copy can set this time.
        folder.state["packed_at"] = str(packed.stat().st_ctime_ns)
    else:
        packed.unlink(missing_ok=True)
    folder.note(ended=False, place=_place(folder.path))


def predecessor(folder: RunFolder) -> Path | None:
    """The log beside this one that its agents last followed, if that may be owed readings."""
    if folder.last_record and not folder.state.get("ended"):
        return None
    others = [path for path in folder.path.parent.glob("*") if _is_kin(path, folder)]
    path = max(others, key=_likelihood, default=None)
    if path is None or not ((path / PACKED).exists() or (path / BACKLOG).exists()):
        return None
    state = stored_state(path)
    has_period = _run_keys(path).get("period") != 0
    if state.get("ended") or not has_period or last_round(path) is None:
        return None
    if state.get("broker") != folder.state["broker"]:
        log.warning("%s had another broker, so any readings that it is owed are left out", path)
        return None
    if _is_copy(path):
        log.warning("%s is a copy, so any readings that it is owed are left out", path)
        return None
    return path


def stored_run(path: Path, successor: PreparedRun) -> PreparedRun | None:
    """That log's run, with today's sensor and credentials.

    None if that cannot be read or trusted, or has had all its rounds.
    """
    state = stored_state(path)
    try:
        if str((path / PACKED).stat().st_ctime_ns) != state.get("packed_at"):
            return None
        stored = unpack_run(path / PACKED)
    except (BadInput, OSError):
        return None
    rounds = (last_round(path) or {}).get("number", 0)
    is_damaged = stored.fingerprint != state.get("fingerprint")
    if is_damaged or rounds >= stored.rounds(service=True):
        return None
    scenario, new = stored.scenario, successor.scenario
    run = replace(scenario.run, **{key: getattr(new.run, key) for key in _ACCESS})
    # A database that is new with the successor is not to get this log's history.
    outputs = new.outputs if new.outputs.influxdb == scenario.outputs.influxdb else OutputsKeys()
    scenario = replace(scenario, run=run, outputs=outputs)
    if not new.readings.sensor:
        return replace(stored, scenario=scenario)
    scenario = replace(scenario, readings=replace(scenario.readings, sensor=new.readings.sensor))
    return replace(stored, scenario=scenario, sensor_digest=successor.sensor_digest)


def with_former_period(path: Path, prepared: PreparedRun) -> PreparedRun | None:
    """If that log is to go on without the period that it had, and so without late rounds."""
    if prepared.scenario.run.period != 0 or prepared.config.source != "sensor":
        return None
    state, last = stored_state(path), last_round(path)
    if last is None or state.get("ended") or refusal(path, state, prepared):
        return None
    period = _run_keys(path).get("period", SERVICE_PERIOD_S)
    if not (period and state.get("kind") == "basestation"):
        return None
    if last["number"] >= prepared.rounds(service=True):
        return None
    run = replace(prepared.scenario.run, period=period)
    return replace(prepared, scenario=replace(prepared.scenario, run=run))


def end_log(path: Path) -> None:
    write_state(path, stored_state(path) | {"ended": True})
    (path / PACKED).unlink(missing_ok=True)


def abandon(path: Path) -> None:
    """End a log whose rounds cannot be run again, and log all that it is owed as dropped."""
    with locked(path):
        logs = {
            name: LogFile(path / name, math.inf, None, True) for name in (LATENCY, LATE, DROPPED)
        }
        last = last_round(path) or {}
        stages, dropped = stored_stages(path, stored_state(path), None), []
        if not stages:
            log.warning("%s is damaged, so any readings that it is owed are left out", path)
            return end_log(path)

        def write(name: str, line: Record) -> None:
            logs[name].append(line)
            if name == DROPPED:
                dropped.append(line)

        with contextlib.closing(Books(path, stages, logs, write)) as books:
            books.owe_through(_current_slot(path, last))
            books.give_up_all(SUCCEEDED)
        end_log(path)
    if dropped:
        log.warning("readings that %s is owed cannot be collected; see its %s", path, DROPPED)


def _current_slot(path: Path, last: Record) -> int:
    """By the wall clock. 0 if the log has all its rounds, or does not say."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        keys = _run_keys(path)
        if last["number"] < keys.get("rounds", math.inf):
            elapsed_s = time.time() - datetime.fromisoformat(last["slot_at"]).timestamp()
            return int(last["slot"] + elapsed_s // keys.get("period", SERVICE_PERIOD_S))
    return 0


def _run_keys(path: Path) -> dict[str, Any]:
    """With which the log was last run."""
    with contextlib.suppress(ValueError):
        return dict(tomllib.loads(stored_text(path / "scenario.toml")).get("run", {}))
    return {}


def _is_kin(path: Path, folder: RunFolder) -> bool:
    """Another user's log is not ours to end, and may name code that is not ours to run."""
    with contextlib.suppress(OSError, BadInput):
        if not path.is_symlink() and path.stat().st_uid == os.geteuid():
            state, ours = stored_state(path), folder.state
            is_ours = path.samefile(folder.path) or state.get("series") == ours.get("series")
            return not is_ours and all(state.get(key) == ours[key] for key in ("kind", "name"))
    return False


def _likelihood(path: Path) -> tuple[bool, bool, float]:
    """That the agents last followed this log. Only one that has not ended has a packed run."""
    files = (path / name for name in (STATE, LATENCY))
    written_at = max((file.stat().st_mtime for file in files if file.exists()), default=0.0)
    return not _is_copy(path), (path / PACKED).exists(), written_at


def _place(path: Path) -> list[str]:
    """A folder that is renamed keeps its inode, and one that is restored keeps its path."""
    return [str(path.stat().st_ino), digest_of(bytes(path.resolve()))]


def _is_copy(path: Path) -> bool:
    """Format 1 does not say where it was written."""
    written_in = stored_state(path).get("place")
    return isinstance(written_in, list) and not any(each in written_in for each in _place(path))
