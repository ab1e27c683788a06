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
from basestation.rounds.loop import RoundLoop
from basestation.rounds.observer import Observer
from basestation.runlog.folder import Run, RunFolder, open_folder
from basestation.scenario.job_list import own_reducers
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_emulation
from basestation.scenario.unused import note_unused
from emulator.agents.fleet import Fleet, worker_count
from emulator.agents.injection import Injector, check_faults
from emulator.agents.replaying import Replayer
from emulator.broker import PrivateBroker
from emulator.brokers import Owners, broker_owners, start_brokers, with_brokers
from emulator.children import Children, allow_files, own_children
from emulator.shaped import testbed as shaped
from emulator.shaped.links import Links
from emulator.shaped.stretching import StretchingExecutor, TimingExecutor
from emulator.summary import EmulationSummary, Summarizer
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import check_broker
from node_agent.protocol.topics import Topics
from node_agent.runtime.event_loop import run

log = logging.getLogger("rootward")

MAX_AGENTS = 20_000
_CONNECT_S = 60


@dataclass(frozen=True, repr=False)
class Emulation(Run):
    summary: EmulationSummary


def emulate(
    scenario: Scenario,
    out: Path | str | None = None,
    observers: Sequence[Observer] = (),
    *,
    links: Links | None = None,
) -> Emulation:
    """Run the scenario's rounds into a new run folder. No process outlives the call.

    In a scenario with shaped or ns-3's links, `links` takes the place of the emulator's own.
    """
    scenario = as_emulation(scenario)
    is_shaped = scenario.run.real_links
    if is_shaped:
        shaped.check_scenario(scenario)
    elif links:
        raise BadInput('links of your own need a scenario with links = "shaped"')
    most = shaped.MAX_NODES if is_shaped else MAX_AGENTS
    if scenario.run.links == "ns3":
        # It loads SciPy, which other emulations are spared.
        from emulator.ns3.links import MAX_RADIOS, Ns3Links

        links, most = links or Ns3Links(scenario), MAX_RADIOS
    theirs = broker_of(scenario)
    topics = Topics(scenario.run.name)
    if theirs:
        # Two runs on one broker must share neither topics nor client ids.
        topics = Topics(f"{topics.name[:40]}-{secrets.token_hex(5)}")
        run(check_broker(theirs, topics.client_id("check")))
    prepared = prepare(scenario, most, apart=True)
    note_unused("emulation", [scenario], prepared.scenario.schedule.scheduler)
    owners = broker_owners(prepared)
    check_faults(prepared, theirs is None, owners)
    agents = len(prepared.model.network)
    if theirs:
        allow_files(math.ceil(agents / max(1, worker_count(prepared))), "use more --workers")
    else:
        # With a broker at each parent, an agent has up to three connections.
        allow_files(3 * agents if owners else agents, "use fewer nodes")
    summarizer = Summarizer()
    with own_children() as children:
        testbed = shaped.Testbed(prepared, children, links) if is_shaped else None
        everyone = [*([testbed] if testbed else []), *observers, summarizer]
        with open_folder(out, prepared, "emulated") as folder:
            run(_emulate(prepared, folder, children, theirs, topics, everyone, owners, testbed))
    summary = summarizer.summary()._replace(calibrated=scenario.job.reading_s is not None)
    if testbed:
        kept_up = 2 * testbed.held_up <= testbed.rounds
        # A packet's lag would be its time on the link, which is no fault of the host's.
        summary = summary._replace(kept_up=kept_up, shaped=True, lag_p50_ms=None, lag_p99_ms=None)
    return Emulation(folder.path, summary)


async def _emulate(
    prepared: PreparedRun,
    folder: RunFolder,
    children: Children,
    broker: Broker | None,
    topics: Topics,
    observers: list[Observer],
    owners: Owners,
    testbed: shaped.Testbed | None,
) -> None:
    began, private = time.monotonic(), {}
    if broker is None:
        private = await start_brokers(prepared, children, owners, testbed)
        broker = private[0].address
    prepared = with_brokers(prepared, {node: private[node].address.url for node in owners})
    for observer in observers:
        observer.began(prepared, folder)
    if testbed:
        # The brokers' addresses mean nothing outside, and must not be tried there.
        folder.note(links=prepared.scenario.run.links, name=topics.name)
    else:
        if private:
            # For `watch`. Run folders get shared, so this one only says where the password is.
            folder.note(username=broker.username, password_file=str(private[0].password_file))
        folder.note(broker=broker.url, name=topics.name)
    if prepared.table:
        folder.write_shards(children.scratch)
    timing = TimingExecutor(own_reducers(prepared.scenario))
    stretching = (
        StretchingExecutor(timing, testbed.slowdown(0), testbed.holdups) if testbed else None
    )
    basestation = Basestation(prepared, folder, broker, topics, children.scratch, stretching)
    fleet = Fleet(prepared, children, private, broker, topics.name, folder.path.absolute(), testbed)
    async with timing, basestation.connected(), asyncio.TaskGroup() as tasks:
        tending = [tasks.create_task(fleet.run())]
        if testbed:
            routing = testbed.keep_routes(lambda: basestation.coordinator.tree)
            tending.append(tasks.create_task(routing))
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
                _named(private) if private else broker.url,
            ),
            *(
                time.monotonic() - began,
                prepared.scenario.schedule.scheduler,
                prepared.config.timing,
            ),
        )
        injector = Injector(prepared, fleet, basestation.root.peer, tasks, stretching)
        if prepared.model.network.trace:
            observers = [Replayer(prepared, fleet, testbed), *observers]
        await RoundLoop(prepared, folder, basestation, [injector, *observers]).run()
        injector.stop()
        for task in tending:
            task.cancel()
    if late := len(prepared.scenario.faults) - injector.struck:
        log.warning("%d of the faults were timed for after the run's end, and never struck", late)


def _named(private: dict[int, PrivateBroker]) -> str:
    count = len(set(private.values()))
    return private[0].name if count == 1 else f"{count} {private[0].name} brokers"
