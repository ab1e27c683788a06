"""An agent's resident memory after 50 rounds, with synthetic readings and with a live sensor."""

import subprocess
import sys
import tempfile

import psutil

from benchmarks.live_agent import SENSORS, live_agent
from benchmarks.resident import family_megabytes, family_rss
from benchmarks.running import ROOTWARD, as_flags, mosquitto, seconds, write_bytecode
from benchmarks.targets import Targets

_ROUNDS = 50


def synthetic(targets):
    with mosquitto() as (_, login), tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "node_agent", "--node", "1", *as_flags(login)]
        flags = f"--nodes=2 --scheduler=all --units=300 --timing=real --rounds={_ROUNDS} --period=0"
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as agent:
            try:
                seconds(ROOTWARD, "basestation", *flags.split(), *as_flags(login), "--out", out)
                targets.at_most("an agent with synthetic readings", family_rss(agent.pid), 30, "MB")
                targets.note("  its proportional memory", family_megabytes(agent.pid).pss, "MB")
            finally:
                agent.kill()


def live(targets):
    for sensor in SENSORS:
        with mosquitto() as (_, login), live_agent(login, sensor, period=0.5) as agent:
            agent.wait_for_rounds(_ROUNDS)
            own = psutil.Process(agent.pid).memory_info().rss / 1e6
            both = family_megabytes(agent.pid)
        targets.note(f"an agent with a {sensor} sensor", own, "MB")
        targets.note("  its sensor's process", both.rss - own, "MB")
        targets.note("  both", both.rss, "MB")
        targets.note("  their proportional memory", both.pss, "MB")


if __name__ == "__main__":
    targets = Targets("An agent's memory")
    write_bytecode()
    targets.run_parts(synthetic, live)
    targets.exit()
