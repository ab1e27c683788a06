"""The basestation as a long-running service, for agents that are started anywhere."""

import logging
from collections.abc import Sequence
from pathlib import Path

from basestation.rounds.folder import Run, RunFolder, open_folder
from basestation.rounds.publishing import is_answering
from basestation.rounds.series import Observer, Series
from basestation.rounds.setup import Setup, broker_of
from basestation.rounds.station import Station
from basestation.scenario.cells import listed
from basestation.scenario.faults import note_left_out
from node_agent.broker import Broker
from node_agent.errors import BadInput
from node_agent.running import run
from node_agent.topics import Topics

log = logging.getLogger("rootward")

WAIT_S = 60.0


def serve(
    setup: Setup,
    out: Path | str | None = None,
    observers: Sequence[Observer] = (),
    wait_s: float = WAIT_S,
) -> Run:
    """Run rounds until they are done or this is interrupted. The same setup resumes its log.

    A new log's first round waits up to `wait_s` for the agents.
    """
    broker, topics = broker_of(setup.scenario), Topics(setup.scenario.run.name)
    if broker is None:
        raise BadInput("[run] the basestation needs a broker; give --broker mqtt://host:port")
    note_left_out(setup.scenario.faults)
    out = out or Path("runs", f"{topics.name}-{setup.fingerprint[:8]}")
    with open_folder(out, setup, "basestation") as folder:
        folder.note(broker=broker.url, name=topics.name)
        if folder.rounds_logged >= setup.rounds(service=True):
            log.info("%s already holds all %d rounds", folder.path, folder.rounds_logged)
        else:
            run(_serve(setup, folder, broker, topics, list(observers), wait_s))
    return Run(folder.path)


async def _serve(
    setup: Setup,
    folder: RunFolder,
    broker: Broker,
    topics: Topics,
    observers: list[Observer],
    wait_s: float,
) -> None:
    if await is_answering(broker, topics):
        raise BadInput(
            f"a basestation named {topics.name!r} is running on {broker.url}; stop it, or give "
            "this one and its agents another --name"
        )
    shares = folder.path / "readings"
    if setup.table:
        folder.write_shares(shares)
        log.info("each agent needs its own file from %s, as --readings", shares)
    station = Station(setup, folder, broker, topics, shares)
    async with station.connected():
        log.info(
            "logging to %s from round %d; results on %s",
            folder.path,
            folder.rounds_logged + 1,
            topics.results,
        )
        for observer in observers:
            observer.began(setup, folder)
        patience = setup.scenario.run.patience
        if absent := await station.muster(patience if folder.rounds_logged else wait_s):
            log.warning("starting without %s", listed(absent))
        await Series(setup, folder, station, observers).run()
