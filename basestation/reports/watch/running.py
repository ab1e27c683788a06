"""Finds the run that is writing to a folder, and its broker."""

import fcntl
import logging
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from basestation.runlog.folder import STATE
from basestation.runlog.history import read_state
from basestation.scenario.loading import load_scenario, override
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker, parse_broker
from node_agent.protocol.topics import Topics

# Long enough for a run that was started a moment before its watcher.
PATIENCE_S = 5.0


class LiveRun(NamedTuple):
    folder: Path
    broker: Broker
    topics: Topics


def is_running(folder: Path) -> bool:
    """A run locks its folder before it writes run.json, so no new run meets this probe."""
    if not (folder / STATE).exists():
        return False
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(handle)
    return False


def find_live_run(folder: Path | None = None, **access: Any) -> LiveRun:
    """The run in that folder, or the newest under runs/. `access` overrides its credentials."""
    deadline = time.monotonic() + PATIENCE_S
    while (found := _newest_live(folder)) is None:
        ended = folder and (folder / STATE).exists() and not is_running(folder)
        if ended or time.monotonic() > deadline:
            problem = f"no run is going on {f'in {folder}' if folder else 'under runs/'}"
            raise BadInput(
                f"{problem}; use `rootward report` for one that has ended, "
                "or give --broker and --name for one on another host"
            )
        time.sleep(0.1)
    if folder is None:
        logging.getLogger("rootward").info("run folder: %s", found)
    state, scenario = read_state(found), load_scenario(found / "scenario.toml")
    scenario = override(scenario, username=state.username, password_file=state.password_file)
    keys = override(scenario, **access).run
    files = keys.password_file, keys.ca_file, keys.cert_file, keys.key_file
    broker = parse_broker(state.broker, keys.username, *files)
    return LiveRun(found, broker, Topics(state.name))


def _newest_live(folder: Path | None) -> Path | None:
    folders = [folder] if folder else Path("runs").glob("*")
    live = [each for each in folders if is_running(each) and read_state(each).broker]
    return max(live, key=lambda each: (each / STATE).stat().st_mtime, default=None)
