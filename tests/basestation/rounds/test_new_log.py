"""A changed scenario begins a new log, with real processes."""

from basestation.runlog.logfile import read_log
from basestation.runlog.state import stored_state
from tests.basestation.rounds.cluster import LIVE
from tests.support import logged, wait_for


def test_a_new_log_first_collects_what_the_old_one_is_owed(cluster, tmp_path):
    old, new = tmp_path / "run", tmp_path / "next"
    flags = *LIVE, "--period", 0.5, "--patience", 2

    def read(node):
        return (tmp_path / f"{node}.read").read_text().split()

    cluster.agent(1, *LIVE)
    leaf, base = cluster.agent(2, *LIVE), cluster.base(*flags)
    cluster.next_record(lambda record: record["status"] == "complete")
    base.terminate(), base.wait()
    last, count = logged(old)[-1]["slot"], len(read(2))
    wait_for(lambda: len(read(2)) > count + 2)
    leaf.kill(), leaf.wait()
    in_the_outage = read(1)
    cluster.base(*flags, "--nodes", 2, "--out", new)
    wait_for(lambda: logged(new))
    final = {r["slot"]: r for r in (*logged(old), *read_log(old / "late.jsonl"))}
    counted = [each for r in (*final.values(), *logged(new)) for each in r["result"] or ()]
    assert len(counted) == len(set(counted)) and set(in_the_outage) <= set(counted)
    # Node 2 is away, so the slots since the old log's last record are reported.
    (line,) = (line for line in read_log(old / "dropped.jsonl") if line["node"] == "2")
    assert line["slots"][-1][0] <= last + 1 and line["slots"][-1][1] >= max(final)
    assert "a new log began" in line["reason"] and stored_state(old)["ended"]
