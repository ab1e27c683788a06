import csv
import json

import pytest

from basestation.outputs.tidy import TidyRow, rows
from basestation.reports.api import report
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from tests.basestation.outputs.samples import AT, SPECTRUM, alarm, record, two_jobs
from tests.support import REPOSITORY, logged, rootward


@pytest.mark.parametrize(
    ("result", "fields"),
    [
        (7, {"value": 7}),
        (None, {}),
        ({"quantiles": {"0.5": 2}, "min": None}, {"quantiles/0.5": 2, "min": None}),
        ({"top": [9, 8], "ok": True}, {"top/0": 9, "top/1": 8, "ok": 1}),
        ({"a/b": 1, "a": {"b": 2}, "a~1b": "x"}, {"a~1b": 1, "a/b": 2, "a~01b": "x"}),
    ],
)
def test_each_value_has_a_field_of_its_own(result, fields):
    found = list(rows(record(1, result), lambda job: False))
    assert found == [TidyRow("", "", field, value) for field, value in fields.items()]


def test_a_reading_keeps_its_node_and_a_spectrum_its_frequencies():
    assert list(rows(record(1, alarm("a", "b")), bool)) == [
        TidyRow("", "", "nodes_above", 2, ("a", "b")),
        TidyRow("", "", "highest/0", 90, ("a",), AT),
        TidyRow("", "", "highest/1", 89, ("b",), AT),
    ]
    assert [row.field for row in rows(record(1, alarm("a", "b")), bool, 1)][1:] == ["highest/0"]
    assert list(rows(record(1, SPECTRUM), bool)) == [
        TidyRow("", "", "power", 3, frequency_hz="0"),
        TidyRow("", "", "power", 4, frequency_hz="12.5"),
    ]


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_table_of_a_grouped_run(tmp_path):
    scenario = REPOSITORY / "examples/readings/grouped.toml"
    rootward("simulate", scenario, "--scheduler", "all", "--out", "run", cwd=tmp_path)
    rootward("report", "run", "--results-csv", "results.csv", cwd=tmp_path)
    found = table(tmp_path / "results.csv")
    assert {(r["slot_at"], r["slot"], r["group"], r["field"]): r["value"] for r in found} == {
        (each["slot_at"], str(each["slot"]), group, field): str(value)
        for each in logged(tmp_path / "run")
        for group, result in each["result"].items()
        for field, value in result.items()
    }
    assert len(found) > 12


def test_a_slots_last_record_wins_and_a_gap_shows(tmp_path):
    logs = {
        "latency.jsonl": [record(1, 1, "partial"), record(3, None, "failed"), two_jobs(4)],
        "late.jsonl": [record(2, {"=cmd": -2}), record(1, 5, "partial"), record(1, 6)],
    }
    for name, lines in logs.items():
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    expected = [
        ["1", "complete", "", "value", "6"],
        ["2", "complete", "", "'=cmd", "-2"],
        ["3", "failed", "", "", ""],
        ["4", "complete", "heat", "mean", "2.5"],
        ["4", "failed", "hum", "", ""],
    ]
    for since, first in (None, 0), ("3", 2):
        report(tmp_path, results_csv=tmp_path / "out.csv", since=since)
        columns = "slot", "status", "job", "field", "value"
        assert [[r[c] for c in columns] for r in table(tmp_path / "out.csv")] == expected[first:]


@pytest.mark.parametrize(
    "flags",
    [
        {"influxdb": "http://me:s3cret@db/write?db=x"},
        {"influxdb": "http://db/write?db=x&u=me&p=s3cret"},
        {"influxdb": "http://db/write?db=x&precision=s"},
        {"influxdb": "http://db:8086"},
        {"home_assistant": "mqtt://me:s3cret@hub"},
        {"home_assistant_prefix": "a/#"},
        {"prometheus": "0"},
        {"prometheus": ":9464"},
    ],
)
def test_a_bad_address_is_refused_without_its_secret(flags):
    with pytest.raises(BadInput, match="cannot be") as refusal:
        load_scenario(**flags)
    assert "s3cret" not in str(refusal.value)
