"""Traces say which job an action served."""

import json

import pytest

import rootward
from basestation.reports.page.timelines import timelines
from basestation.runlog.history import load_history

SCENARIO = """
network = {nodes = 2, c_r = 0, jitter = 0}
schedule = {scheduler = "root-only"}
run = {rounds = 1}
jobs = [{name = "small", units = 100}, {name = "large", units = 300}]
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "jobs.toml").write_text(SCENARIO)
    rootward.simulate(rootward.load_scenario(tmp_path / "jobs.toml"), tmp_path / "run")
    return tmp_path / "run"


def test_explain_the_export_and_the_page_name_each_actions_job(run, tmp_path):
    told = rootward.explain(run, trace=tmp_path / "trace.json")
    assert "by job: large 75%, small 25%." in told.diagnosis.text
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    sends = [event["name"] for event in events if event.get("cat") == "send"]
    assert sends == ["send small", *["send large"] * 3]
    (timeline,) = timelines(load_history(run), 0, 10**6)
    assert (timeline["jobs"], timeline["barJobs"][1]) == (["small", "large"], [0, 1, 1, 1])


def test_a_trace_that_does_not_say_it_is_charged_to_no_job(run):
    trace = json.loads((run / "traces.jsonl").read_text())
    for node in trace["nodes"].values():
        node["actions"] = [action[:4] for action in node["actions"]]
    (run / "traces.jsonl").write_text(json.dumps(trace) + "\n")
    assert "by job" not in rootward.explain(run).diagnosis.text
