"""A scenario on real agents and a real broker, all on this machine."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from basestation.common.text import listed
from basestation.planning.prepared import PreparedRun, broker_of, prepare
from basestation.rounds.basestation import Basestation
from basestation.rounds.loop import Observer, RoundLoop
from basestation.runlog.folder import Run, RunFolder, open_folder
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_emulation
from emulator.agents.fleet import Fleet, worker_count
from emulator.agents.injection import Injector, check_faults
from emulator.broker import PrivateBroker
from emulator.children import Children, allow_files, own_children
from emulator.summary import EmulationSummary, Summarizer
from node_agent.errors import RootwardError
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import check_broker
from node_agent.protocol.topics import Topics
from node_agent.runtime.event_loop import run

log = logging.getLogger("rootward")

MAX_AGENTS = 20_000
_CONNECT_S = 60


@dataclass(frozen=True)
class Emulation(Run):
    summary: EmulationSummary


def emulate(
    scenario: Scenario, out: Path | str | None = None, observers: Sequence[Observer] = ()
) -> Emulation:
    """Run the scenario's rounds into a new run folder. No process outlives the call."""
    scenario = as_emulation(scenario)
    theirs = broker_of(scenario)
    # Two runs on one broker must share neither topics nor client ids.
    topics = Topics(f"{Topics(scenario.run.name).name[:40]}-{secrets.token_hex(5)}")
    if theirs:
        run(check_broker(theirs, topics.client_id("check")))
    prepared = prepare(scenario, MAX_AGENTS, apart=True)
    check_faults(prepared, private_broker=theirs is None)
    agents = len(prepared.model.network)
    if theirs:
        allow_files(math.ceil(agents / max(1, worker_count(prepared))), "use more --workers")
    else:
        allow_files(agents, "use fewer nodes")
    summarizer = Summarizer()
    with open_folder(out, prepared, "emulated") as folder, own_children() as children:
        run(_emulate(prepared, folder, children, theirs, topics, [*observers, summarizer]))
    return Emulation(folder.path, summarizer.summary())


async def _emulate(
    prepared: PreparedRun,
    folder: RunFolder,
    children: Children,
    broker: Broker | None,
    topics: Topics,
    observers: list[Observer],
) -> None:
    for observer in observers:
        observer.began(prepared, folder)
    began, private = time.monotonic(), None
    if broker is None:
        private = PrivateBroker(children, prepared.scenario.run.broker, prepared.config.max_message)
        await private.start()
        broker = private.address
        # For `watch`. Run folders get shared, so this one only says where the password is.
        folder.note(username=broker.username, password_file=str(private.password_file))
    folder.note(broker=broker.url, name=topics.name)
    if prepared.table:
        folder.write_shards(children.scratch)
    basestation = Basestation(prepared, folder, broker, topics, children.scratch)
    fleet = Fleet(prepared, children, private, broker, topics.name, folder.path.absolute())
    async with basestation.connected(), asyncio.TaskGroup() as tasks:
        tending = tasks.create_task(fleet.run())
        if absent := await basestation.wait_for_agents(
            _CONNECT_S + len(prepared.model.network) / 50
        ):
            raise RootwardError(
                f"agents {listed(absent)} did not connect to {broker.url}; "
                "check the broker's limit on connections"
            )
        log.info(
            "%d agents in %d workers connected to %s in %.2f s; scheduler %s, %s timing",
            *(
                len(prepared.model.network),
                worker_count(prepared),
                private.name if private else broker.url,
            ),
            *(
                time.monotonic() - began,
                prepared.scenario.schedule.scheduler,
                prepared.config.timing,
            ),
        )
        injector = Injector(prepared, fleet, basestation.root.peer, tasks)
        await RoundLoop(prepared, folder, basestation, [injector, *observers]).run()
        injector.stop()
        tending.cancel()
    if late := len(prepared.scenario.faults) - injector.struck:
        log.warning("%d of the faults were timed for after the run's end, and never struck", late)
