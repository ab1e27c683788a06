"""One node's trouble costs that node's readings, and is never hidden. All on real processes."""

import json
import os
import time
from datetime import datetime

import msgpack
import pytest

from node_agent.model.names import token
from tests.basestation.rounds.cluster import LIVE, SENSOR, Cluster, listener, spooled
from tests.support import logged, records, rootward, soak, wait_for

PATIENT = "--patience", 60


def test_an_agent_that_keeps_dying_sits_out_until_it_is_mended(cluster, tmp_path):
    deadly = SENSOR.replace(
        'raise OSError("no such device")', "os.kill(os.getppid(), 9); time.sleep(9)"
    )
    (tmp_path / "live.py").write_text(deadly)
    (tmp_path / "2.broken").touch()
    # With a period, an agent could call its sensor and die before the basestation has heard of it.
    cluster.agent(1, *LIVE), cluster.base(*LIVE, *PATIENT, "--period", 0)
    for _ in range(4):
        assert cluster.agent(2, *LIVE).wait(90) == -9
    cluster.next_record()
    for record in logged(tmp_path / "run"):
        assert (record["status"], record["missing"]) == ("partial", ["2"])
        assert "keeps dying" in record["hints"][0] and record["attempts"] <= 3
    (tmp_path / "2.broken").unlink()
    cluster.agent(2, *LIVE)
    assert len(cluster.next_record(lambda record: not record["missing"])["result"]) == 3


@pytest.mark.parametrize("one_at_a_time", [False, soak(True)])
def test_two_agents_with_one_id_are_named_and_neither_counts(
    tmp_path, start, mosquitto, one_at_a_time
):
    broker = mosquitto(*["use_username_as_clientid true"] * one_at_a_time)
    cluster, login = Cluster(tmp_path, start, broker), ("--username", "two")
    cluster.agent(1, *LIVE, "--username", "one"), cluster.agent(2, *LIVE, *login)
    cluster.base(*LIVE, *PATIENT, "--username", "base")
    cluster.next_record()
    twin = cluster.agent(2, *LIVE, *login, "--spool", "other")
    first = cluster.next_record(lambda record: "two agents" in str(record.get("hints")))
    cluster.next_record(lambda record: record["number"] > first["number"] + 10)
    for record in logged(tmp_path / "run")[first["number"] - 1 :][:10]:
        assert (record["missing"], len(record["result"])) == (["2"], 2)
    twin.kill()
    assert len(cluster.next_record(lambda record: not record["missing"])["result"]) == 3


def test_an_agent_with_the_roots_id_is_named_and_ignored(cluster):
    impostor = cluster.agent(0, *LIVE, "--spool", "other")
    cluster.base(*LIVE, *PATIENT, "--nodes", 1)
    record = cluster.next_record(lambda record: "hints" in record)
    assert "the root's id" in record["hints"][0] and record["status"] == "complete"
    assert f"/{impostor.pid}/" not in record["result"][0]


def test_an_agent_of_another_version_is_named(cluster, tmp_path):
    old = listener(cluster, "rootward/default/all/base")
    cluster.agent(1)
    base = cluster.base("--rounds", 1, *PATIENT)
    wait_for(lambda: old.loop(0.02) or old.heard)
    assert msgpack.unpackb(old.heard[0].payload)[:2] == [1, 4]
    status = [1, 7, [99, 0, 0, None, 0, 0, {}, None, None]]
    old.publish(f"rootward/default/to/base/{token('2')}", msgpack.packb(status))
    assert base.wait(90) == 1
    (record,) = logged(tmp_path / "run")
    assert record["missing"] == ["2"] and "version 1 of the protocol" in record["hints"][0]


