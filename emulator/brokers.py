"""Which nodes have a private broker in a run, and those brokers."""

import asyncio
import logging
from dataclasses import replace

from basestation.planning.hardware import has_hop_brokers
from basestation.planning.prepared import PreparedRun, broker_of
from emulator.broker import LOOPBACK, Login, PrivateBroker, Whereabouts, free_ports
from emulator.children import Children
from emulator.mosquitto import find_mosquitto, why_not_starting, working_mosquitto
from emulator.shaped.namespaces import address
from emulator.shaped.testbed import Testbed
from node_agent.mqtt.broker import Broker

# On loopback. Each amqtt is a Python process.
_MOST_MOSQUITTOS, _MOST_AMQTTS = 200, 8
_PORT = 1883

# For each node that has a broker, by index, the node whose broker it is. The root is 0.
Owners = dict[int, int]


def broker_owners(prepared: PreparedRun) -> Owners:
    """A table's URLs name real hosts. They say only who has a broker, and who shares one."""
    network, run = prepared.model.network, prepared.scenario.run
    parents = [node for node, children in enumerate(network.children) if children]
    if run.real_links:
        return {node: node for node in parents if has_hop_brokers(prepared.scenario, network)}
    urls, first = network.brokers, dict[str, int]()
    if run.hop_brokers:
        urls = network.ids
    owners = {n: first.setdefault(url, n) for n in parents if urls and (url := urls[n])}
    quick = run.broker != "amqtt" and working_mosquitto()
    most = _MOST_MOSQUITTOS if quick else _MOST_AMQTTS
    if owners and broker_of(prepared.scenario):
        reason = "--broker is given"
    elif len(first) > most:
        reason = f"the emulator starts at most {most}"
    else:
        return owners
    whose = "parents" if run.hop_brokers else "node table"
    logging.getLogger("rootward").warning(
        f"one broker stands in for the {len(first):,} of the {whose}, since {reason}"
    )
    return {}


def with_brokers(prepared: PreparedRun, urls: dict[int, str]) -> PreparedRun:
    """The run in which no agent learns of any broker but these."""
    # One may stand in for those that were planned for, and the prediction must follow.
    model = prepared.model if urls else prepared.model.with_one_broker()
    column = tuple(map(urls.get, range(len(model.network)))) if urls else None
    return replace(prepared, model=replace(model, network=replace(model.network, brokers=column)))


def _note_stand_in() -> None:
    installed = find_mosquitto()
    if installed and (why := why_not_starting(installed)):
        logging.getLogger("rootward").warning(f"using the slower broker amqtt, since {why}")


async def start_brokers(
    prepared: PreparedRun, children: Children, owners: Owners, testbed: Testbed | None
) -> dict[int, PrivateBroker]:
    """By node, and with the basestation's as the root's. All take one password."""
    if not testbed and not prepared.scenario.run.broker:
        _note_stand_in()
    login, started = Login(children.scratch), {}
    ports = free_ports(len(owners) + 1)
    for node in sorted({0, *owners.values()}):
        where = Whereabouts(Broker(LOOPBACK, ports.pop()), [])
        if testbed:
            inside = testbed.seen_from(node, Broker(address(node), _PORT))
            where = Whereabouts(inside, testbed.namespaces.entering(node))
        started[node] = PrivateBroker(
            children, prepared.scenario.run.broker, prepared.config.max_message, login, where
        )
    async with asyncio.TaskGroup() as tasks:
        for broker in started.values():
            tasks.create_task(broker.start())
    return started | {node: started[owner] for node, owner in owners.items()}
