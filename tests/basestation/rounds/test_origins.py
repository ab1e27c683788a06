"""Which node, and when: from tables, synthetic readings and live sensors."""

import csv
import math
import time
from datetime import datetime

import pytest

from basestation.calibration.check_reducer import check_reducer
from basestation.planning.costs.samples import sample_of
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from basestation.rounds.virtual_rounds import virtual_rounds
from basestation.runlog.logfile import read_log
from basestation.scenario.keys import NamedJob
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from node_agent.model.names import token
from node_agent.protocol.packing import pack_readings
from tests.basestation.rounds.cluster import spooled
from tests.support import REPOSITORY, logged, rootward, wait_for

MEANS = REPOSITORY / "examples/means/site.toml"
NODES = "node,parent,zone\ngw,,\na,gw,attic\n=b/#,a,attic\nc,a,cellar\n"
READINGS = """mote,time,x,y
a,2025-03-01 10:00:00,1,10
=b/#,2025-03-01 10:20:00.5,9,20
c,2025-03-01 10:30:00,4,
c,2025-03-01 11:30:00,-1,40
"""
KEEP = """
class Keep:
    def lift(self, reading, *, at, node):
        return [[node, at, reading]]
    merge = staticmethod(lambda a, b: a + b)
    finish = staticmethod(sorted)

class Add:
    lift = finish = staticmethod(lambda x: x)
    def merge(self, a, b):
        a[:] = map(sum, zip(a, b))
        return a
"""
TEN = datetime.fromisoformat("2025-03-01T10:00Z").timestamp()


def results(scenario):
    return [each.record.result for each in virtual_rounds(prepare(scenario), True)]


@pytest.fixture
def site(tmp_path):
    for name, text in ("nodes.csv", NODES), ("r.csv", READINGS), ("keep.py", KEEP):
        (tmp_path / name).write_text(text)

    def scenario(readings=None, **keys):
        table = {"readings": tmp_path / "r.csv", "node": "mote", "value": "x"}
        table |= {"round": "time", "window": "1h"}
        if readings:
            (tmp_path / "r.csv").write_text(readings)
            table = {"readings": tmp_path / "r.csv"}
        usual = {"network": tmp_path / "nodes.csv", "scheduler": "root-only"}
        return load_scenario(**usual | ({} if readings is False else table) | keys)

    return scenario


@pytest.mark.parametrize("scheduler", ["root-only", "all"])
def test_the_examples_give_what_a_plain_mean_cannot(scheduler):
    (result,) = results(load_scenario(MEANS, scheduler=scheduler))
    assert result["temperature"]["mean"] == (12 + 22) / 2
    assert result["energy"] == {"used": 3 + 1 + 2, "resets": 1}
    assert result["heating"]["mean"] == (2000 / 4 + 100) / 2
    assert result["wind"]["degrees"] == 0
    assert result["noise"]["level"] == pytest.approx(10 * math.log10((4e5 + 1e9) / 5))


@pytest.mark.soak
def test_the_examples_pass_the_check():
    assert check_reducer(load_scenario(MEANS)).counterexample is None


@pytest.mark.parametrize(
    ("cell", "keys", "at"),
    [
        ("2025-03-01 10:20:00.5", {"window": "1d"}, "2025-03-01T10:20:00.500"),
        ("2025-03-01T10:20+01:00", {}, "2025-03-01T09:20:00Z"),
        ("01.07.2025 10:20:00", {"timezone": "CET", "dates": "day-first"}, "2025-07-01T08:20:00Z"),
        ("1740824400", {"time_format": "unix"}, "2025-03-01T10:20:00Z"),
        ("10:20", {"window": "1h"}, "10:20:00"),
        ("27951", {"window": "100"}, 27951),
        ("Trial 1", {}, None),
    ],
)
def test_a_time_is_written_as_the_table_has_it(site, cell, keys, at):
    (result,) = results(site(f"node,round,value\nc,{cell},5\n", reducer="extremes", **keys))
    assert result["highest"] == [{"value": 5, "node": "c", "at": at}]


def test_a_list_reaches_a_users_reducer_with_its_node_and_time(site, tmp_path):
    first, _ = results(site(reducer=f"{tmp_path}/keep.py:Keep", value=["x", "y"]))
    assert first == [["=b/#", TEN + 1200.5, [9, 20]], ["a", TEN, [1, 10]]]
    with pytest.raises(BadInput, match="several columns, but a built-in reducer takes one"):
        results(site(value="x,y"))


def test_a_reducer_that_changes_its_list_leaves_the_table_alone(site, tmp_path):
    prepared = prepare(site(reducer=f"{tmp_path}/keep.py:Add", value="x,y"))
    for _ in range(2):
        assert next(virtual_rounds(prepared, True)).record.result == [10, 30]