def test_without_a_period_a_resumed_round_holds_only_what_was_read_for_it(cluster, tmp_path):
    frozen, _ = cluster.agent(2, *LIVE), cluster.agent(1, *LIVE)
    flags = *LIVE, *PATIENT, "--period", 0
    assert cluster.base(*flags, "--rounds", 1).wait(90) == 0
    # Node 2's sensor does not answer in the next round.
    (tmp_path / "2.read").unlink(), os.mkfifo(tmp_path / "2.read")
    base = cluster.base(*flags, "--rounds", 3)
    spools = tmp_path / f"run/spool/{token('0')}.spool", tmp_path / f"spool/{token('1')}.spool"
    wait_for(lambda: all(spooled(spool) == 2 for spool in spools))
    base.kill(), frozen.kill(), base.wait(), frozen.wait()
    stopped = time.time()
    (tmp_path / "2.read").unlink()
    cluster.agent(2, *LIVE)
    assert cluster.base(*flags, "--rounds", 3).wait(90) == 1
    resumed, after = logged(tmp_path / "run")[1:]
    assert (resumed["resumed"], resumed["missing"]) == (True, ["2"])
    assert resumed["result"] == [(tmp_path / f"{n}.read").read_text().split()[1] for n in "01"]
    assert datetime.fromisoformat(resumed["started_at"]).timestamp() < stopped + 0.5
    assert after["status"] == "complete" and "resumed" not in after


def test_readings_that_a_users_reducer_cannot_take_cost_only_their_node(tmp_path):
    picky = SENSOR.replace("[reading])", "[1 / reading])")
    (tmp_path / "r.py").write_text(picky)
    (tmp_path / "d.csv").write_text("node,value\n0,1\n1,0\n2,4\n")
    flags = "--nodes", 3, "--scheduler", "root-only", "--readings", "d.csv", "--node", "node"
    more = "--value", "value", "--reducer", "r.py:Collect", "--timing", "real", "--json"
    for command in ("emulate", "simulate"):
        (record,) = records(rootward(command, *flags, *more, cwd=tmp_path, status=1).stdout)
        assert (record["missing"], record["result"]) == (["1"], [0.25, 1])
        assert "ZeroDivisionError" in record["hints"][0]


def test_everything_stays_under_the_brokers_packet_limit(tmp_path, start, mosquitto):
    cluster = Cluster(tmp_path, start, mosquitto("max_packet_size 2000"))
    results = listener(cluster, "rootward/default/results/#")
    flags = "--reducer", "live.py:Collect"
    cluster.agent(1, *flags), cluster.agent(2, *flags)
    large = "--units", 3000, "--packet", 10, "--min-input", 3000, "--max-message-kb", 2
    plan = "--scheduler", "root-only", "--timing", "real", "--rounds", 1
    assert cluster.base(*flags, *large, *plan, *PATIENT).wait(90) == 0
    (record,) = logged(tmp_path / "run")
    assert (len(record["result"]), record["attempts"], "recovered" in record) == (9000, 1, False)
    (trace,) = records((tmp_path / "run/traces.jsonl").read_text())
    assert len(trace["nodes"]["1"]["actions"]) >= 600
    wait_for(lambda: results.loop(0.02) or any(m.topic.endswith("results") for m in results.heard))
    *parts, brief = results.heard
    assert json.loads(brief.payload)["parts"] == len(parts) > 1
    assert json.loads(b"".join(part.payload for part in parts)) == record


def test_the_status_is_sent_only_when_it_is_asked_for(cluster):
    watcher = listener(cluster, "rootward/default/+")
    cluster.base("--nodes", 1, "--period", 0.2)

    def heard(name):
        watcher.loop(0.02)
        return [message for message in watcher.heard if message.topic.endswith(name)]

    wait_for(lambda: len(heard("results")) > 5)
    assert not heard("status")
    watcher.publish("rootward/default/watch")
    assert json.loads(wait_for(lambda: heard("status"))[0].payload)["up"] == 1


@pytest.mark.parametrize("limit", ["max_packet_size", soak("message_size_limit")])
def test_a_lower_limit_than_was_given_is_named(tmp_path, start, mosquitto, limit):
    cluster = Cluster(tmp_path, start, mosquitto(f"{limit} 1000"))
    cluster.agent(1)
    large = "--nodes", 2, "--units", 500, "--packet", 500, "--scheduler", "root-only"
    assert cluster.base(*large, "--timing", "real", "--rounds", 1, "--patience", 3).wait(90) == 1
    (record,) = logged(tmp_path / "run")
    assert record["missing"] == ["1"] and "max_message_kb" in record["hints"][0]
