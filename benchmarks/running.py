"""Runs the real command, and measures it from outside."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from emulator.broker import PrivateBroker
from emulator.children import allow_files, own_children
from node_agent.runtime.event_loop import run

ROOTWARD = str(Path(sys.executable).with_name("rootward"))


class Measured(NamedTuple):
    """`memory` has the resident megabytes of all the run's processes, as each round ended."""

    records: list
    said: str
    memory: list

    def figure(self, pattern):
        return float(re.search(pattern, self.said)[1])


def family_megabytes(pid):
    total, head = 0, psutil.Process(pid)
    for process in (head, *head.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def emulate(*flags, **keys):
    named = [f"--{name.replace('_', '-')}={value}" for name, value in keys.items()]
    records, memory = [], []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        command = [ROOTWARD, "emulate", "--json", *flags, *named]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=said) as process:
            for line in process.stdout:
                records.append(json.loads(line))
                memory.append(family_megabytes(process.pid))
        said.seek(0)
        measured = Measured(records, said.read(), memory)
    if "run folder" not in measured.said or "Traceback" in measured.said:
        sys.exit(measured.said[-3000:])
    return measured


@contextlib.contextmanager
def mosquitto():
    allow_files(5000, "skip this benchmark")
    with own_children() as children:
        broker = PrivateBroker(children, "mosquitto")
        run(broker.start())
        address = broker.address
        keys = {"username": address.username, "password_file": broker.password_file}
        yield address, {"broker": address.url, **keys}


def seconds(*command):
    began = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began
