"""Finds a live run, and follows its basestation through its broker."""

import asyncio
import contextlib
import fcntl
import logging
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.live import Live

from basestation.reports.watch import display
from basestation.reports.watch.state import Event, StatusMessage, WatchState
from basestation.rounds.printing import printable
from basestation.rounds.publishing import STATUS_PERIOD_S
from basestation.runlog.history import read_state
from basestation.runlog.reader import RoundLine
from basestation.runlog.state import STATE
from basestation.scenario.loading import load_scenario, override
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker, parse_broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.topics import Topics
from node_agent.runtime.event_loop import run

# Long enough for a run that was started a moment before its watcher.
PATIENCE_S = 5.0
_FRAME_S = 0.2
_MAX_LINE = 1000

Show = Callable[[WatchState, list[Event]], None]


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
    if state.links:
        raise BadInput(
            f"{found} runs on {state.links} links, whose brokers nothing outside can reach; "
            f"use `rootward report {found}`, which also reads a run that is going on"
        )
    scenario = override(scenario, username=state.username, password_file=state.password_file)
    keys = override(scenario, **access).run
    files = keys.password_file, keys.ca_file, keys.cert_file, keys.key_file
    broker = parse_broker(state.broker, keys.username, *files)
    return LiveRun(found, broker, Topics(state.name))


def _newest_live(folder: Path | None) -> Path | None:
    folders = [folder] if folder else Path("runs").glob("*")
    live = [each for each in folders if is_running(each) and read_state(each).name]
    return max(live, key=lambda each: (each / STATE).stat().st_mtime, default=None)


def watch(broker: Broker, topics: Topics, running: Callable[[], bool] | None = None) -> None:
    """Show the run until Ctrl-C, or until `running` says that it is over.

    A terminal gets a live view, and a pipe a line for each event.
    """
    title = f"Watching {topics.name} at {broker.url}"
    with (_live if sys.stdout.isatty() else _lines)(title) as show:
        try:
            state = run(_follow(broker, topics, running, show))
        except KeyboardInterrupt:
            return
    print(state.ending(), flush=True)


async def _follow(
    broker: Broker, topics: Topics, running: Callable[[], bool] | None, show: Show
) -> WatchState:
    state, news = WatchState(time.monotonic()), list[Event]()

    def hear(topic: str, payload: bytes) -> None:
        kind = StatusMessage if topic == topics.status else RoundLine
        news.extend(state.hear(kind, payload, time.monotonic()))

    client_id = topics.client_id(f"watch-{secrets.token_hex(4)}")
    session = MqttSession(broker, client_id, [topics.status, topics.results], hear)
    # An emulation takes its broker with it when it ends, which is no cause for a warning.
    log = None if running else logging.getLogger("rootward")
    async with asyncio.TaskGroup() as tasks:
        listening, going = tasks.create_task(session.run(must_connect=True, log=log)), True
        asked_at = 0.0
        while going:
            going = running is None or running()
            if time.monotonic() - asked_at >= STATUS_PERIOD_S:
                session.publish(topics.watch, b"")
                asked_at = time.monotonic()
            await asyncio.sleep(_FRAME_S)
            show(state, news + (state.tick(time.monotonic()) if going else state.end()))
            news.clear()
        listening.cancel()
    return state


@contextlib.contextmanager
def _lines(title: str) -> Iterator[Show]:
    def show(state: WatchState, news: list[Event]) -> None:
        for text, at in news:
            print(at or time.strftime("%H:%M:%S"), printable(text[:_MAX_LINE]), flush=True)

    logging.getLogger("rootward").info(title)
    yield show


@contextlib.contextmanager
def _live(title: str) -> Iterator[Show]:
    console = Console()
    with Live(console=console, auto_refresh=False) as live:
        yield lambda state, news: live.update(
            display.draw(state, title, time.monotonic(), console.width), refresh=True
        )
