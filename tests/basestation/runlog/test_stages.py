import shutil
from pathlib import Path

import pytest

from basestation.planning.prepared import prepare
from basestation.rounds.changing import Change
from basestation.runlog.folder import default_folder, open_folder
from basestation.runlog.stages import Stage
from basestation.runlog.state import STATE, STATE_COPY
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput

STORED = Path(__file__).parents[2] / "stored/format-1"
BROKER = "mqtt://127.0.0.1:28831"
USUAL = {"nodes": 4, "shape": "star", "units": 1, "scheduler": "all", "broker": BROKER}


@pytest.fixture(autouse=True)
def _sensors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.py").write_text("def read(node):\n    return [1]\nother = read\n")


def run(**keys):
    return prepare(load_scenario(**USUAL | {"sensor": "s.py:read"} | keys), service=True)


def served(prepared, out=None):
    """As far as the folder goes, it has run one round."""
    with open_folder(out or default_folder(prepared), prepared, "basestation") as folder:
        folder.note(name=prepared.scenario.run.name, broker=prepared.scenario.run.broker)
        change = Change(prepared, folder)
        if change.coming:
            change.begin(100 * change.coming.number, None)
        folder.latency.append({"number": folder.rounds_logged + 1, "latency_s": 0.1})
        return folder.path, change.stages


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"nodes": 5}, "added node '4'"),
        ({"shape": "chain"}, "moved node '2', '3'"),
        ({"t_n": 3}, "another link for node '1', '2', '3'"),
        ({"scheduler": "root-only"}, "another plan for node '1', '2', '3'"),
        ({"c_n": 9}, "other settings of the model or the plan"),
        ({"valid_range": [0, 9]}, "the job has other error codes, limits or groups"),
        ({"period": 60}, "a period of 60 s, in place of 10 s"),
    ],
)
def test_a_change_goes_on_with_the_log_and_is_told(keys, told):
    path, _ = served(run())
    again, stages = served(run(**keys))
    assert (again, stages[1].changes, stages[1].jobs[0].version) == (path, [told], 1)
    assert len(served(run(**keys))[1]) == 2


def test_groups_of_another_kind_are_another_version():
    Path("tree.csv").write_text("node,parent,zone,floor\n0,,1,2\n1,0,1,2\n2,0,2,1\n")
    tree = {"network": "tree.csv", "nodes": None, "shape": None}
    for group in "node", "zone", "floor", "zone":
        _, stages = served(run(**tree, group=group))
    assert [stage.jobs[0].version for stage in stages] == [1, 2, 3, 2]


def test_a_job_that_returns_to_its_options_returns_to_its_version():
    for options in {"k": 3}, {"k": 4}, {}, {"k": 3}, {"k": 10}:
        _, stages = served(run(reducer="top-k", **options))
    assert [stage.jobs[0].version for stage in stages] == [1, 2, 3, 1, 3]


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "other", "nodes": 5},
        {"sensor": None},
        {"sensor": "s.py:other", "nodes": 9, "reducer": "top-k"},
        {"nodes": 5, "rounds": 1},
    ],
)
def test_an_unrelated_scenario_is_refused_the_folder_and_gets_its_own(keys):
    path, _ = served(run())
    with pytest.raises(BadInput, match="another scenario"):
        served(run(**keys), path)
    assert served(run(**keys))[0] != path


def test_a_changed_scenario_does_not_take_the_log_of_another_broker():
    assert served(run())[0] != served(run(nodes=5, broker="mqtt://127.0.0.1:28832"))[0]


def test_a_change_that_has_not_begun_leaves_the_folder_as_it_was():
    path, _ = served(run())
    before = [(path / name).read_text() for name in ("scenario.toml", "plan.csv")]
    with open_folder(path, run(nodes=5), "basestation"):
        pass
    assert [(path / name).read_text() for name in ("scenario.toml", "plan.csv")] == before
    assert len(served(run())[1]) == 1


def test_the_stages_outlast_both_copies_of_the_state():
    served(run())
    path, stages = served(run(nodes=5, reducer="top-k"))
    for name in STATE, STATE_COPY:
        (path / name).write_text("")
    _, found = served(run(nodes=5, reducer="top-k"), path)
    assert [(each.slot, each.jobs) for each in found] == [(each.slot, each.jobs) for each in stages]


def test_a_log_of_format_1_is_found_by_its_name_and_changed():
    path = shutil.copytree(STORED / "owing/plain/run", Path("runs/default-d5d74d27"))
    prepared = run(nodes=5, reducer="top-k", k=100, period=1)
    found, (first, second) = served(prepared)
    assert (found, second.changes) == (path, ["added node '4'"])
    assert first.jobs == Stage.of(prepared).jobs
