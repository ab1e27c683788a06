import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from basestation.reports import exports
from basestation.reports.api import report
from basestation.reports.comparison import HEADER, comparison, comparison_lines
from basestation.reports.summary_text import summary_lines
from basestation.runlog import reader
from node_agent.errors import BadInput
from tests.basestation.reports.runs import AWKWARD, read_csv, record, simulated, write_log
from tests.support import records, rootward


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run/latency.jsonl"


def test_percentiles_are_nearest_ranks_of_the_rounds_with_a_result(log):
    failed = record(101, 600.0, status="failed", missing=["a", "b", "c"], error="no result")
    rounds = [record(n, float(101 - n)) for n in range(1, 101)]
    rounds[0] |= {"status": "partial", "missing": ["a", "b"]}
    rounds[1] |= {"status": "partial", "missing": ["b"]}
    (summary,) = report(write_log(log, [*rounds, failed]))
    assert summary.latency == {"p50": 50, "p95": 95, "p99": 99, "max": 100}
    assert summary.statuses == {"complete": 98, "partial": 2, "failed": 1}
    assert list(summary.missing.items()) == [("b", 2), ("a", 1)]
    assert (summary.slowest_round, summary.errors) == (1, {"no result": 1})


@pytest.mark.parametrize(
    ("count", "p95", "p99"), [(3, None, None), (19, None, None), (20, 19, None), (99, 95, None)]
)
def test_no_percentile_is_given_of_too_few_rounds(log, count, p95, p99):
    failed = [record(count + n, status="failed") for n in range(1, 101)]
    write_log(log, [*(record(n, float(n)) for n in range(1, count + 1)), *failed])
    page, table = log.with_name("page.html"), log.with_name("summary.csv")
    (summary,) = report(log, html=page, summary_csv=table)
    assert summary.latency == {"p50": (count + 1) // 2, "p95": p95, "p99": p99, "max": count}
    shown = dict(zip(HEADER, *comparison([summary]), strict=True))
    assert (shown["p95"] == ["-"], shown["p99"]) == (p95 is None, ["-"])
    figures = re.findall(r'\["(p\d\d|max)", ?\d', page.read_text())
    assert figures == ["p50", *["p95"] * bool(p95), "max"]
    assert read_csv(table)[0]["p99_s"] == ""
    assert not re.search(r"p99 \d", "".join(summary_lines(summary)))


def test_incomplete_nodes_are_named_beside_the_missing_ones(log):
    write_log(log, [record(n, status="partial", incomplete=list("ba"[:n])) for n in (1, 2)])
    rounds, summaries = log.with_name("r.csv"), log.with_name("s.csv")
    # A table from before that column is ours to write again.
    rounds.write_bytes(",".join(exports.ROUNDS[:-1]).encode() + b"\r\n")
    (summary,) = report(log, csv=rounds, summary_csv=summaries)
    assert "  incomplete 'b' in 2 rounds; 'a' in 1 round" in summary_lines(summary)
    assert [json.loads(row["incomplete"]) for row in read_csv(rounds)] == [["b"], ["b", "a"]]
    assert json.loads(read_csv(summaries)[0]["incomplete"]) == {"b": 2, "a": 1}


def test_the_error_is_also_given_without_disturbed_rounds(log):
    rounds = [record(1, 1.02), record(2, 3.0, attempts=2), record(3, 2.0, faults=[{"kind": "cut"}])]
    (summary,) = report(write_log(log, [*rounds, record(4, 2.0, status="partial", missing=["a"])]))
    assert (summary.accuracy.median_error, summary.accuracy.worst_error) == (1, 2)
    assert summary.undisturbed.median_error == pytest.approx(0.02)


def test_the_terminal_compares_schedulers_at_every_percentile(log):
    (fast,) = report(write_log(log, [record(n, 1.0) for n in range(1, 101)]))
    (slow,) = report(write_log(log, [record(n, 2.0) for n in range(1, 101)]))
    slow = replace(slow, scheduler="/home/me/mine.py:f:rate=250kbit/s")
    _, first, second = comparison_lines([fast, slow])
    assert "x)" not in first and second.count("2.000 s (2x)") == 4
    assert " mine.py:f:rate=250kbit/s " in second
    assert "scheduler mine.py:f:rate=250kbit/s" in summary_lines(slow)[0]


def test_steps_are_never_compared_with_seconds(tmp_path, log):
    steps = simulated(tmp_path / "steps", nodes=5, scheduler="all")
    seconds = simulated(tmp_path / "seconds", nodes=5, scheduler="all", step_ms=2)
    summaries = report(write_log(log, [record(1)]), steps, seconds)
    assert [each.unit for each in summaries] == ["s", "steps", "s"]
    assert summaries[2].latency["max"] == pytest.approx(summaries[1].latency["max"] / 500)
    assert summaries[2].accuracy is None
    assert ["x)" in line for line in comparison_lines(summaries)[2:]] == [False, True]
    with pytest.raises(BadInput, match="mixes measured and simulated"):
        report(write_log(log, [record(1), record(2, None)]))


def test_a_simulated_fault_counts_in_seconds_as_in_steps(tmp_path):
    keys = {"nodes": 9, "scheduler": "hold-all", "rounds": 3}
    keys["faults"] = ["slow node=2 factor=30 round=2"]
    steps, seconds = report(
        simulated(tmp_path / "steps", **keys), simulated(tmp_path / "seconds", **keys, step_ms=1)
    )
    assert seconds.slowest_round == 2
    assert seconds.latency["max"] == pytest.approx(steps.latency["max"] / 1000)


def test_rotated_parts_and_a_torn_last_line(log):
    write_log(log.with_name("latency.000001.jsonl"), [record(1), record(2)])
    write_log(log, [record(3)], tail=json.dumps(record(4))[:-9])
    assert [each.rounds for each in report(log.parent, log)] == [3, 3]
    log.unlink()
    assert report(log.parent)[0].rounds == 2


def test_a_rotation_while_reading_loses_and_doubles_nothing(log, monkeypatch):
    write_log(log, [record(1), record(2)])
    read_part, rotated = reader._read_part, log.with_name("latency.000001.jsonl")

    def read_after_rotating(path, kind):
        if not rotated.exists():
            log.rename(rotated)
            write_log(log, [record(3)])
        return read_part(path, kind)

    monkeypatch.setattr(reader, "_read_part", read_after_rotating)
    assert [each.round for each in reader.read_lines(log, reader.RoundLine)] == [1, 2, 3]


def test_a_log_as_an_editor_saves_it(tmp_path):
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(record(n, float(n))) for n in (1, 2))
    (tmp_path / "copy.txt").write_text(text, encoding="utf-8")
    assert report(tmp_path / "copy.txt")[0].latency["max"] == 2


