"""What an agent writes to its card in a day: its own calls, and what ext4 makes of them.

Each spool has an ext4 on a loop device to itself. It needs Linux, root, strace and e2fsprogs.
"""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.live_agent import SENSORS, live_agent
from benchmarks.namespaces import enter_namespaces
from benchmarks.running import mosquitto
from benchmarks.targets import Targets

_PERIODS = 10, 60
# A whole number of each period.
_WATCHED_S = 240
_TO_A_DAY = 86400 / _WATCHED_S
_SECTOR_BYTES = 512


@contextlib.contextmanager
def card():
    with tempfile.TemporaryDirectory() as scratch:
        image, folder = Path(scratch, "image"), Path(scratch, "card")
        folder.mkdir()
        # Left to itself, a new ext4 goes on writing its tables for minutes.
        at_once = "-E", "lazy_itable_init=0,lazy_journal_init=0"
        subprocess.run(
            ["mkfs.ext4", "-q", "-b", "4096", *at_once, image, "256M"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        subprocess.run(["mount", "-o", "loop,noatime", image, folder], check=True)
        try:
            yield folder
        finally:
            subprocess.run(["umount", folder], check=True)


def device_bytes(folder):
    device = folder.stat().st_dev
    stat = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return int(stat.read_text().split()[6]) * _SECTOR_BYTES


def watch(agent, folder):
    """The files of the calls are named, so that those on the card can be told from sockets."""
    calls = "trace=write,pwrite64,writev,fsync,fdatasync"
    # A file for each thread keeps each call on one line.
    output = "-ff", "-o", folder.with_name("calls")
    return subprocess.Popen(["strace", "-qq", "-y", "-e", calls, *output, "-p", str(agent.pid)])


def report(targets, folder, written):
    lines = "".join(path.read_text() for path in folder.parent.glob("calls.*"))
    calls = re.findall(rf"^(\w+)\(\d+<{re.escape(str(folder))}.* = (\d+)$", lines, re.MULTILINE)
    sizes = [int(result) for name, result in calls if "write" in name]
    targets.at_least("  writes a day", len(sizes) * _TO_A_DAY, 1)
    targets.note("  syncs a day", (len(calls) - len(sizes)) * _TO_A_DAY)
    targets.note("  written by the agent", sum(sizes) * _TO_A_DAY / 1e6, "MB")
    targets.note("  written to the device", written * _TO_A_DAY / 1e6, "MB")


def main():
    enter_namespaces("strace", "mkfs.ext4")
    targets = Targets("Writes to an agent's card")
    with mosquitto() as (_, login), contextlib.ExitStack() as stack:
        cards = {(s, period): stack.enter_context(card()) for s in SENSORS for period in _PERIODS}
        agents = {
            case: stack.enter_context(live_agent(login, *case, spool=folder))
            for case, folder in cards.items()
        }
        for agent in agents.values():
            agent.wait_for_rounds(2)
        tracers = [watch(agents[case], folder) for case, folder in cards.items()]
        before = {case: device_bytes(folder) for case, folder in cards.items()}
        time.sleep(_WATCHED_S)
        written = {case: device_bytes(folder) - before[case] for case, folder in cards.items()}
        for tracer in tracers:
            tracer.terminate()
        for tracer, (sensor, period) in zip(tracers, cards, strict=True):
            tracer.wait()
            print(f"a {sensor} sensor, with a period of {period} s")
            report(targets, cards[sensor, period], written[sensor, period])
    targets.exit()


if __name__ == "__main__":
    main()
