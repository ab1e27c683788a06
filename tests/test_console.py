"""The programs with output that fails, in odd locales, and when stopped as they start."""

import os
import subprocess
import sys

import pytest

from basestation.planning.packing import pack_run
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from tests.support import ROOTWARD, logged, needs, rootward, soak, wait_for

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
SMALL = ["--nodes=3", "--scheduler=all"]
ENDLESS = [*SMALL, "--rounds=100000000", "--step-ms=0.01"]
AGENT = [sys.executable, "-m", "node_agent"]


def redirected(redirection, *command, cwd):
    """Standard output is a pipe that nobody reads any more, unless it is redirected."""
    if "/dev/full" in redirection and sys.platform != "linux":
        needs(False, "/dev/full")
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
        return subprocess.run(
            shell, cwd=cwd, stdout=pipe, stderr=subprocess.PIPE, text=True, timeout=240
        )


@pytest.mark.parametrize("words", [["--help"], ["simulate", *ENDLESS], ["emulate", *ENDLESS]])
@pytest.mark.parametrize("redirection", ["", ">/dev/full"])
def test_a_command_stops_when_its_output_fails(tmp_path, words, redirection):
    done = redirected(redirection, *ROOTWARD, *words, cwd=tmp_path)
    full = "rootward: standard output: No space left on device; the output is incomplete"
    complaints = [line for line in done.stderr.splitlines() if "agents in" not in line]
    assert (done.returncode, complaints) == (1, [full] if redirection else [])


@pytest.mark.parametrize("redirection", [soak(">&-"), "<&- >&- 2>&-", ">/dev/null 2>/dev/full"])
def test_a_run_needs_no_streams(tmp_path, redirection):
    words = ["emulate", *SMALL, "--timing=real", "--out=run"]
    assert redirected(redirection, *ROOTWARD, *words, cwd=tmp_path).returncode == 0
    assert [record["status"] for record in logged(tmp_path / "run")] == ["complete"] * 3


PRINTING = """
import sys
def say(answer):
    for stream in (sys.stdout, sys.stderr):
        print("hello", file=stream, flush=True)
    return answer
def read(node): return say(1)
def plan(model): return say({})
class Count:
    def lift(self, reading): return say(1)
    def merge(self, a, b): return a + b
    def finish(self, state): return state
"""


@pytest.mark.parametrize(
    "words",
    [
        ["emulate", "--timing=real", "--rounds=1", "--reducer=own.py:Count"],
        ["emulate", "--timing=real", "--rounds=1", "--sensor=own.py:read"],
        soak(["sweep", "--vary=c_d=1,2", "--jobs=2", "--scheduler=own.py:plan"]),
    ],
)
def test_users_code_may_print_to_a_broken_stream(tmp_path, words):
    (tmp_path / "own.py").write_text(PRINTING)
    command = [*ROOTWARD, words[0], *SMALL, *words[1:]]
    assert redirected(">/dev/null 2>/dev/full", *command, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(("deployed", "redirection"), [(False, ""), (True, ">/dev/full 2>&1")])
def test_a_basestation_loses_no_round_to_its_output(tmp_path, mosquitto, deployed, redirection):
    keys = {"nodes": 1, "scheduler": "all", "rounds": 3, "period": 0, "timing": "real"}
    keys["broker"] = mosquitto().url
    command = [*ROOTWARD, "basestation", "--out=run", *(f"--{k}={v}" for k, v in keys.items())]
    if deployed:
        (tmp_path / "setup").write_bytes(pack_run(prepare(load_scenario(**keys))))
        command = [sys.executable, "-m", "basestation.rounds", "setup", "run"]
    done = redirected(redirection, *command, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("going on without it")) == (0, not deployed)
    assert [record["status"] for record in logged(tmp_path / "run")] == ["complete"] * 3


@pytest.mark.parametrize(
    ("env", "shown"), [(ASCII, "Łazienka"), ({"PYTHONIOENCODING": "latin-1"}, r"\u0141azienka")]
)
def test_accents_in_output_files_and_arguments(tmp_path, env, shown):
    (tmp_path / "część.csv").write_text("część,temp\nŁazienka,1\nHof,2\n", "utf-8")
    (tmp_path / "s.toml").write_text('[readings]\nfile = "część.csv"\nvalue = "temp"\n', "utf-8")
    words = ["s.toml", *SMALL, "--group=część", "--out=Ełk"]
    assert shown in rootward("simulate", *words, cwd=tmp_path, env=env).stdout
    assert set(logged(tmp_path / "Ełk")[0]["result"]) == {"Łazienka", "Hof"}


def test_an_agent_with_an_accent_joins_from_an_ascii_locale(tmp_path, start, mosquitto):
    url = mosquitto().url
    (tmp_path / "tree.csv").write_text("node,parent\nroot,\nKüche,root\n", "utf-8")
    agent = start(*AGENT, "--node=Küche", "--broker", url, env=os.environ | ASCII)
    wait_for(lambda: "Küche" in agent.said() or agent.poll())
    words = ["--network=tree.csv", "--scheduler=all", "--rounds=1", "--timing=real"]
    assert "complete" in rootward("basestation", *words, "--broker", url, cwd=tmp_path).stdout


def test_an_argument_that_is_not_text_is_one_line(tmp_path):
    words = [b"--node=K\xfcche", "--sensor=s.py:read", "--broker=mqtt://127.0.0.1:1"]
    (tmp_path / "s.py").touch()
    done = subprocess.run(
        [*AGENT, *words], cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "in UTF-8" in done.stderr


@pytest.mark.parametrize(
    ("command", "library", "said"),
    [(ROOTWARD, "click", "rootward: interrupted\n"), (AGENT, "msgpack", "")],
)
def test_ctrl_c_during_the_first_imports(tmp_path, command, library, said):
    (tmp_path / f"{library}.py").write_text("raise KeyboardInterrupt\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.run(command, env=env, capture_output=True, text=True).stderr == said