@pytest.mark.parametrize(
    "rounds, says",
    [([], "none logged yet"), ([record(1, 60.0, status="failed")], "no round has a result")],
)
def test_a_run_with_no_results(log, tmp_path, rounds, says):
    (summary,) = report(write_log(log, rounds), html=tmp_path / "r.html", csv=tmp_path / "r.csv")
    assert says in "\n".join(summary_lines(summary))


@pytest.mark.parametrize(
    "line, says",
    [
        (json.dumps(record(2, "fast")), "line 2: .*latency_s"),
        (json.dumps(record(2, format=2)), "format 2 is newer"),
        ('{"format": 3, "all": "different"}', "format 3 is newer"),
    ],
)
def test_a_bad_line_is_named(log, line, says):
    with pytest.raises(BadInput, match=says):
        report(write_log(log, [record(1)], tail=line + "\n"))


def test_a_folder_of_runs_is_told_apart_from_a_run(log, tmp_path):
    write_log(log, [record(1)])
    with pytest.raises(BadInput, match=f"such as {log.parent}"):
        report(tmp_path)


@pytest.mark.parametrize(
    "since, kept",
    [
        ("3", [3, 4]),
        ("noon", [2, 3, 4]),
        ("90min", [2, 4]),
        ("1h 30m", [2, 4]),
        ("2 days", [1, 2, 4]),
        ("2001-01-01", [1, 2, 4]),
        ("1970-01-01T01:00:00+01:00", [1, 2, 3, 4]),
        ("9", []),
    ],
)
def test_since_on_a_clock_that_stepped(log, tmp_path, since, kept):
    ago = [(datetime.now(UTC) - timedelta(hours=hours)).isoformat() for hours in (2, 1, 0)]
    times = [ago[0], ago[1], "1970-01-01T00:00:09.000Z", ago[2]]
    rounds = [record(n, started_at=at) for n, at in enumerate(times, 1)]
    rounds[1]["round"] = "noon"
    report(write_log(log, rounds), since=since, csv=tmp_path / "r.csv")
    assert [int(row["number"]) for row in read_csv(tmp_path / "r.csv")] == kept