def test_samples_are_read_back_by_their_slot_and_their_own_time(site, tmp_path):
    header, keep = "slot,node,job,group,at,value\n", f"{tmp_path}/keep.py:Keep"
    rows = '7,a,,,2025-03-01T10:00:00.250Z,"[1, 2.5]"\n'
    scenario = site(header + rows, round="slot", reducer=keep)
    assert results(scenario) == [[["a", TEN + 0.25, [1, 2.5]]]]
    with pytest.raises(BadInput, match="line 3: at cannot be ''"):
        results(site(header + rows + "7,c,,,,[3]\n", round="slot", reducer=keep))


def test_groups_go_by_node_or_by_a_column_of_the_nodes(site, tmp_path):
    def counts(scenario):
        return {group: result["count"] for group, result in results(scenario)[0].items()}

    assert counts(site(group="node")) == {"a": 1, "=b/#": 1, "c": 1}
    assert counts(site(group="zone", reducer="extremes")) == {"attic": 2, "cellar": 1}
    synthetic = site(False, group="zone", units=2, reducer="extremes")
    assert counts(synthetic) == {"attic": 4, "cellar": 2, "(no zone)": 2}
    assert results(synthetic)[0]["cellar"]["lowest"][0]["node"] == "c"
    prepared = prepare(synthetic)
    prepared.write_plan(tmp_path / "plan.csv")
    assert counts(site(False, group="zone", network=tmp_path / "plan.csv")) == counts(synthetic)
    (tmp_path / "packed").write_bytes(pack_run(prepared))
    assert unpack_run(tmp_path / "packed").config == prepared.config
    (tmp_path / "map.csv").write_text("id,x,y,Zone\ngw,0,0,NA\na,1,0,007\n")
    placed = site(False, group="zone", units=1, network=tmp_path / "map.csv", range=2, root="gw")
    assert counts(placed) == {"NA": 1, "007": 1}
    assert counts(site("node,zone,value\na,door,1\n", group="zone")) == {"door": 1}


def test_only_the_jobs_that_ask_are_sized_with_node_and_time(site):
    def sample(reducer):
        return sample_of(site(False, reducer=reducer), NamedJob("")).readings

    plain, stamped = sample("stats"), sample("extremes")
    assert plain == [value for value, _, _ in stamped]
    assert len(pack_readings(stamped)) > len(pack_readings(plain)) + len(plain)


@pytest.mark.soak
def test_an_emulation_gives_the_simulations_result(tmp_path):
    scenario = REPOSITORY / "examples/readings/extremes.toml"
    for command in "simulate", "emulate":
        flags = "--scheduler", "random", "--group", "node", "--k", 2, "--out", command
        rootward(command, scenario, *flags, cwd=tmp_path)
    simulated, emulated = (logged(tmp_path / name) for name in ("simulate", "emulate"))
    assert [each["result"] for each in emulated] == [each["result"] for each in simulated]
    rootward("report", "emulate", "--results-csv", "results.csv", cwd=tmp_path)
    with (tmp_path / "results.csv").open() as file:
        assert all(r["node"] == r["group"] for r in csv.DictReader(file) if "est/" in r["field"])


# A reading is the time at which it was taken, by a clock that all processes share.
CLOCK = """
import time

def read(node):
    return time.monotonic()

def stream(node):
    while True:
        yield time.monotonic()
        time.sleep(0.02)

stream.stream = True
"""


@pytest.mark.parametrize("sensor", ["stream", pytest.param("read", marks=pytest.mark.soak)])
def test_live_readings_keep_node_and_time_through_relays_and_late_rounds(cluster, tmp_path, sensor):
    (tmp_path / "clock.py").write_text(CLOCK)
    live, run, period = ("--sensor", f"clock.py:{sensor}"), tmp_path / "run", 0.4
    job = "--reducer", "extremes", "--group", "node", "--scheduler", "root-only"
    flags = *live, *job, "--period", period, "--patience", 30
    cluster.agent(1, *live), cluster.agent(2, *live)
    base = cluster.base(*flags)
    began = cluster.next_record(lambda record: record["status"] == "complete")["slot"]
    base.kill(), base.wait()
    wait_for(lambda: spooled(tmp_path / f"spool/{token('2')}.spool") > began + 3)
    cluster.base(*flags)
    wait_for(lambda: [each for each in read_log(run / "late.jsonl") if "2" in each["result"]])
    offset = time.time() - time.monotonic()
    for record in *logged(run), *read_log(run / "late.jsonl"):
        for node, result in (record["result"] or {}).items():
            for entry in *result["highest"], *result["lowest"]:
                at = datetime.fromisoformat(entry["at"]).timestamp()
                after_s = at - datetime.fromisoformat(record["slot_at"]).timestamp()
                assert entry["node"] == node
                assert -0.002 <= after_s + (period if sensor == "stream" else 0) <= period + 0.002
                assert at == pytest.approx(entry["value"] + offset, abs=5)
