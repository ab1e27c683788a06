"""Runs the real command, and measures it from outside."""

import compileall
import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import rootward
from benchmarks.resident import family_rss, peak_megabytes
from emulator.broker import PrivateBroker
from emulator.children import allow_files, own_children
from node_agent.runtime.event_loop import run

ROOTWARD = str(Path(sys.executable).with_name("rootward"))


class Measured(NamedTuple):
    """`memory`, if watched, has the resident megabytes of all processes as each round ended."""

    records: list
    said: str
    memory: list

    def figure(self, pattern):
        return float(re.search(pattern, self.said)[1])


def as_flags(keys):
    return [f"--{name.replace('_', '-')}={value}" for name, value in keys.items()]


def emulate(*flags, watch_memory=False, **keys):
    records, memory = [], []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        command = [ROOTWARD, "emulate", "--json", *flags, *as_flags(keys)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=said) as process:
            for line in process.stdout:
                records.append(json.loads(line))
                if watch_memory:
                    memory.append(family_rss(process.pid))
        return Measured(records, _of_finished_run(said), memory)


def emulation_peak(*flags, cache=None, **keys):
    """The peak memory of `rootward emulate`, and all that it printed. `cache` is the kernels'."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        prefix = ["env", f"NUMBA_CACHE_DIR={cache}"] if cache else []
        command = [*prefix, ROOTWARD, "emulate", *flags, *as_flags(keys)]
        with subprocess.Popen(command, cwd=folder, stdout=said, stderr=said) as process:
            peak = peak_megabytes(process)
        return peak, _of_finished_run(said)


def _of_finished_run(output):
    output.seek(0)
    said = output.read()
    if "run folder" not in said or "Traceback" in said:
        sys.exit(said[-3000:])
    return said


@contextlib.contextmanager
def mosquitto():
    allow_files(5000, "skip this benchmark")
    with own_children() as children:
        broker = PrivateBroker(children, "mosquitto")
        run(broker.start())
        address = broker.address
        keys = {"username": address.username, "password_file": broker.password_file}
        yield address, {"broker": address.url, **keys}


def write_bytecode():
    """As pip does. In a checkout with PYTHONDONTWRITEBYTECODE, each start would compile anew."""
    root = Path(rootward.__file__)
    compileall.compile_file(root, quiet=1)
    for package in ("basestation", "deploy", "emulator", "node_agent"):
        compileall.compile_dir(root.with_name(package), quiet=1)


def seconds(*command):
    began = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began