def test_since_a_time_between_labels_that_are_times(log):
    write_log(log, [record(n, round=f"2004-03-01T0{n}:00:00") for n in (1, 2, 3)])
    (summary,) = report(log, since="2004-03-01 01:30")
    assert (summary.rounds, summary.since) == (2, "from round 2004-03-01T02:00:00")


@pytest.mark.parametrize("since", ["soon", "", "5 months", "9" * 30 + "d"])
def test_since_refuses_what_it_cannot_read(log, since):
    with pytest.raises(BadInput, match="--since cannot be"):
        report(write_log(log, [record(1)]), since=since)


def test_exports_keep_text_as_text_and_failures_apart(log, tmp_path):
    partial = record(1, round="=A1", status="partial", missing=AWKWARD)
    write_log(log, [partial, record(2, 60.0, status="failed", error="@late")])
    report(log, csv=tmp_path / "r.csv", summary_csv=tmp_path / "s.csv")
    first, second = read_csv(tmp_path / "r.csv")
    assert (first["round"], json.loads(first["missing"])) == ("'=A1", AWKWARD)
    assert (second["latency_s"], second["failed_after_s"]) == ("", "60.0")
    assert second["error"] == "'@late"
    (summary,) = read_csv(tmp_path / "s.csv")
    assert (summary["max_s"], summary["max_steps"], summary["failed"]) == ("1.0", "", "1")


@pytest.mark.parametrize("option", ["html", "csv", "summary_csv"])
def test_only_our_own_files_are_replaced(log, tmp_path, option):
    target = tmp_path / "out"
    write_log(log, [record(1)])
    target.write_text("mine")
    with pytest.raises(BadInput, match="--force"):
        report(log, **{option: target})
    assert target.read_text() == "mine"
    for force in (True, False):
        report(log, **{option: target}, force=force)
    for part in (log, log.with_name("plan.csv")):
        with pytest.raises(BadInput, match="belongs to a run"):
            report(log, **{option: part}, force=True)


def test_the_command_prints_no_control_characters_and_only_json_with_json(log):
    write_log(log, [record(1, round="\x1b[2J", status="partial", missing=AWKWARD)])
    text = rootward("report", log, log).stdout
    assert "\x1b" not in text and "[bold]küche" in text and "(1x)" in text
    (summary,) = records(rootward("report", log, "--json", "--csv", f"{log.parent}/r.csv").stdout)
    assert set(summary["missing"]) == set(AWKWARD)


def test_rows_of_unknown_nodes_are_shown(log):
    first = record(1, unknown_rows=3, unknown_nodes=["x", "y"])
    write_log(log, [first, record(2), record(3, unknown_rows=4, unknown_nodes=["y"])])
    said, page = "7 rows of unknown nodes, such as ", log.with_name("page.html")
    assert said + "'y', 'x'" in rootward("report", log, "--html", page, cwd=log.parent).stdout
    assert said in page.read_text()
    (summary,) = records(rootward("report", log, "--json", cwd=log.parent).stdout)
    assert (summary["unknown_rows"], summary["unknown_nodes"]) == (7, ["y", "x"])
