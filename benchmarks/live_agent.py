"""A basestation with one agent, whose sensor gives one float a call or 200 a second."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from basestation.runlog.logfile import read_log
from benchmarks.running import ROOTWARD, as_flags

SENSORS = "plain", "stream"
_SENSOR = """
import itertools
import math
import time

def plain(node):
    return math.sin(time.time())

def stream(node):
    began = time.monotonic()
    for n in itertools.count():
        time.sleep(max(0, began + n / 200 - time.monotonic()))
        yield math.sin(n)

stream.stream = True
"""


class LiveAgent(NamedTuple):
    pid: int
    log: Path
    period: float

    def rounds(self):
        """Those that counted the agent."""
        return sum("1" not in record["missing"] for record in read_log(self.log))

    def wait_for_rounds(self, count):
        deadline = time.monotonic() + 60 + 2 * count * self.period
        while self.rounds() < count:
            if time.monotonic() > deadline:
                sys.exit(f"the agent was counted in fewer than {count} rounds")
            time.sleep(0.5)


@contextlib.contextmanager
def live_agent(login, sensor, period, spool=None):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "sensors.py").write_text(_SENSOR)
        flags = *as_flags(login), f"--name={sensor}-{period:g}".replace(".", "-")
        flags += (f"--sensor=sensors.py:{sensor}",)
        base = ROOTWARD, "basestation", "--nodes=2", "--scheduler=all", f"--period={period}"
        agent = sys.executable, "-m", "node_agent", "--node=1", f"--spool={spool or folder}"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        for command in (*base, "--out=run"), agent:
            process = subprocess.Popen([*command, *flags], cwd=folder, **quiet)
            stack.callback(process.wait)
            stack.callback(process.terminate)
        yield LiveAgent(process.pid, folder / "run" / "latency.jsonl", period)
