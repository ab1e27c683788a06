"""A scenario changes while readings are owed, with real processes."""

import pytest

from basestation.runlog.logfile import read_log
from tests.basestation.rounds.cluster import LIVE
from tests.support import logged, soak, wait_for


@pytest.mark.parametrize("change", [("--nodes", 2, "--out", "next"), soak(("--period", 0))])
def test_what_a_log_is_owed_is_collected_first(cluster, tmp_path, change):
    old = tmp_path / "run"
    flags = *LIVE, "--period", 0.5, "--patience", 2

    def read(node):
        return (tmp_path / f"{node}.read").read_text().split()

    cluster.agent(1, *LIVE)
    leaf, base = cluster.agent(2, *LIVE), cluster.base(*flags)
    cluster.next_record(lambda record: record["status"] == "complete")
    base.terminate(), base.wait()
    before, count = logged(old), len(read(2))
    wait_for(lambda: len(read(2)) > count + 2)
    leaf.kill(), leaf.wait()
    in_the_outage = read(1)
    base = cluster.base(*flags, *change, "--rounds", len(before) + 3)
    base.wait(120)
    later = logged(tmp_path / "next") or logged(old)[len(before) + 1 :]
    assert later, base.said()
    records = *logged(old)[: len(before) + 1], *read_log(old / "late.jsonl")
    final = {record["slot"]: record for record in records}
    counted = [each for r in (*final.values(), *later) for each in r["result"] or ()]
    assert len(counted) == len(set(counted)) and set(in_the_outage) <= set(counted)
    # Node 2 is away, so the slots since the old log's last record are reported.
    (line,) = (line for line in read_log(old / "dropped.jsonl") if line["node"] == "2")
    assert line["slots"][-1][0] <= before[-1]["slot"] + 1 and line["slots"][-1][1] >= max(final)
    assert "a new log began" in line["reason"]
    if "next" not in change:
        assert later[0]["slot"] > max(final)
