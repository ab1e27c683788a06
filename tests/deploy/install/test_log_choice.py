from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from deploy.install.log_choice import LogChoice
from node_agent.model.config import JobSpec, ReducerSpec


def test_a_hosts_log_cannot_name_libraries_that_the_workstation_never_deployed(tmp_path):
    (tmp_path / "s.py").write_text("def read(node): return 1")
    scenario = load_scenario(nodes=2, sensor=f"{tmp_path}/s.py:read", scheduler="all", units=1)
    own = ReducerSpec("Own", {"requires": ["ours", "theirs"]}, "digest")
    jobs = [JobSpec("a", own, "a"), JobSpec("b", ReducerSpec("spectrum", {}), "b")]
    choice = LogChoice(prepare(scenario, service=True), "log", False, jobs)
    assert choice.earlier_requirements(["ours", "unused"]) == ["ours", "numpy>=1.24"]
