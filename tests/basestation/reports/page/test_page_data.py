"""What the page is given to draw."""

import json
import re

import pytest

from basestation.reports.api import explain, report
from basestation.reports.page import (
    events,
    html,
    job_results,
    result_lists,
    sampling,
    timelines,
    trees,
)
from basestation.reports.summary_text import facts
from tests.basestation.reports.explain.chains import SHAPED, chain, fault, queue
from tests.basestation.reports.runs import record, simulated, write_log
from tests.support import rootward


@pytest.fixture
def data(tmp_path):
    def data(*runs, **options):
        report(*runs, html=tmp_path / "page.html", **options)
        text = (tmp_path / "page.html").read_text()
        return json.loads(re.search(r'id="data">(.*?)</script>', text)[1])

    return data


def test_page_and_explain_blame_a_real_brokers_restart_and_no_node(data, tmp_path):
    run, flags = tmp_path / "run", ["--nodes", 6, "--scheduler", "hold-all", "--step-ms", 0.1]
    restart = "restart-broker round=2 duration=0.5"
    rootward("emulate", *flags, "--rounds", 2, "--fault", restart, "--out", run)
    calm, struck = data(run)["runs"][0]["traces"]
    told = [explain(run, number).diagnosis for number in (1, 2)]
    assert [calm["diagnosis"], struck["diagnosis"]] == [each.text for each in told]
    assert (told[1].cause, told[1].node, struck["bottleneck"]) == ("fault", None, None)
    assert "restart-broker" in told[1].text
    assert [struck["faults"][0][end] for end in ("start", "end")] == pytest.approx([0, 0.5])


def test_earlier_attempts_come_before_the_bars(data, tmp_path):
    run = chain(tmp_path / "run", tail=5, attempts=2, **fault("restart", node="mid", duration=1))
    (trace,) = data(run)["runs"][0]["traces"]
    assert trace["start"] * trace["part"] == pytest.approx(5)
    assert trace["blamed"] == trace["delays"] == [["retries", -1, 0, trace["start"]]]
    assert trace["path"][-1][-1] == trace["parts"]


def test_traffic_is_in_bytes_where_links_count_them(data, tmp_path):
    run = chain(tmp_path / "run", **SHAPED)
    line = json.loads((run / "traces.jsonl").read_text())
    line["nodes"]["mid"]["link_bytes"], line["nodes"]["leaf"]["link_bytes"] = 300, 700
    write_log(run / "traces.jsonl", [line])
    tree = data(run)["runs"][0]["traces"][0]["tree"]
    assert (tree["trafficUnit"], tree["traffic"]) == ("byte", [None, 300, 700])


def test_a_real_links_bars_last_until_the_packets_arrive(data, tmp_path):
    (trace,) = data(queue(tmp_path / "run", [1, 2, 3], [4, 7, 10]))["runs"][0]["traces"]
    tenth = trace["parts"] // 10
    assert trace["bars"][1] == [tenth, 3 * tenth, -1, *[0, 3 * tenth, -1] * 2]
    assert trace["tree"]["busy"] == [None, 9, 3] and not trace["delays"]


def test_any_list_of_a_result_is_drawn_with_its_labels(data, tmp_path):
    result = {
        "curve": [True, None, *range(20)],
        "pairs": [[f"n{n}", n] for n in range(13)],
        "axes": [{"rms": [1, 2, 3]}, {"rms": [4, 5]}],
        "highest": [{"value": 7, "node": "a", "at": "10:20"}, {"value": 6, "node": "b"}],
        "names": list("abcdefghijklm"),
    }
    (run,) = data(write_log(tmp_path / "log.jsonl", [record(1, result=result)]))["runs"]
    (listed,) = run["results"]["jobs"][0]["listed"]
    lists = {each["name"]: (each["values"], each.get("labels")) for each in listed["lists"]}
    assert lists == {
        "curve": ([1, None, *range(20)], None),
        "pairs/*/1": (list(range(13)), [f"n{n}" for n in range(13)]),
        "axes/0/rms": ([1, 2, 3], None),
        "axes/1/rms": ([4, 5], None),
        "highest": ([7, 6], ["node a at 10:20", "node b"]),
        "names": ([None] * 13, result["names"]),
    }


def test_lists_are_cut_to_fit_and_say_so(data, tmp_path, monkeypatch):
    monkeypatch.setattr(job_results, "_ALL_LIST_BYTES", 2000)
    monkeypatch.setattr(result_lists, "_MAX_VALUES", 50)
    monkeypatch.setattr(result_lists, "_MAX_LISTS", 1)
    rounds = [record(n, result={"a": [0.5] * 99, "b": [1] * 13}) for n in range(1, 35)]
    log = write_log(tmp_path / "log.jsonl", rounds)
    results = data(log)["runs"][0]["results"]
    listed = results["jobs"][0]["listed"]
    assert [int(each["round"]) for each in listed] == [1, 5, 9, 17, 25, 33, 34]
    (first,) = listed[0]["lists"]
    assert (len(first["values"]), first["length"], listed[0]["omitted"]) == (50, 99, 1)
    assert not results["allListed"]
    assert data(log, since="6")["runs"][0]["results"]["jobs"][0]["listed"][0]["round"] == "6"


