"""A service on a mesh that babeld routes, with its default timers. Only the links are emulated."""

import json
import sys
import time

import pytest

from basestation.network.loader import load_network
from basestation.runlog.logfile import read_log
from basestation.scenario.loading import load_scenario
from emulator.broker import find_mosquitto
from emulator.children import find_program, own_children
from emulator.shaped.medium import Disturbance
from emulator.shaped.namespaces import Namespaces, address
from emulator.shaped.veth import VethLinks
from tests.support import ROOTWARD, logged, needs, wait_for

# By index. Node x sends through a, and also hears b.
IDS = "rabxzy"
UPLINKS = {"a": "r", "b": "r", "x": "ab", "z": "b", "y": "x"}
PAIRS = [(IDS.index(node), IDS.index(to)) for node, others in UPLINKS.items() for to in others]
PARENTS = {others[0] for others in UPLINKS.values()}
SENSOR = f"def read(node):\n    return [2 ** {IDS!r}.index(node)]\n"
MOSQUITTO = "listener 1883\nallow_anonymous true\nset_tcp_nodelay true\nuser root\n"


def broker(node):
    return f"mqtt://{address(IDS.index(node))}:1883"


def node_table():
    rows = ["node;parent;broker;link_costs", "r;;;"]
    for node, others in UPLINKS.items():
        costs = json.dumps({to: 1 + n for n, to in enumerate(others)}).replace('"', '""')
        rows.append(f'{node};{others[0]};{broker(node) if node in PARENTS else ""};"{costs}"')
    return "\n".join(rows) + "\n"


class Hosts:
    def __init__(self, children, start, folder):
        self._start, self._programs = start, {}
        scenario = load_scenario(network=folder / "mesh.csv", link_rate="2Mbit/s", medium="wifi")
        network = load_network(scenario)
        assert "".join(network.ids) == IDS
        self._namespaces = Namespaces(children, len(network))
        self._links = VethLinks(network, scenario.network)
        self._links.build(self._namespaces, network)
        self._links.join(self._namespaces, PAIRS)
        for i, node in enumerate(IDS):
            # Babel speaks over IPv6.
            self._run(node, "sh", "-c", "echo 0 >/proc/sys/net/ipv6/conf/all/disable_ipv6").wait()
            lines = ["link set lo up"]
            for device in self._devices(node):
                lines += [f"address add {address(i)}/32 dev {device}", f"link set {device} up"]
            self._namespaces.configure(i, "ip", lines)
            self.boot(node)

    def boot(self, node):
        self._links.disturb(Disturbance())
        babeld = find_program("babeld"), "-w", "-c", "/dev/null", "-I", "", "-S", f"{node}.babel"
        programs = self._programs[node] = [self._run(node, *babeld, *self._devices(node))]
        if node in PARENTS:
            programs.append(self._run(node, find_mosquitto(), "-c", "mosquitto.conf"))
        common = "--broker", broker("r"), "--sensor", "sensor.py:read"
        if node == "r":
            wait_for(lambda: "running" in programs[-1].said())
            keys = "--network=mesh.csv", "--scheduler=hold-all", "--period=2", "--out=run"
            programs.append(self._run(node, *ROOTWARD, "basestation", *keys, *common))
        else:
            agent = sys.executable, "-m", "node_agent", "--node", node, "--spool", f"{node}.spool"
            programs.append(self._run(node, *agent, *common))

    def power_off(self, node):
        self._links.disturb(Disturbance(off=frozenset({IDS.index(node)})))
        for program in self._programs.pop(node):
            program.kill()
            program.wait()
        self._namespaces.configure(IDS.index(node), "ip", ["route flush proto babel"])

    def _devices(self, node):
        i = IDS.index(node)
        return [self._links.device(i, a + b - i) for a, b in PAIRS if i in (a, b)]

    def _run(self, node, *command):
        return self._start(*self._namespaces.entering(IDS.index(node)), *command)


@pytest.mark.soak
def test_a_service_recovers_from_a_relays_flat_battery(tmp_path, namespaces, start):
    needs(find_program("babeld"), "babeld")
    files = {"mesh.csv": node_table(), "sensor.py": SENSOR, "mosquitto.conf": MOSQUITTO}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    run = tmp_path / "run"

    def next_round_without(*missing):
        began, before = time.monotonic(), len(logged(run))

        def found():
            records = (each for each in logged(run)[before:] if each["status"] != "failed")
            return next((each for each in records if each["missing"] == list(missing)), None)

        record = wait_for(found, 240)
        print(f"a round with {list(missing)} missing after {time.monotonic() - began:.0f} s")
        return record

    def by_slot():
        return {each["slot"]: each for each in (*logged(run), *read_log(run / "late.jsonl"))}

    with own_children() as children:
        hosts = Hosts(children, start, tmp_path)
        next_round_without()
        # Babel's first routes are not yet its best.
        time.sleep(30)
        first = next_round_without()["slot"]
        hosts.power_off("a")
        next_round_without("a")
        hosts.boot("a")
        last = next_round_without()["slot"]

        def only_the_relay_has_gaps():
            slots = by_slot()
            outage = [slots.get(slot) for slot in range(first, last)]
            return all(each and set(each["missing"]) <= {"a"} for each in outage)

        wait_for(only_the_relay_has_gaps)
    for record in by_slot().values():
        present = [2**i for i, node in enumerate(IDS) if node not in record["missing"]]
        assert record["result"]["count"] == len(present)
        assert record["result"]["mean"] == pytest.approx(sum(present) / len(present))
