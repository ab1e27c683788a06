"""Raw samples of real runs, and the way back through `simulate`."""

import csv
import hashlib
import json
import shutil
import sys
from pathlib import Path

import pytest

import rootward
from basestation.network.loader import load_network
from basestation.runlog.logfile import read_log
from basestation.scenario.job_list import alone
from tests import support
from tests.support import ROOTWARD, logged, wait_for

STORED = Path(__file__).parents[2] / "stored/format-1/owing"
SENSOR = """\
import itertools, random, time
def read(node):
    began = time.monotonic()
    for n in itertools.count():
        time.sleep(max(0, began + n / 200 - time.monotonic()))
        yield {"wave": n + random.random()}
        if n % 8 == 0:
            word = random.choice(["007", 7, 7.5, "=1+1", "NA", "'a", "a b", " ", "[", "true"])
            yield {"t": random.choice([21.5, 20, -9999]), "xyz": [1, 2.5, n], "word": word}
read.stream = True
"""
REDUCERS = """\
class Sum:
    def empty(self): return 0
    def lift(self, reading): return reading[0] + reading[1] + reading[2]
    def merge(self, a, b): return a + b
    def finish(self, state): return {"sum": state}
class Words(Sum):
    def empty(self): return []
    def lift(self, reading): return [repr(reading)]
    def finish(self, state): return {"words": sorted(state)}
"""
SCENARIO = """\
network.file = "tree.csv"
readings.sensor = "sensor.py:read"
schedule.scheduler = "all"
run = { period = 0.3, rounds = 4, timing = "real", workers = 1, patience = 60 }
jobs = [
    { name = "wave", reducer = "spectrum", sample_rate = 200, segment = 15 },
    { name = "by-zone", channel = "t", reducer = "stats", group = "zone" },
    { name = "hot", channel = "t", reducer = "extremes", k = 3 },
    { name = "xyz", reducer = "reducers.py:Sum" },
    { name = "word", reducer = "reducers.py:Words" },
]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    tree = "node,parent,zone\npi1,,NA\n'=pi2,pi1,NA\n007,pi1,'-south\n"
    files = {"sensor.py": SENSOR, "reducers.py": REDUCERS, "s.toml": SCENARIO, "tree.csv": tree}
    for name, text in files.items():
        (folder / name).write_text(text)
    rootward.emulate(rootward.load_scenario(folder / "s.toml"), folder / "run")
    return folder


def approximately(result):
    if isinstance(result, dict):
        return {key: approximately(each) for key, each in result.items()}
    if isinstance(result, list):
        return list(map(approximately, result))
    return pytest.approx(result, abs=1e-9) if isinstance(result, float) else result


def test_simulate_gives_the_logs_results_from_the_file(site):
    file, (_, *records) = site / "all.csv", logged(site / "run")
    got = rootward.samples(site / "run", f"{records[0]['slot']}-{records[-1]['slot']}", csv=file)
    again = rootward.simulate(rootward.load_scenario(site / "s.toml", readings=file), site / "back")
    results = {record["round"]: record["result"] for record in again.records}
    # A busy host may have kept a node out of a round.
    whole = [record for record in records if record["status"] == "complete"]
    assert whole and not {lack.first for lack in got.lacking} & {each["slot"] for each in whole}
    for record in whole:
        assert results[record["slot"]] == approximately(record["result"])
    with file.open(newline="") as text:
        rows = list(csv.DictReader(text))
    waves = [(row["node"], row["value"]) for row in rows if row["job"] == "wave" and row["value"]]
    assert len(set(waves)) == len(waves) > 100
    cells = {cell for row in rows for cell in row.values()}
    assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} <= {"-9999"}


def test_an_extremes_time_finds_its_sample(site):
    record = next(each for each in logged(site / "run")[1:] if each["result"]["hot"]["count"])
    top = record["result"]["hot"]["highest"][0]
    got = rootward.samples(
        site / "run", since=top["at"], until=top["at"], node=top["node"], job="hot"
    )
    assert (record["slot"], top["node"], "hot", None, top["at"], top["value"]) in got.rows
    assert len({row.slot for row in got.rows}) <= 2


def test_a_file_of_one_job_serves_the_whole_scenario_or_a_lone_job(site):
    file, record = site / "one.csv", logged(site / "run")[-1]
    rootward.samples(site / "run", record["slot"], job="hot", csv=file)
    whole = rootward.load_scenario(site / "s.toml", readings=file)
    (results,) = (each["result"] for each in rootward.simulate(whole, site / "one").records)
    assert results["hot"]["count"] > 0 == results["wave"]["count"]
    lone = rootward.load_scenario(network=site / "tree.csv", readings=file, scheduler="all")
    (result,) = rootward.simulate(lone, site / "lone").records
    assert result["result"]["count"] == results["hot"]["count"]


def test_the_columns_may_be_rearranged_in_a_spreadsheet(site):
    file = site / "saved.csv"
    row = "21,5;;hot;checked;2025-03-01T08:00:00.000Z;7;4\r\n"
    file.write_text("\ufeffValue;Group;Job;Note;At;Node;Slot\r\n" + 2 * row)
    lone = rootward.load_scenario(network=site / "tree.csv", readings=file, scheduler="all")
    (record,) = rootward.simulate(lone, site / "saved").records
    assert (record["round"], record["result"]["sum"]) == (4, 43)


def test_what_is_lacking_is_named_and_the_rest_is_kept(site, tmp_path):
    shutil.copytree(site / "run", tmp_path / "run")
    for file in (tmp_path / "run/spool").glob("n007-*"):
        file.unlink()
    last = logged(site / "run")[-1]["slot"]
    args = "samples", "run", "--slot", f"{last - 1}-{last + 2}", "--csv", "out.csv"
    said = support.rootward(*args, cwd=tmp_path, status=1).stderr
    assert f"node '007', slots {last - 1}-{last}: its spool is not here" in said
    assert f"slots {last + 1}-{last + 2}: the log does not reach" in said
    assert f"{last},'=pi2,hot," in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"slot": "3-2"}, "give a slot as 120"),
        ({"slot": 10**6}, "ends with slot"),
        ({}, "one of --round, --slot, or --since"),
        ({"round": 99}, "no round 99; it holds rounds 1-4"),
        ({"since": "soon"}, "--since cannot be"),
        ({"since": "2001-01-01", "until": "2001-01-02"}, "begins after that time"),
        ({"slot": 1, "node": "7"}, "no node '7'; it has"),
        ({"slot": 1, "job": "cold"}, "no job 'cold'; it has"),
        ({"slot": 1, "csv": "run/plan.csv", "force": True}, "belongs to the run"),
        ({"slot": 1, "csv": "tree.csv"}, "exists"),
    ],
)
def test_refusals(site, monkeypatch, asked, why):
    monkeypatch.chdir(site)
    with pytest.raises(rootward.BadInput, match=why):
        rootward.samples("run", **asked)


def test_a_round_is_found_in_its_slot(site, tmp_path):
    shutil.copytree(site / "run", tmp_path / "run")
    last = logged(site / "run")[-1]
    later = {"round": 5, "number": 5, "slot": 900, "slot_at": "2031-01-02T03:04:05.000Z"}
    with (tmp_path / "run/latency.jsonl").open("a") as log:
        log.write(json.dumps(last | later) + "\n")
    got = rootward.samples(tmp_path / "run", round=5)
    assert str(got.first) == str(got.last) == "slot 900 (round 5, 2031-01-02 03:04:05 UTC)"
    assert rootward.samples(tmp_path / "run", 899).first.round is None
    assert {row.slot for row in rootward.samples(site / "run", round=4).rows} == {last["slot"]}


def test_a_request_past_the_limit_is_refused_before_any_spool_is_read(site, tmp_path):
    shutil.copytree(site / "run", tmp_path / "run", ignore=shutil.ignore_patterns("spool"))
    with (tmp_path / "run/latency.jsonl").open("a") as log:
        log.write(json.dumps(logged(site / "run")[-1] | {"slot": 5000, "number": 5}) + "\n")
    with pytest.raises(rootward.BadInput, match="10,002, over the limit of 10,000"):
        rootward.samples(tmp_path / "run", range(1, 3335))


def test_a_reducer_of_lists_is_told_that_a_simulation_has_none(site):
    with pytest.raises(rootward.BadInput, match=r"job 'xyz'.*plain numbers.*rootward samples"):
        rootward.simulate(rootward.load_scenario(site / "s.toml"), site / "never")


def test_a_column_that_another_job_groups_by_is_in_use(site, caplog):
    caplog.set_level("INFO", "rootward")
    scenario = rootward.load_scenario(site / "s.toml")
    load_network(rootward.override(alone(scenario, scenario.jobs[0]), units=3))
    assert "not using" not in caplog.text


@pytest.mark.parametrize("name", ["plain", "stream"])
def test_spools_of_format_1_give_what_the_release_counted_and_stay_as_they_are(name):
    def digests():
        files = filter(Path.is_file, (STORED / name).rglob("*"))
        return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}

    before, run = digests(), STORED / name / "run"
    got = rootward.samples(run, "1-9", spool=STORED / name / "spool")
    resumed = json.loads((STORED / name / "resumed.json").read_text())["same_boot"]["slots"]
    for slot in range(1, 10):
        stored = resumed[str(slot)]["readings"]
        for job, readings in stored.items() if isinstance(stored, dict) else [("", stored)]:
            own = [row.value for row in got.rows if (row.slot, row.job) == (slot, job)]
            assert sorted(own) == sorted(readings)
    assert got.count > 20 and digests() == before


@pytest.mark.soak
def test_without_a_period_samples_have_the_times_of_the_results(tmp_path):
    (tmp_path / "sensor.py").write_text("import random\nread = lambda node: random.random()\n")
    keys = {"sensor": f"{tmp_path}/sensor.py:read", "reducer": "extremes", "scheduler": "all"}
    run = rootward.emulate(rootward.load_scenario(nodes=3, **keys), tmp_path / "run")
    rows = rootward.samples(run.folder, since="1h").rows
    assert len(rows) == 9
    for record in run.records:
        (top,) = record["result"]["highest"]
        assert (record["slot"], top["node"], "", None, top["at"], top["value"]) in rows


def test_running_agents_give_their_samples_through_a_change(tmp_path, start, mosquitto):
    """Node 2 and the job `old` are removed. Only the root's spool is within reach."""
    (tmp_path / "sensor.py").write_text(
        "import random\ndef read(node):\n"
        "    return {'old': int(node), 'new': [random.random() for _ in range(400)]}\n"
    )
    broker, run = ("--broker", mosquitto().url), tmp_path / "run"

    def serve(nodes, *jobs):
        (tmp_path / "s.toml").write_text(
            f"network.nodes = {nodes}\nreadings.sensor = 'sensor.py:read'\n"
            "schedule.scheduler = 'root-only'\nrun = { period = 0.4, patience = 1 }\n"
            + "".join(f"[[jobs]]\nname = '{job}'\n" for job in jobs)
        )
        return start(*ROOTWARD, "basestation", "s.toml", "--out", run, *broker)

    def whole(*jobs):
        records = (*logged(run), *read_log(run / "late.jsonl"))
        found = (r for r in records if r["status"] == "complete" and (*r["result"],) == jobs)
        return next(found, None)

    agent = sys.executable, "-m", "node_agent", *broker, "--sensor", "sensor.py:read"
    agents = [start(*agent, "--node", node, "--spool", "far/away") for node in (1, 2)]
    service = serve(3, "old", "new")
    first = wait_for(lambda: whole("old", "new"))
    service.terminate()
    service.wait()
    serve(2, "new")
    later = wait_for(lambda: whole("new"))
    got = rootward.samples(run, first["slot"])
    assert not got.lacking
    assert [row.value for row in got.rows if row.job == "old"] == [0, 1, 2]
    new = [row.value for row in got.rows if row.job == "new"]
    assert (len(new), max(new)) == (1200, first["result"]["new"]["max"])
    assert {row.node for row in rootward.samples(run, later["slot"]).rows} == {"0", "1"}
    with pytest.raises(rootward.BadInput, match="job 'old' was not in the scenario then"):
        rootward.samples(run, later["slot"], job="old")
    agents[1].kill()
    got = rootward.samples(run, first["slot"])
    assert [(lack.node, lack.reason[:25]) for lack in got.lacking] == [
        ("2", "its agent does not answer")
    ]
    assert got.count == 2 * 401
