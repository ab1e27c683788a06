"""Helpers that tests of several packages share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from basestation.network.tree import NodeRow, build_network
from basestation.planning.model import Schedule, Workload
from basestation.planning.paper.model import PaperModel
from basestation.runlog.logfile import read_log
from emulator.mosquitto import find_mosquitto, why_not_starting
from node_agent.model.config import Job
from node_agent.model.rule import ROLE_NAMES

REPOSITORY = Path(__file__).parent.parent
ROOTWARD = [str(Path(sys.executable).with_name("rootward"))]
MODEL_CASES = json.loads((REPOSITORY / "tests/basestation/model-cases.json").read_text())
# A folder that is named but lacks a file fails the tests that read it.
DATA = Path(os.environ.get("ROOTWARD_DATA", "")).resolve()
needs_data = pytest.mark.skipif(
    not os.environ.get("ROOTWARD_DATA"), reason="set ROOTWARD_DATA to the public data sets' folder"
)


def soak(*values):
    """A case of a parametrised test that only `make soak` runs."""
    return pytest.param(*values, marks=pytest.mark.soak)


def rootward(*args, cwd=None, status=0, env=None):
    """Run the installed command as a user would, and check its exit status."""
    done = subprocess.run(
        [*ROOTWARD, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def svg_texts(path):
    return {each.text for each in ElementTree.parse(path).iterfind(".//{*}text")}


def needs(found, what):
    """Skip a test whose program is not installed; in CI, fail it."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def needs_mosquitto():
    """Its path. One that may not read the tests' folders counts as absent, with the cure."""
    program = needs(find_mosquitto(), "Mosquitto")
    causes = (why_not_starting(program, prefix) for prefix in ("rootward-", "pytest-of-"))
    if why := "\n".join(filter(None, causes)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
    return program


def case_model(case):
    """The model and the plan of one of MODEL_CASES."""
    columns = zip(*(case[name] for name in ("parent", "c_n", "t_n", "units", "role")), strict=True)
    network = build_network(
        NodeRow(str(i), None if parent is None else str(parent), c, t, u, ROLE_NAMES.index(role))
        for i, (parent, c, t, u, role) in enumerate(columns)
    )
    job = Job(*(case["job"][name] for name in Job._fields))
    model = PaperModel(network, (Workload(job, network.units, c_d=case["job"]["c_d"]),))
    return Schedule(model, network.given_for(""))


def wait_for(condition, seconds=90):
    """The limit only keeps a broken test from hanging: no test depends on being quick."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def logged(folder):
    return list(read_log(Path(folder) / "latency.jsonl"))
