"""How exact, how large and how quick the emulator is, on Mosquitto.

`python -m benchmarks.emulator memory throughput` runs only those parts.
"""

import tempfile
import time
from statistics import median

import click
import paho.mqtt.client as mqtt

import rootward
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from benchmarks import bare_relay
from benchmarks.running import ROOTWARD, emulate, emulation_peak, mosquitto, seconds, write_bytecode
from benchmarks.targets import Targets
from node_agent.model.buffer import Chunk, Packet
from node_agent.protocol import wire
from node_agent.protocol.messages import Data
from node_agent.protocol.packing import ReadingsCodec

CONNECTED = r"connected to \S+ in ([\d.]+) s"
LAG_MS = {"optimized": 28.5, "all": 80}


def accuracy(targets):
    """A round at 100 ms a packet takes up to 14 s, and its error hardly varies."""
    for nodes, packet_ms, rounds in ((1000, 100, 3), (1000, 10, 5), (5000, 100, 3)):
        for scheduler in ("optimized", "all"):
            keys = {"nodes": nodes, "scheduler": scheduler, "step_ms": packet_ms / 100}
            run = emulate(**keys, rounds=rounds, broker="mosquitto", workers=2)
            what = f"{nodes} agents, {packet_ms} ms a packet, {scheduler}"
            error = median(r["latency_s"] / r["predicted_s"] - 1 for r in run.records)
            targets.at_most(f"{what}: error", 100 * abs(error), 1, "%")
            targets.note("  packet lag, p50", run.figure(r"p50 ([\d.]+)"), "ms")
            p99_ms = run.figure(r"p99 ([\d.]+)")
            if (nodes, packet_ms) == (1000, 10):
                targets.at_most("  packet lag, p99", p99_ms, LAG_MS[scheduler], "ms")
            else:
                targets.note("  packet lag, p99", p99_ms, "ms")
            if (nodes, packet_ms) == (1000, 100):
                targets.at_most("  all connected in", run.figure(CONNECTED), 3, "s")


def memory(targets):
    """The planner is largest while it compiles, and runs beside the workers only to replan."""
    keys = {"nodes": 1000, "step_ms": 0.1, "rounds": 5, "broker": "mosquitto", "workers": 2}
    with tempfile.TemporaryDirectory() as cache:
        for what, faults in (
            ("a first run, which compiles", []),
            ("a later run", []),
            ("a run that replans", ["--fault=slow node=1 factor=10 round=1"]),
        ):
            peak, said = emulation_peak(*faults, cache=cache, **keys)
            assert ("new plan" in said) == bool(faults)
            targets.at_most(f"1000 agents, {what}: peak RSS", peak.rss, 300, "MB")
            targets.note("  peak PSS", peak.pss, "MB")


def free_timing(targets):
    """Agents act on what has really arrived, so this error is more than that of their sleeps."""
    for scheduler in ("optimized", "all"):
        keys = {"nodes": 250, "scheduler": scheduler, "step_ms": 0.1, "timing": "free", "rounds": 4}
        records = [
            r for seed in (1, 2, 3) for r in emulate("--no-replan", **keys, seed=seed).records
        ]
        errors = [100 * (r["latency_s"] / r["predicted_s"] - 1) for r in records]
        targets.note(f"free timing, 250 agents, {scheduler}: median error", median(errors), "%")
        targets.note("  least", min(errors), "%")
        targets.note("  most", max(errors), "%")


def control_bytes(broker, login, nodes):
    """Of a two-round run, all but data. A broadcast counts once for each agent that gets it."""
    heard, client = [], mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda client, data, message: heard.append(message)
    client.username_pw_set(broker.username, broker.password)
    client.connect(broker.host, broker.port)
    client.subscribe([("rootward/+/to/#", 0), ("rootward/+/all/#", 0)])
    client.loop_start()
    emulate(nodes=nodes, scheduler="hold-all", step_ms=nodes / 4000, rounds=2, **login)
    time.sleep(1)
    client.disconnect()
    client.loop_stop()
    control = (each for each in heard if not isinstance(wire.decode(each.payload), Data))
    return sum(len(each.payload) * (nodes if "/all/" in each.topic else 1) for each in control)


def scaling(targets):
    sizes = 1000, 4000
    keys = {"scheduler": "hold-all", "timing": "real", "broker": "mosquitto", "workers": 2}
    start_ms = [
        1000 * median(emulate(nodes=n, rounds=1, **keys).figure(CONNECTED) for _ in range(3))
        for n in (10, *sizes)
    ]
    peak_kb = [1000 * emulation_peak(nodes=n, rounds=2, **keys)[0].rss for n in (10, *sizes)]
    with mosquitto() as (broker, login):
        control = [0, *(control_bytes(broker, login, n) for n in sizes)]
    for what, (fixed, *totals), unit in (
        ("start-up time", start_ms, "ms"),
        ("peak memory", peak_kb, "kB"),
        ("control traffic", control, "B"),
    ):
        small, large = ((total - fixed) / n for total, n in zip(totals, sizes, strict=True))
        targets.note(f"{what} for each further agent, at 1000", small, unit)
        targets.at_most("  at 4000, over that (1 is linear, 4 quadratic)", large / small, 1.5)


def throughput(targets):
    """Both sides count the same packets, one for each hop. Acknowledgements do not count."""
    keys = {"nodes": 250, "scheduler": "root-only", "units": 1000, "timing": "real"}
    network = prepare(load_scenario(**keys)).model.network
    packet = Packet(1 << 40, [Chunk.raw([1 / 3] * 100)], None)
    body = wire.encode_packet(packet, ReadingsCodec())
    payload = wire.encode(Data(1 << 31, 1, 0, body))
    with mosquitto() as (broker, login):
        records = emulate(**keys, rounds=7, workers=2, **login).records
        times = bare_relay.round_times(broker, network.parent, payload, 10, workers=2, rounds=7)
    packets = 10 * sum(network.depth)
    ours = packets / median(record["latency_s"] for record in records)
    bare = packets / median(times)
    targets.note("real timing: packets a second", ours)
    targets.note("  bare relays on the same MQTT client", bare)
    targets.at_least("  ours over theirs", ours / bare, 0.7)


def commands(group, path=()):
    yield path
    for name, command in group.commands.items() if isinstance(group, click.Group) else ():
        yield from commands(command, (*path, name))


def start_up(targets):
    helps = (
        median(seconds(ROOTWARD, *path, "--help") for _ in range(3))
        for path in commands(rootward.main)
    )
    targets.at_most("the slowest --help", max(helps), 0.3, "s")
    with tempfile.TemporaryDirectory() as folder:
        cold = (
            "env",
            f"NUMBA_CACHE_DIR={folder}/numba",
            ROOTWARD,
            "demo",
            "--out",
            f"{folder}/run",
        )
        targets.at_most("the demo, compiling included", seconds(*cold), 60, "s")


if __name__ == "__main__":
    targets = Targets("Emulator")
    write_bytecode()
    targets.run_parts(start_up, accuracy, free_timing, memory, scaling, throughput)
    targets.exit()
