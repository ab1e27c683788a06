import re

import pytest

from basestation.scenario.keys import KEYS
from basestation.scenario.loading import load_scenario
from tests.support import REPOSITORY, rootward


def test_flags_win_and_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "s.toml").write_text('seed = 5\n[network]\nfile = "t.csv"\nc_n = 2\nt_n = 3\n')
    scenario = load_scenario(tmp_path / "s.toml", c_n="7")
    assert (scenario.seed, scenario.network.c_n, scenario.network.t_n) == (5, 7, 3)
    assert scenario.network.file == tmp_path / "t.csv"


def test_a_runs_scenario_runs_again(tmp_path):
    flags = "--nodes", 30, "--coverage", 0.3, "--seed", 9, "--c-r", 0
    first = rootward("simulate", *flags, "--out", "run", cwd=tmp_path).stdout
    assert rootward("simulate", "run/scenario.toml", cwd=tmp_path).stdout == first
    plan = "--network", "run/plan.csv", "--seed", 9
    assert rootward("simulate", *plan, cwd=tmp_path).stdout == first


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[network]\nnodse = 5", "[network] nodse is an unknown key; did you mean 'nodes'?"),
        ("[netwrok]\nnodes = 5", "did you mean 'network'?"),
        ("nodes = 5", "it belongs under [network]"),
        ("[network]\nc_n = -1", "[network] c_n cannot be -1"),
        ("[network]\nt_n = 0", "above 0"),
        ("[network]\nt_n = nan", "t_n cannot be nan"),
        ("[network]\nc_r = inf", "c_r cannot be inf"),
        ("[network]\nnodes = 2.5", "whole number"),
        ("[network]\nnodes = true", "whole number"),
        ("[network]\nunits = 1000000", "over the limit"),
        ("[network]\nc_n = 1e12", "over the limit"),
        ("[run]\ntiming = 'pace'", "did you mean 'paced'?"),
        ("[job]\noutput = 100", "never end"),
        ("[network\n", "line 1"),
        ("format = 2", "upgrade"),
    ],
)
def test_a_mistake_is_one_line_with_the_place_and_the_fix(tmp_path, text, said):
    (tmp_path / "s.toml").write_text(text)
    (line,) = rootward("emulate", "s.toml", cwd=tmp_path, status=2).stderr.splitlines()
    assert said in line
    assert not (tmp_path / "runs").exists()


def test_a_mistyped_flag_is_one_line(tmp_path):
    (line,) = rootward("emulate", "--nodse", 5, cwd=tmp_path, status=2).stderr.splitlines()
    assert "--nodes" in line


def test_the_manual_lists_every_key():
    page = (REPOSITORY / "docs/scenario.md").read_text()
    tables = dict(re.findall(r"^## \[(\w+)\]\n(.*?)(?=^## |\Z)", page, re.S | re.M)) | {"": page}
    assert [key[:2] for key in KEYS if f"`{key.name}`" not in tables[key.table]] == []


def test_a_coverage_that_nothing_uses_gets_a_notice(tmp_path):
    flags = "simulate", "--nodes", 3, "--coverage", 0.3
    assert "coverage" in rootward(*flags, "--scheduler", "all", cwd=tmp_path).stderr
    assert "coverage" not in rootward(*flags, cwd=tmp_path).stderr
