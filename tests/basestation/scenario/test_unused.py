import logging

import pytest

import rootward
from basestation.scenario.keys import KEYS, TABLES
from basestation.scenario.unused import UNUSED
from tests.basestation.planning.physical.test_physical_model import KEYS as PHYSICAL
from tests.support import rootward as command

COMMANDS = {
    "plan": lambda scenario, out: rootward.plan(scenario),
    "simulate": rootward.simulate,
    "compare": lambda scenario, out: rootward.compare(
        scenario, ["local", "all"], out=out, trees=2, jobs=1
    ),
    "sweep": lambda scenario, out: rootward.sweep(
        scenario, {"units": [1, 2]}, out=out.with_suffix(".csv"), jobs=1
    ),
}


def test_the_table_names_only_keys_that_exist():
    names = {*TABLES, *(key.flags[0] for key in KEYS), "faults"}
    assert set().union(*UNUSED.values()) <= names


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_says_once_which_keys_it_passes_over(name, tmp_path, caplog):
    keys = {"scheduler": "local", "objective": "traffic", "workers": 3, "prometheus": 9100}
    with caplog.at_level(logging.INFO):
        COMMANDS[name](rootward.load_scenario(**PHYSICAL | keys | {"units": 9}), tmp_path / "out")
    assert caplog.text.count("`local` does not follow the objective; to plan for traffic, add") == 1
    assert caplog.text.count("does not use [run] workers\n") == 1


def test_a_key_that_is_used_or_has_its_default_gets_no_notice(tmp_path, caplog):
    scenario = rootward.load_scenario(nodes=3, coverage=0.5, respawn=False, rounds=1)
    with caplog.at_level(logging.INFO):
        rootward.simulate(scenario, tmp_path / "out")
    assert "use" not in caplog.text


def test_a_key_is_noted_in_the_file_and_refused_as_a_flag(tmp_path):
    (tmp_path / "s.toml").write_text("network = {nodes = 3}\nrun = {rounds = 5}")
    assert "`tree` does not use [run]" in command("tree", "s.toml", cwd=tmp_path).stderr
    assert "--rounds" in command("tree", "--rounds=5", cwd=tmp_path, status=2).stderr
