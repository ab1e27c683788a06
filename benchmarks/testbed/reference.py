"""The least that MQTT needs for a round, on the links that the emulator would build."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from basestation.planning.prepared import prepare
from benchmarks.testbed.bare_node import Job
from benchmarks.testbed.measuring import Figures
from emulator.children import own_children
from emulator.mosquitto import find_mosquitto
from emulator.ns3.links import Ns3Links
from emulator.shaped.namespaces import address
from emulator.shaped.testbed import Testbed

_NODE = str(Path(__file__).with_name("bare_node.py"))
_MOSQUITTO = """\
listener 1883
allow_anonymous true
set_tcp_nodelay true
max_queued_messages 0
user root
log_dest stderr
log_type error
"""
# Time for every node to learn of a round's start, and for the last acknowledgements of the last.
_PAUSE_S = 0.05


def run_reference(scenario, own: list[int], holds=False, direct=False) -> list[Figures]:
    """Each node sends messages of the sizes in `own`, in each of the scenario's rounds.

    They go to its parent's broker or, if `direct`, straight to the root's.
    """
    prepared = prepare(scenario, apart=True)
    network = prepared.model.network
    receivers = [0 if direct else parent for parent in network.parent[1:]]
    with contextlib.ExitStack() as stack:
        children = stack.enter_context(own_children())
        links = Ns3Links(scenario) if scenario.run.links == "ns3" else None
        testbed = Testbed(prepared, children, links)
        config = children.scratch / "mosquitto.conf"
        config.write_text(_MOSQUITTO)
        for node in set(receivers):
            command = [*testbed.namespaces.entering(node), find_mosquitto(), "-c", str(config)]
            children.start(*command, log=children.scratch / "mosquitto.log")
        nodes = []
        for node in range(len(network)):
            up = address(receivers[node - 1]) if node else None
            job = Job(f"readings/{node}", up, address(node), receivers.count(node), own, holds)
            command = [*testbed.namespaces.entering(node), sys.executable, "-P", _NODE]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            nodes.append(
                stack.enter_context(subprocess.Popen([*command, json.dumps(job)], **pipes))
            )
            stack.callback(nodes[-1].kill)
        _answers(nodes)
        return list(_rounds(scenario.run, nodes, testbed, network))


def _rounds(run, nodes, testbed, network):
    start = counted = 0
    for _ in range(run.rounds):
        start = max(start + (run.period or 0), time.monotonic() + _PAUSE_S)
        for node in nodes:
            print(start, file=node.stdin, flush=True)
        latency_s = float(_answers(nodes)[0])
        before, counted = counted, sum(testbed.links.carried(testbed.namespaces, network))
        yield Figures(latency_s, counted - before)


def _answers(nodes) -> list[str]:
    lines = [node.stdout.readline() for node in nodes]
    if not all(lines):
        sys.exit("a node of the reference has ended")
    return lines
