import json
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from deploy.hosts import probe
from deploy.hosts.facts import Facts
from deploy.install.preflight import HostRole, problems, warnings
from emulator.broker import free_port
from tests.deploy.samples import FRESH
from tests.support import rootward

AGENTS = HostRole(3, "mqtts://a:1", runs_broker=False, own_broker=True, broker_running=False)


def test_a_fresh_pi_is_fit_and_is_known_by_its_python():
    assert list(problems(FRESH, AGENTS)) == []
    assert FRESH.architecture == "armv7l"
    assert replace(FRESH, machine="armv6l").architecture == "armv6l"
    assert replace(FRESH, bits=64).architecture == "aarch64"


@pytest.mark.parametrize(
    ("facts", "part", "check", "fix"),
    [
        ({"version": [3, 9]}, {}, "Python", "Bookworm"),
        ({"has_venv": False}, {}, "Python", "python3-venv"),
        ({"machine": "mips"}, {}, "architecture", "armv7l"),
        ({"libc": ""}, {}, "architecture", "glibc"),
        ({"free_mb": 50}, {}, "disk", "free 200 MB"),
        ({}, {"processes": 15}, "memory", "at most 14"),
        ({"systemd": 0}, {}, "systemd", "Bookworm"),
        ({"systemd": 247}, {}, "systemd", "Bookworm"),
        ({"has_apt": False}, {"runs_broker": True}, "broker", "install Mosquitto"),
        ({"broker_path": "open"}, {"runs_broker": True}, "broker", "another broker_port"),
        ({"broker_path": "no answer"}, {}, "broker", "firewall"),
        ({"broker_is_loopback": True}, {}, "broker", "`address`"),
        ({}, {"broker_running": True}, "broker", "firewall"),
        ({}, {"own_broker": False}, "broker", "[run] broker"),
    ],
)
def test_each_failure_has_its_fix(facts, part, check, fix):
    (problem,) = problems(replace(FRESH, **facts), AGENTS._replace(**part))
    assert problem.check == check
    assert fix in problem.fix


@pytest.mark.skipif(sys.platform != "linux", reason="hosts run Linux")
def test_the_probe_needs_only_the_standard_library(tmp_path):
    places = dict.fromkeys(("units", "stamps", "settings", "programs", "logs"), str(tmp_path))
    places["state"] = str(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        question = places | {"unit_prefix": "x", "folders": [], "broker": server.getsockname()}
        question["hops"] = {"up": server.getsockname(), "down": ("127.0.0.1", free_port())}
        said = subprocess.check_output(
            [sys.executable, "-IS", probe.__file__, json.dumps(question)]
        )
    facts = Facts(**json.loads(said))
    assert facts.version == list(sys.version_info[:2])
    assert (facts.broker_path, facts.broker_is_loopback) == ("open", True)
    assert facts.hop_paths == {"up": "open", "down": "refused"}


def test_power_saving_and_a_journal_in_memory_are_warnings(tmp_path, monkeypatch):
    for name, state in (("wlan0", "up"), ("wlan1", "up"), ("wlan2", "down")):
        (tmp_path / name / "phy80211").mkdir(parents=True)
        (tmp_path / name / "operstate").write_text(f"{state}\n")
    (iw := tmp_path / "iw").write_text(
        '#!/bin/sh\n[ "$2" = wlan1 ] && echo "Power save: off" || echo "Power save: on"\n'
    )
    iw.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    facts = replace(FRESH, saving_power=probe.saving_power(tmp_path), volatile_journal=True)
    assert facts.saving_power == ["wlan0"]
    assert [warning.check for warning in warnings(facts)] == ["Wi-Fi", "journal"]
    assert list(problems(facts, AGENTS)) == list(warnings(FRESH)) == []


def test_the_last_round_is_the_last_whole_line(tmp_path):
    (tmp_path / "latency.000001.jsonl").write_text('{"number":1}\n{"number":2}\n')
    (tmp_path / "latency.jsonl").write_text('{"num')
    assert probe.last_round(tmp_path) == {"number": 2}
    (tmp_path / "latency.jsonl").write_text('{"number":3}\n\0\0\n')
    assert probe.last_round(tmp_path) == {"number": 3}


def test_a_host_without_ssh_fails_with_its_fix(tmp_path):
    (tmp_path / "config").touch()
    host = f'{{ssh = "127.0.0.1", port = {free_port()}}}'
    (tmp_path / "hosts.toml").write_text(f'ssh_config = "config"\n[hosts]\n"a\\u001b[2J" = {host}')
    env = {"XDG_STATE_HOME": str(tmp_path)}
    for command in (["check"], ["up", "--nodes=2", "--scheduler=all"], ["status"], ["down"]):
        done = rootward("deploy", *command, cwd=tmp_path, status=1, env=env)
        assert "enable SSH" in done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr
