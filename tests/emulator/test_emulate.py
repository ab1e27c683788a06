import contextlib
import json
import os
import resource
import signal
import socket
import time

import paho.mqtt.publish
import psutil
import pytest

from basestation.protocol.roster import Roster
from basestation.rounds.observer import Observer
from basestation.runlog.folder import TRACES
from basestation.scenario.loading import load_scenario
from emulator.emulation import emulate
from node_agent.model.config import MAX_BYTES
from node_agent.model.names import token
from tests.support import ROOTWARD, logged, needs_mosquitto, records, rootward, soak, wait_for

SMALL = ("--nodes", 20, "--scheduler", "random", "--step-ms", 0.02)
ENDLESS = (*SMALL, "--rounds", 100_000, "--out", "run")
SAME = ("round", "status", "latency_steps", "predicted_s", "result", "missing", "messages")


def essence(text):
    return [{name: record[name] for name in SAME} for record in records(text)]


@pytest.mark.parametrize(
    ("broker", "scheduler", "jitter"),
    [
        ("mosquitto", "random", 0.2),
        ("mosquitto", "heuristic", 0.05),
        ("amqtt", "local", 0.05),
        soak("mosquitto", "all", 0),
        soak("mosquitto", "local", 0.05),
        soak("amqtt", "all", 0),
        soak("amqtt", "random", 0.2),
        soak("amqtt", "heuristic", 0.05),
    ],
)
def test_paced_runs_equal_the_simulator(tmp_path, broker, scheduler, jitter):
    if broker != "amqtt":
        needs_mosquitto()
    flags = "--nodes", 40, "--scheduler", scheduler, "--jitter", jitter, "--step-ms", 0.02, "--json"
    real = rootward("emulate", *flags, "--broker", broker, "--workers", 3, cwd=tmp_path)
    assert essence(real.stdout) == essence(rootward("simulate", *flags, cwd=tmp_path).stdout)
    for record in records(real.stdout):
        assert record["result"]["count"] == 4000
        assert record["latency_s"] >= record["predicted_s"]


@pytest.mark.parametrize("timing", ["free", soak("real")])
def test_unpaced_runs_give_the_same_aggregate(tmp_path, timing):
    real = records(rootward("emulate", *SMALL, "--timing", timing, "--json", cwd=tmp_path).stdout)
    simulated = records(rootward("simulate", *SMALL, "--json", cwd=tmp_path).stdout)
    for ours, theirs in zip(real, simulated, strict=True):
        assert ours["result"] == pytest.approx(theirs["result"], rel=1e-12)
        assert (ours["latency_steps"] is None) == (timing == "real")


def test_rounds_with_a_period_come_to_be_booked_and_give_the_same_aggregate(tmp_path):
    flags = *SMALL, "--rounds", 5, "--period", 0.6, "--json"
    real = rootward("emulate", *flags, "--timing", "real", "--out", "run", cwd=tmp_path).stdout
    simulated = rootward("simulate", *flags, cwd=tmp_path).stdout
    assert [r["result"] for r in records(real)] == [r["result"] for r in records(simulated)]
    traces = records((tmp_path / "run" / TRACES).read_text())
    assert any(trace.get("booked") for trace in traces)


def test_a_node_table_with_odd_ids_and_empty_nodes(tmp_path):
    (tmp_path / "tree.csv").write_text(
        "node,parent,role,c_n,t_n,units\nbase,,,0.5,,0\na/b,base,hold,2,0.1,7\n#,a/b,relay,,0.2,450\n"
        "+,a/b,reduce,,,0\n$SYS é,+,hold,,,0\n../x,base,reduce,0,3,999\n"
    )
    flags = "--network", "tree.csv", "--step-ms", 0.05, "--json"
    real = rootward("emulate", *flags, cwd=tmp_path).stdout
    assert essence(real) == essence(rootward("simulate", *flags, cwd=tmp_path).stdout)
    assert records(real)[0]["result"]["count"] == 7 + 450 + 999


