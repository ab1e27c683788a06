"""The basestation as a long-running service, for agents that are started anywhere."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from basestation.common.text import listed
from basestation.planning.prepared import PreparedRun, broker_of
from basestation.rounds.basestation import Basestation
from basestation.rounds.feeding import Feeder
from basestation.rounds.loop import RoundLoop
from basestation.rounds.observer import Observer
from basestation.rounds.publishing import is_answering
from basestation.runlog import succession
from basestation.runlog.folder import Run, RunFolder, default_folder, open_folder
from basestation.runlog.kept_reducers import keep_reducers
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from node_agent.protocol.topics import Topics
from node_agent.runtime.event_loop import run

log = logging.getLogger("rootward")

WAIT_S = 60.0
# Agents that are running have answered by the first notice.
_FIRST_NOTICE_S, _NEXT_NOTICE_S = 2.0, 5.0


def serve(
    prepared: PreparedRun,
    out: Path | str | None = None,
    observers: Sequence[Observer] = (),
    wait_s: float = WAIT_S,
) -> Run:
    """Run rounds until they are done or this is interrupted.

    The scenario resumes its log, also after a change. A new log's first round waits up to `wait_s`
    for the agents.
    """
    broker, topics = broker_of(prepared.scenario), Topics(prepared.scenario.run.name)
    if broker is None:
        raise BadInput("[run] the basestation needs a broker; give --broker mqtt://host:port")
    out = out or default_folder(prepared)
    feeder = Feeder(prepared)
    if former := succession.with_former_period(Path(out), prepared):
        log.info("before the period becomes 0, the readings that %s is owed are collected", out)
        run(_refuse_rival(broker, topics))
        run(_collect(Path(out), former, broker, topics))
    with open_folder(out, prepared, "basestation") as folder, feeder:
        folder.note(broker=broker.url, name=topics.name)
        if folder.rounds_logged >= prepared.rounds(service=True):
            log.info("%s already holds all %d rounds", folder.path, folder.rounds_logged)
            feeder.catch_up(folder)
        else:
            run(_serve(prepared, folder, broker, topics, [feeder, *observers], wait_s))
    return Run(folder.path)


async def _serve(
    prepared: PreparedRun,
    folder: RunFolder,
    broker: Broker,
    topics: Topics,
    observers: list[Observer],
    wait_s: float,
) -> None:
    await _refuse_rival(broker, topics)
    if earlier := succession.predecessor(folder):
        if stored := succession.stored_run(earlier, prepared):
            log.info("before a new log begins, the readings that %s is owed are collected", earlier)
            await _collect(earlier, stored, broker, topics)
            succession.end_log(earlier)
        else:
            succession.abandon(earlier)
    succession.begin_log(folder, prepared)
    if prepared.config.source == "sensor":
        keep_reducers(prepared)
    await _run(prepared, folder, broker, topics, observers, wait_s)


async def _refuse_rival(broker: Broker, topics: Topics) -> None:
    if await is_answering(broker, topics):
        raise BadInput(
            f"a basestation named {topics.name!r} is running on {broker.url}; stop it, or give "
            "this one and its agents another --name"
        )


async def _collect(path: Path, prepared: PreparedRun, broker: Broker, topics: Topics) -> None:
    """Afterwards, the log in that folder is owed nothing, and its nodes have stopped reading."""
    with open_folder(path, prepared, "basestation") as folder, Feeder(prepared) as feeder:
        await _run(prepared, folder, broker, topics, [], 0.0, ends_log=True)
        feeder.catch_up(folder)


async def _run(
    prepared: PreparedRun,
    folder: RunFolder,
    broker: Broker,
    topics: Topics,
    observers: list[Observer],
    wait_s: float,
    ends_log: bool = False,
) -> None:
    shards = folder.path / "readings"
    if prepared.table:
        folder.write_shards(shards)
        log.info("each agent needs its own file from %s, as --readings", shards)
    basestation = Basestation(prepared, folder, broker, topics, shards)
    async with basestation.connected():
        log.info(
            "logging to %s from round %d; results on %s",
            folder.path,
            folder.rounds_logged + 1,
            topics.results,
        )
        for observer in observers:
            observer.began(prepared, folder)
        seconds = prepared.scenario.run.patience if folder.rounds_logged else wait_s
        loop = RoundLoop(prepared, folder, basestation, observers, ends_log)
        await loop.run(lambda: _wait_for_agents(basestation, seconds))


async def _wait_for_agents(basestation: Basestation, seconds: float) -> None:
    async with asyncio.TaskGroup() as tasks:
        naming = tasks.create_task(_name_absent(basestation, seconds))
        absent = await basestation.wait_for_agents(seconds)
        naming.cancel()
    if absent:
        log.warning("starting without %s", listed(absent))


async def _name_absent(basestation: Basestation, seconds: float) -> None:
    named, waited, pause = list[str](), 0.0, _FIRST_NOTICE_S
    while (left := seconds - (waited := waited + pause)) >= 1:
        await asyncio.sleep(pause)
        if (absent := basestation.coordinator.roster.absent()) and absent != named:
            log.info("waiting up to %.0f s more for node %s", left, listed(absent))
        named, pause = absent, _NEXT_NOTICE_S
