"""What a new user meets first: the version, the help and `init`."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

import rootward as api
from basestation.cli.options import ScenarioCommand
from basestation.scenario.keys import KEYS, USUAL_KEYS
from tests.support import REPOSITORY, rootward


def leaves(group):
    for command in group.commands.values():
        yield from leaves(command) if isinstance(command, click.Group) else [command]


def flags_in(command, option):
    shown = CliRunner().invoke(command, [option], catch_exceptions=False).output
    rows = re.findall(r"^  (-.*?)(?:  |$)", shown, re.M)
    return {flag for row in rows for flag in re.findall(r"(?<!\w)-[\w-]+", row)}


@pytest.mark.parametrize("command", [*leaves(api.main)], ids=lambda command: command.name)
def test_help_is_short_and_help_all_has_every_flag(command):
    assert len(flags_in(command, "--help")) <= 30
    if isinstance(command, ScenarioCommand):
        options = [each for each in command.params if isinstance(each, click.Option)]
        every = {flag for each in options for flag in each.opts if not each.hidden}
        assert every <= flags_in(command, "--help-all")


def test_the_usual_keys_exist():
    assert set(USUAL_KEYS) <= {key.flags[0] for key in KEYS}


def test_the_version_is_the_changelogs_newest():
    newest = re.search(r"^## (\S+)", (REPOSITORY / "CHANGELOG.md").read_text(), re.M)[1]
    assert rootward("--version").stdout == f"rootward {newest}\n"


@pytest.mark.soak
def test_init_prints_commands_that_run_and_overwrites_nothing(tmp_path):
    said = rootward("init", "my site", cwd=tmp_path).stdout
    commands = [
        shlex.split(line, comments=True) for line in re.findall(r"^  rootward (.*)", said, re.M)
    ]
    assert [words[0] for words in commands] == ["calibrate", "plan", "emulate"]
    *_, emulated = (rootward(*words, cwd=tmp_path / "my site") for words in commands)
    assert emulated.stdout.count("count 12000") == 3
    assert "exists" in rootward("init", cwd=tmp_path / "my site", status=2).stderr


def test_what_init_writes_runs_as_it_is(tmp_path):
    CliRunner().invoke(api.main.commands["init"], [str(tmp_path)], catch_exceptions=False)
    scenario = api.load_scenario(tmp_path / "scenario.toml", scheduler="hold-all", step_ms=0.01)
    (record,) = api.emulate(api.override(scenario, rounds=1), tmp_path / "run").records
    assert record["result"]["count"] == 12000


def test_planning_gains_on_what_init_writes(tmp_path):
    CliRunner().invoke(api.main.commands["init"], [str(tmp_path)], catch_exceptions=False)
    costs = {
        "reading_s": 5e-7,
        "merge_s": 4e-5,
        "message_s": 5e-5,
        "reading_bytes": 8,
        "units": 1000,
    }
    costs |= {"partial_readings": [1, 1000, 12000], "partial_bytes": [24, 620, 890]}
    made = api.plan(api.load_scenario(tmp_path / "scenario.toml", scheduler="hold-all", **costs))
    assert 1.5 * made.forecast.p50_s < made.direct.p50_s
    assert (made.verdict, made.raw.verdict) == ("meets", "misses")


def test_a_run_folder_in_place_of_a_scenario_points_to_the_one_inside(tmp_path):
    (tmp_path / "scenario.toml").touch()
    with pytest.raises(api.BadInput, match=r"is a folder; give its scenario, .*scenario\.toml"):
        api.load_scenario(tmp_path)