def test_nodes_that_return_in_time_for_a_round_count_in_its_prediction(tmp_path, monkeypatch):
    def away_when_predicted(roster):
        monkeypatch.undo()
        return ["1", "2"]

    class Outage(Observer):
        def agents_ready(self, step_ms):
            monkeypatch.setattr(Roster, "absent", away_when_predicted)

    scenario = load_scenario(nodes=3, scheduler="root-only", step_ms=0.02, rounds=1)
    emulate(scenario, tmp_path / "run", [Outage()])
    (record,) = logged(tmp_path / "run")
    assert record["status"] == "complete"
    assert record["predicted_steps"] == record["latency_steps"]


def test_a_root_alone(tmp_path):
    scenario = load_scenario(nodes=1, step_ms=0.01, scheduler="all", jitter=0, rounds=1)
    assert emulate(scenario, tmp_path).records[0]["latency_steps"] == 400


async def test_emulate_works_where_a_loop_is_running(tmp_path):
    scenario = load_scenario(nodes=3, timing="real", scheduler="all", rounds=1)
    assert emulate(scenario, tmp_path).records[0]["result"]["count"] == 300


def test_an_automatic_step_is_named_and_kept(tmp_path):
    done = rootward("emulate", *SMALL[:4], "--rounds", 1, "--out", "run", cwd=tmp_path)
    step = logged(tmp_path / "run")[0]["step_ms"]
    assert f"step_ms = {step:g}," in done.stderr
    assert load_scenario(tmp_path / "run/scenario.toml").run.step_ms == step
    assert "error against the prediction" in done.stdout and "packet lag" in done.stdout


def test_an_overloaded_host_is_named(tmp_path):
    done = rootward("emulate", "--scheduler", "root-only", "--step-ms", 1e-6, cwd=tmp_path)
    assert "could not keep up" in done.stdout


def test_a_frozen_broker_shows_in_the_latency(tmp_path, start, mosquitto):
    broker = mosquitto()
    start(*ROOTWARD, "emulate", *ENDLESS, "--broker", broker.url, "--step-ms", 0.1)
    # A freeze can fall between two rounds, where it delays neither. Most fall inside one.
    for _ in range(10):
        wait_for(lambda: logged(tmp_path / "run"))
        broker.send_signal(signal.SIGSTOP)
        time.sleep(2)
        count = len(logged(tmp_path / "run"))
        broker.send_signal(signal.SIGCONT)
        record = wait_for(lambda: logged(tmp_path / "run")[count:])[0]  # noqa: B023
        if record["latency_s"] > record["predicted_s"] + 0.5:
            break
    assert record["latency_s"] > record["predicted_s"] + 0.5
    assert (record["status"], record["latency_steps"]) == ("complete", record["predicted_steps"])


def running(processes):
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            alive += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return alive


def family(tmp_path, command):
    wait_for(lambda: len(logged(tmp_path / "run")) >= 2)
    return psutil.Process(command.pid).children(recursive=True)


