"""The basestation and lone agents, each a process of its own, as on real hosts."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
from paho.mqtt import publish

from node_agent.model.names import token
from tests.basestation.rounds.cluster import LIVE, SENSOR, spooled
from tests.support import ROOTWARD, logged, needs, rootward, wait_for


def test_results_are_published_as_json(cluster, tmp_path):
    heard, client = [], mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda client, data, message: heard.append(json.loads(message.payload))
    client.connect("127.0.0.1", cluster.broker.port)
    client.subscribe("rootward/lab/results")
    cluster.agent(1, "--name", "lab"), cluster.agent(2, "--name", "lab")
    assert cluster.base("--rounds", 3, "--name", "lab").wait(90) == 0
    wait_for(lambda: client.loop(0.02) or len(heard) == 3)
    assert heard == logged(tmp_path / "run")
    assert [record["result"]["count"] for record in heard] == [3, 3, 3]


def test_kills_lose_no_reading_and_repeat_no_round(cluster, tmp_path):
    flags = *LIVE, "--timing", "paced", "--patience", 90, "--step-ms", 100, "--rounds", 5
    flags += "--period", 0
    base, agents = cluster.base(*flags), {node: cluster.agent(node, *LIVE) for node in "12"}

    def in_mid_round(number):
        """Every node has spooled its reading, and the round has half a second or more to go."""
        for node in "012":
            spool = tmp_path / ("run/spool" if node == "0" else "spool") / f"{token(node)}.spool"
            wait_for(lambda: spooled(spool) >= number)  # noqa: B023

    in_mid_round(1)
    agents["2"].kill()
    cluster.agent(2, *LIVE)
    wait_for(lambda: len(logged(tmp_path / "run")) >= 2)
    in_mid_round(3)
    base.kill(), base.wait()
    with (tmp_path / "run/latency.jsonl").open("a") as log:
        log.write('{"format":1,"round":3,"sta')
    assert cluster.base(*flags).wait(120) == 0
    log = logged(tmp_path / "run")
    assert [(record["round"], record["status"]) for record in log] == [
        (n, "complete") for n in range(1, 6)
    ]
    read = [line for node in "012" for line in (tmp_path / f"{node}.read").read_text().split()]
    assert sorted(reading for record in log for reading in record["result"]) == sorted(read)


@pytest.mark.soak
def test_a_node_is_left_out_and_rejoins_and_the_broker_may_restart(cluster, mosquitto):
    middle, _ = cluster.agent(1), cluster.agent(2)
    cluster.base("--patience", 1)
    cluster.next_record(lambda record: record["status"] == "complete")
    middle.send_signal(signal.SIGSTOP)
    assert cluster.next_record(lambda record: record["missing"] == ["1"])["result"]["count"] == 2
    middle.send_signal(signal.SIGCONT)
    cluster.next_record(lambda record: record["status"] == "complete")
    cluster.broker.kill(), cluster.broker.wait()
    mosquitto(port=cluster.broker.port)
    cluster.next_record()
    assert cluster.next_record(lambda record: not record["missing"])["result"]["count"] == 3


def test_a_broken_sensor_costs_only_its_own_readings(cluster, tmp_path):
    (tmp_path / "1.broken").touch()
    cluster.agent(1, *LIVE), cluster.agent(2, *LIVE)
    assert cluster.base(*LIVE, "--rounds", 1, "--patience", 60).wait(90) == 1
    (record,) = logged(tmp_path / "run")
    assert (record["missing"], [reading[0] for reading in record["result"]]) == (["1"], ["0", "2"])
    assert "no such device" in record["hints"][0]


def test_an_agent_with_another_reducer_file_is_left_out(cluster, tmp_path):
    (tmp_path / "old.py").write_text(SENSOR + "# an older version\n")
    cluster.agent(1, *LIVE[:2], "--reducer", "old.py:Collect"), cluster.agent(2, *LIVE)
    assert cluster.base(*LIVE, "--rounds", 1, "--patience", 60).wait(90) == 1
    (record,) = logged(tmp_path / "run")
    assert record["missing"] == ["1"] and "old.py" in record["hints"][0]


def test_agents_serve_a_basestation_whose_folder_is_gone(cluster, tmp_path):
    cluster.agent(1), cluster.agent(2)
    for folder in ("first", "first", "second"):
        rounds = len(logged(tmp_path / folder)) + 1
        assert cluster.base("--rounds", rounds, "--out", folder, "--patience", 60).wait(90) == 0
    assert [record["result"]["count"] for record in logged(tmp_path / "second")] == [3]


def test_wall_clocks_may_be_wrong_and_may_step(cluster, tmp_path):
    library = needs(
        next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None), "libfaketime"
    )

    def with_clock(name, offset):
        (tmp_path / name).write_text(offset)
        fake = {
            "FAKETIME_TIMESTAMP_FILE": name,
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
        }
        return os.environ | fake | {"LD_PRELOAD": str(library), "FAKETIME_FORCE_MONOTONIC_FIX": "0"}

    cluster.agent(1, env=with_clock("one", "+1h")), cluster.agent(2, env=with_clock("two", "-1h"))
    base = cluster.base(
        "--step-ms", 60, "--rounds", 4, "--patience", 60, env=with_clock("base", "+0")
    )
    wait_for(lambda: logged(tmp_path / "run"))
    for name, offset in (("base", "-2d"), ("one", "-5h"), ("two", "+1d")):
        (tmp_path / "next").write_text(offset)
        (tmp_path / "next").replace(tmp_path / name)
    assert base.wait(120) == 0
    log = logged(tmp_path / "run")
    assert log[-1]["started_at"] < log[0]["started_at"]
    for record in log:
        assert record["latency_steps"] == record["predicted_steps"]
        assert record["predicted_s"] <= record["latency_s"] < 600


def test_an_overrun_skips_slots_and_says_so(cluster, tmp_path):
    cluster.agent(1), cluster.agent(2)
    assert cluster.base("--step-ms", 20, "--rounds", 2, "--patience", 60).wait(90) == 0
    first, second = logged(tmp_path / "run")
    assert "skipped" not in first and second["skipped"] >= first["latency_s"] // 0.05 > 0


def test_each_agent_reads_its_own_share_of_a_table(cluster, tmp_path):
    (tmp_path / "data.csv").write_text("node,value\n0,1\n1,10\n2,100\n2,1000\n")
    base = cluster.base(
        "--readings", "data.csv", "--node", "node", "--value", "value", "--patience", 60
    )
    wait_for(lambda: "logging to" in base.said())
    for node in "12":
        cluster.agent(node, "--readings", f"run/readings/{token(node)}.readings")
    assert base.wait(90) == 0
    assert logged(tmp_path / "run")[0]["result"]["sum"] == 1111


def test_another_scenario_is_refused_the_log(cluster, tmp_path):
    assert cluster.base("--nodes", 1, "--rounds", 1).wait(90) == 0
    other = cluster.base("--nodes", 1, "--rounds", 2, "--c-n", 5, "--name", "other")
    assert other.wait(90) == 2 and "another scenario" in other.said()
    assert len(logged(tmp_path / "run")) == 1


def test_a_second_basestation_is_refused_a_log_in_use(cluster, tmp_path):
    cluster.base("--nodes", 1)
    cluster.next_record()
    second = cluster.base("--nodes", 1)
    assert second.wait(90) == 2 and "in use" in second.said()


def test_a_second_basestation_of_one_name_is_refused(cluster, start):
    # A retained status stands in for a live one, whose answer could come too late on a busy host.
    publish.single("rootward/default/status", "{}", 1, True, "127.0.0.1", cluster.broker.port)
    second = cluster.base("--nodes", 1)
    assert second.wait(90) == 2 and "another --name" in second.said()


def files_of_at_most(size):
    """Options for a process. Python would cut off its bytecode too, and spoil later imports."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def test_a_full_disk_is_one_line_and_earlier_records_stay_whole(tmp_path):
    # A limit on file size fails a write part-way, as a full disk does.
    done = subprocess.run(
        [
            *ROOTWARD,
            "simulate",
            "--nodes",
            "1",
            "--scheduler",
            "all",
            "--rounds",
            "99",
            "--out",
            "run",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        **files_of_at_most(3000),
    )
    (line,) = done.stderr.splitlines()
    lines = (tmp_path / "run/latency.jsonl").read_text().splitlines()
    assert [json.loads(each)["round"] for each in lines] == list(range(1, len(lines) + 1))
    assert done.returncode == 1 and f"round {len(lines) + 1} is not in it" in line


def test_a_full_disk_leaves_an_earlier_plan_whole(tmp_path, start):
    (tmp_path / "plan.csv").write_text("the old plan")
    command = start(
        *(*ROOTWARD, "tree", "--out", "plan.csv", "--force"),
        **files_of_at_most(1000),
    )
    assert command.wait(90) == 1 and "plan.csv: File too large" in command.said()
    assert [path.read_text() for path in tmp_path.glob("*plan*")] == ["the old plan"]


def test_a_run_never_overwrites_another(tmp_path):
    flags = "simulate", "--nodes", 3, "--scheduler", "all"
    rootward(*flags, "--out", "run", cwd=tmp_path)
    assert "another --out" in rootward(*flags, "--out", "run", cwd=tmp_path, status=2).stderr
    rootward(*flags, cwd=tmp_path), rootward(*flags, cwd=tmp_path)
    assert [len(logged(folder)) for folder in (tmp_path / "runs").iterdir()] == [3, 3]
