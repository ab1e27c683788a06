import json

import rootward as api
from basestation.reports.summary import Slots
from basestation.reports.summary_text import summary_lines
from basestation.runlog.schema import Dropped
from tests.basestation.reports.runs import record


def test_a_slot_counts_by_its_last_record(tmp_path):
    partial = {"status": "partial", "missing": ["2"]}
    logs = {
        "latency": [record(1, slot=1, **partial), record(2, slot=5), record(3, slot=6)],
        "late": [record(0, slot=2, **partial), record(0, slot=3, **partial), record(0, slot=3)],
        "dropped": [Dropped("2", 2, [(1, 2)], "its spool was full", "").as_json()],
    }
    for name, lines in logs.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    (summary,) = api.report(tmp_path)
    assert (summary.rounds, summary.slots) == (3, Slots(3, 2, 1, 2, {"2": 2}))
    assert "readings of 2 periods on '2'" in "".join(summary_lines(summary))
    assert api.report(tmp_path, since="2")[0].slots is None


def test_dropped_periods_are_given_by_node(tmp_path):
    lines = [Dropped(str(node), node, [], "its spool was full", "") for node in range(1, 13)]
    (tmp_path / "latency.jsonl").write_text(json.dumps(record(1, slot=1)) + "\n")
    (tmp_path / "dropped.jsonl").write_text("".join(json.dumps(x.as_json()) + "\n" for x in lines))
    text = "".join(summary_lines(api.report(tmp_path)[0]))
    assert "12 periods on '12', 11 periods on '11'" in text and "3 periods on 2 other nodes" in text
