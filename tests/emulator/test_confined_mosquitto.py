"""A Mosquitto that may not read our configuration, as under Ubuntu's AppArmor profile."""

import os
from dataclasses import replace

import pytest

from deploy.hosts.probe import try_mosquitto
from deploy.install.preflight import HostRole, hop_host_problem, problems
from emulator.broker import PrivateBroker, Whereabouts
from emulator.children import own_children
from emulator.mosquitto import why_not_starting
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from tests.deploy.samples import FRESH
from tests.support import needs_mosquitto, rootward

LOCAL_FILE = "/etc/apparmor.d/local/mosquitto"


@pytest.fixture
def confined(tmp_path, monkeypatch):
    program = tmp_path / "mosquitto"
    program.write_text('#!/bin/sh\necho "Error: Unable to open config file $2." >&2\nexit 3\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return str(program)


def test_the_emulator_goes_on_with_amqtt_and_says_why(confined, tmp_path):
    ran = rootward(
        "emulate", "--nodes=3", "--rounds=1", "--scheduler=all", "--step-ms=0.1", cwd=tmp_path
    )
    assert "complete" in ran.stdout
    assert "using the slower broker amqtt" in ran.stderr
    assert LOCAL_FILE in ran.stderr and '/rootward-*/**" r,' in ran.stderr


@pytest.mark.parametrize(
    ("program", "where"), [("mosquitto", None), (None, Whereabouts(Broker("a", 1), ["nsenter"]))]
)
def test_a_run_that_needs_mosquitto_is_refused_with_the_cure(confined, program, where):
    with own_children() as children, pytest.raises(BadInput, match=LOCAL_FILE):
        PrivateBroker(children, program, where=where)


def test_deploy_check_names_the_cause_only_where_a_broker_is_to_run(confined, tmp_path):
    facts = replace(FRESH, mosquitto=confined, mosquitto_says=try_mosquitto(confined, tmp_path))
    role = HostRole(1, "mqtts://a:1", runs_broker=True, own_broker=True, broker_running=False)
    (problem,) = problems(facts, role)
    assert LOCAL_FILE in problem.fix and '"/etc/rootward/**" r,' in problem.fix
    assert hop_host_problem(facts, "mqtts://a:1").fix == problem.fix
    assert not list(problems(facts, role._replace(runs_broker=False)))


def test_a_free_mosquitto_passes_and_a_broken_one_is_not_blamed_on_apparmor(tmp_path):
    assert "rootward_check" in try_mosquitto(needs_mosquitto(), tmp_path)
    assert why_not_starting("/bin/false").endswith("(it says nothing); install it again")