@pytest.mark.parametrize("number", [signal.SIGINT, soak(signal.SIGTERM), signal.SIGKILL])
def test_a_signal_leaves_nothing_behind_but_the_log(tmp_path, start, number):
    (tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    command = start(*ROOTWARD, "emulate", *ENDLESS, "--workers", 2, env=environment)
    children = family(tmp_path, command)
    assert len(children) == 4
    children[-1].suspend()
    command.send_signal(number)
    assert command.wait(60) == (-number if number == signal.SIGKILL else 1)
    wait_for(lambda: not running(children))
    assert not list((tmp_path / "scratch").iterdir())
    assert {record["status"] for record in logged(tmp_path / "run")} == {"complete"}


def kill_worker_2(children):
    next(
        child for child in children if child.cmdline()[-2:] == ["emulator.agents.worker", "2"]
    ).kill()


def test_a_dead_worker_ends_the_run_with_its_name(tmp_path, start):
    command = start(*ROOTWARD, "emulate", *ENDLESS)
    children = family(tmp_path, command)
    kill_worker_2(children)
    assert command.wait(60) == 1
    assert command.said().splitlines()[-1].startswith("rootward: worker 2 (pid ")
    wait_for(lambda: not running(children))


def test_respawn_brings_a_dead_worker_back(tmp_path, start):
    command = start(*ROOTWARD, "emulate", *ENDLESS, "--respawn", "--patience", 60)
    kill_worker_2(family(tmp_path, command))
    count = len(logged(tmp_path / "run"))
    wait_for(lambda: len(logged(tmp_path / "run")) > count + 2)
    assert {record["result"]["count"] for record in logged(tmp_path / "run")} == {2000}


def test_two_runs_share_a_broker(tmp_path, start, mosquitto):
    flags = *SMALL, "--rounds", 8, "--json"
    url = mosquitto().url
    runs = [
        start(*ROOTWARD, "emulate", *flags, "--broker", url, "--seed", n, "--out", n)
        for n in (1, 2)
    ]
    for seed, run in enumerate(runs, 1):
        assert run.wait(120) == 0
        simulated = rootward("simulate", *flags, "--seed", seed, cwd=tmp_path).stdout
        assert essence((tmp_path / f"{seed}/latency.jsonl").read_text()) == essence(simulated)
        assert {record["attempts"] for record in logged(tmp_path / str(seed))} == {1}


def test_malformed_messages_are_counted_and_dropped(tmp_path, start, mosquitto):
    broker = mosquitto()
    start(*ROOTWARD, "emulate", *ENDLESS, "--broker", broker.url, "--patience", 60)
    wait_for(lambda: logged(tmp_path / "run"))
    prefix = "rootward/" + json.loads((tmp_path / "run/run.json").read_text())["name"]
    junk = [b"", b"\xc1", b"hello", b"\x93\x02\x00\x90", bytes(MAX_BYTES + 1)]
    messages = [(f"{prefix}/to/base/{token('2')}", payload, 1) for payload in junk]
    paho.mqtt.publish.multiple(messages, "127.0.0.1", broker.port)

    def dropped():
        whole_lines = (tmp_path / "run/traces.jsonl").read_text().rpartition("\n")[0]
        return sum(trace["dropped"] for trace in records(whole_lines))

    wait_for(lambda: dropped() == len(junk))
    assert {record["status"] for record in logged(tmp_path / "run")} == {"complete"}


def test_an_unreachable_broker_is_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = rootward(
            "emulate", "--broker", f"mqtt://me:secret@{address}", cwd=tmp_path, status=2
        )
    (line,) = done.stderr.splitlines()
    assert f"mqtt://{address}" in line and "secret" not in line
    assert not list(tmp_path.iterdir())


def test_a_password_stays_out_of_the_run_folder(tmp_path, mosquitto):
    url = mosquitto().url.replace("//", "//me:s3cret@")
    done = rootward("emulate", *SMALL, "--broker", url, "--out", "run", cwd=tmp_path)
    texts = [done.stdout, done.stderr, *(p.read_text() for p in (tmp_path / "run").iterdir())]
    assert not any("s3cret" in text for text in texts)


@pytest.mark.parametrize(("hard", "status"), [(100, 2), (1024, 0)])
def test_the_limit_on_open_files_is_raised_or_named(start, hard, status):
    command = start(
        *(*ROOTWARD, "emulate", *SMALL, "--nodes", 200, "--rounds", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard)),
    )
    assert command.wait(120) == status, command.said()
    assert ("ulimit -n" in command.said()) == bool(status)


def test_modules_in_the_working_folder_do_not_shadow_ours(tmp_path):
    for name in ("emulator", "deploy", "node_agent", "msgpack"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    assert "complete" in rootward("emulate", *SMALL, "--rounds", 1, cwd=tmp_path).stdout