def test_a_comparison_has_ratios_at_every_percentile_but_not_across_units(data, tmp_path):
    logs = [
        write_log(tmp_path / f"{k}.jsonl", [record(n, n * n**k / 100) for n in range(1, 101)])
        for k in (0, 1)
    ]
    table = data(*logs, simulated(tmp_path / "run", nodes=3, scheduler="all"))["comparison"]
    _, second, steps = (dict(zip(table["header"], row, strict=True)) for row in table["rows"])
    assert [second[p][1] for p in ("p50", "p95", "p99", "max")] == ["50x", "95x", "99x", "100x"]
    assert steps["scheduler"] == ["all"] and len(steps["p50"]) == 1


def test_results_go_by_job_and_a_late_record_replaces_its_slots(data, tmp_path):
    def line(slot, mean, status="complete"):
        jobs = {"a": {"status": status}, "b": {"status": "failed", "error": "no"}}
        result = {"a": {"mean": mean, "name": "x", "spectrum": [0] * 99}, "b": None}
        return record(slot, slot=slot, status="partial", jobs=jobs, result=result)

    write_log(tmp_path / "run/latency.jsonl", [line(1, 5, "partial"), line(2, 6, "partial")])
    write_log(tmp_path / "run/late.jsonl", [line(2, 7.5), line(3, 8) | {"round": 0, "number": 0}])
    a, b = data(tmp_path / "run")["runs"][0]["results"]["jobs"]
    assert [(each["name"], each["values"]) for each in a["series"]] == [("mean", [[5], [7.5], [8]])]
    assert (a["lacking"], b["lacking"], b["series"]) == ([0], [0, 1, 2], [])


def test_a_result_says_where_and_when_it_was_read(data, tmp_path):
    result = {"count": 1, "highest": [{"value": 7, "node": "<b>", "at": "10:20:00"}]}
    (run,) = data(write_log(tmp_path / "log.jsonl", [record(1, result=result)]))["runs"]
    count, highest = run["results"]["jobs"][0]["series"]
    assert (highest["values"], highest["origins"]) == ([[7]], [["node <b> at 10:20:00"]])
    assert count["origins"] is None


def test_a_partial_round_names_its_missing_and_its_incomplete_nodes(data, tmp_path):
    partial = record(1, status="partial", missing=["a"], incomplete=["b"])
    (run,) = data(write_log(tmp_path / "log.jsonl", [partial]))["runs"]
    assert [each["text"] for each in run["events"]["list"]] == ["missing 'a'", "incomplete 'b'"]


def test_a_long_log_keeps_its_extremes_and_its_rare_events(data, tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_MOST_OF_A_KIND", 10)
    rounds = [record(n, 1 + n % 7 / 100, attempts=1 + n % 2) for n in range(1, 5001)]
    rounds[777] |= {"latency_s": 90.0, "result": {"count": 99}}
    for each in rounds[100:200]:
        each |= fault("slow", node="3", factor=2)
    log = write_log(tmp_path / "log.jsonl", rounds)
    (run,) = data(log)["runs"]
    assert max(column["latency"][2] for column in run["columns"]) == 90
    assert max(point["measured"] for point in run["accuracy"]["points"]) == 90
    assert max(map(max, run["results"]["jobs"][0]["series"][0]["values"])) == 99
    first = run["events"]["list"][0]
    assert (first["kind"], first["rounds"], run["events"]["omitted"]) == (
        "fault",
        ["101", "200"],
        2490,
    )
    assert (tmp_path / "page.html").stat().st_size < 300_000
    monkeypatch.setattr(sampling, "_ALL_RECORDS", 1000)
    assert data(log)["runs"][0]["results"]["stride"] == 5


def test_traces_are_cut_to_fit_the_page(data, tmp_path, monkeypatch):
    run = simulated(tmp_path / "run", nodes=60, shape="chain", scheduler="root-only", rounds=8)
    monkeypatch.setattr(timelines, "_MAX_BARS", 500)
    monkeypatch.setattr(timelines, "_READ_PER_BYTE", 1000)
    monkeypatch.setattr(trees, "_MAX_NODES", 50)
    monkeypatch.setattr(html, "_ROOM", 22_000)
    whole = data(run, round=3)
    assert len(timelines.to_script(whole)) < 23_000
    traces = {trace["round"]: trace for trace in whole["runs"][0]["traces"]}
    assert len(traces) < 8 and traces["3"]["tree"]["omitted"] == 10
    assert "are merged" in traces["3"]["notes"][-1]


def test_the_report_and_its_page_give_the_predicted_range(data, tmp_path):
    rounds = [record(n, n / 2, predicted_range_s=[0.8, 1.6]) for n in range(1, 5)]
    log = write_log(tmp_path / "run/latency.jsonl", [*rounds, record(5)])
    ranges = [column.get("range") for column in data(log)["runs"][0]["columns"]]
    assert ranges == [[0.8, 1.6]] * 4 + [None]
    said = dict(facts(*report(log)))["range"]
    assert said == "predicted 800.0 ms to 1.600 s; 50% of the rounds lay within theirs"
