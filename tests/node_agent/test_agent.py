import asyncio
import subprocess
import sys
import threading
import time

import pytest

from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import Job, NodeParams, ReducerSpec, RunConfig
from node_agent.model.names import token
from node_agent.model.work import Read, WorkFailed
from node_agent.mqtt.broker import parse_broker
from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.messages import Clock
from node_agent.readings.source import LocalFiles, Source, pack_shard
from node_agent.readings.spool import Spool
from node_agent.runtime.event_loop import run
from node_agent.runtime.timer import Timer

PARAMS = NodeParams(Job(100, 1, 200, 100), 4, 1, 100, 0, 1, 2)


def config(source, dataset="", patience=60):
    return RunConfig("real", ReducerSpec("stats", {}), source, dataset, patience)


@pytest.mark.parametrize(
    ("module", "allowed"),
    [("node_agent.__main__", set()), ("basestation.rounds.__main__", {"basestation", "tomli_w"})],
)
def test_what_a_pi_runs_imports_only_what_a_pi_has(module, allowed):
    code = (
        f"import sys; before = {{*sys.modules}}; import {module}; print(*{{*sys.modules}} - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.split(".")[0] for name in loaded if not name.startswith(("_", "cython"))}
    needed = {"node_agent", "aiomqtt", "paho", "msgpack"} | allowed
    assert needed <= packages
    assert packages - sys.stdlib_module_names <= needed | {"uvloop"}


def test_jitter_is_uniform_within_its_bounds():
    factors = sorted(
        rule.jittered(rule.TICKS, rule.JITTER_ONE // 4, rule.draw(stream, n)) / rule.TICKS
        for stream in range(100)
        for n in range(100)
    )
    assert factors[0] >= 0.75 and factors[-1] <= 1.25
    assert factors[500::1000] == pytest.approx([0.775 + n / 20 for n in range(10)], abs=0.01)


def test_tokens_are_safe_and_distinct():
    ids = ["a/b", "a+b", "a b", "A B", "#", "", "é" * 999, "../x", "base", "a\nb"]
    tokens = {token(node) for node in ids}
    assert len(tokens) == len(ids)
    assert all(t.isascii() and t.replace("-", "_").isidentifier() and len(t) < 40 for t in tokens)


def test_the_clock_keeps_the_quickest_message_of_one_basestation():
    clock = BasestationClock()
    for sent, delay in ((10, 0.3), (11, 0.002), (12, 2.0)):
        clock.observe(Clock(1, sent), 500 + sent + delay)
    assert clock.local(20) == pytest.approx(520.002)
    clock.observe(Clock(2, 0), 515)
    assert clock.local(20) == 535


def test_a_timer_never_fires_early():
    async def lateness():
        fired, late = asyncio.Queue(), []
        timer = Timer(lambda: fired.put_nowait(time.monotonic()))
        for n in range(60):
            timer.set(deadline := time.monotonic() + n * 7e-5)
            late.append(await fired.get() - deadline)
        return late

    assert min(run(lateness())) >= 0


def test_broker_urls():
    broker = parse_broker("mqtts://me:p%40ss@[::1]")
    assert (broker.url, broker.username, broker.password) == ("mqtts://[::1]:8883", "me", "p@ss")
    assert "p@ss" not in repr(broker)
    assert broker.tls_context.check_hostname
    for bad in ("localhost:1883", "http://host:80", "mqtt://", "mqtt://host:port", "mqtt://a..b"):
        with pytest.raises(BadInput, match="mqtt://host:port"):
            parse_broker(bad)


def test_a_spool_replays_after_a_restart_and_a_torn_write(tmp_path):
    path = tmp_path / "spool"
    Spool(path).keep(7, 1, [1.5, ("a", 2)])
    path.write_bytes(path.read_bytes() + b"\x93\x07\x02\x95\x01")
    spool = Spool(path)
    assert (spool.replay(7, 1), spool.replay(7, 2), spool.replay(8, 1)) == (
        [1.5, ["a", 2]],
        None,
        None,
    )
    spool.keep(7, 2, [])
    assert Spool(path).replay(7, 2) == []


def test_a_spool_stays_under_its_cap(tmp_path):
    spool = Spool(tmp_path / "spool", 1000)
    for number in range(200):
        spool.keep(1, number, [0.5] * 10)
    assert [path.stat().st_size <= 1000 for path in tmp_path.iterdir()] == [True, True]
    assert Spool(tmp_path / "spool").replay(1, 199) == [0.5] * 10
    with pytest.raises(ValueError, match="--spool-mb"):
        spool.keep(1, 200, [0.5] * 1000)


def sensor(tmp_path, body):
    (tmp_path / "s.py").write_text(f"import numpy, threading\ndef read(node):\n    {body}\n")
    source = Source("n", LocalFiles(sensor=f"{tmp_path}/s.py:read", spool=tmp_path / "spool"))
    source.prepare(config("sensor"))
    return source


@pytest.mark.parametrize(
    ("given", "readings"),
    [
        ("21.5", [21.5]),
        ("None", []),
        ("(x for x in (1, None, float('nan'), 2))", [1, 2]),
        ("numpy.array([1, numpy.nan], 'f4')", [1.0]),
    ],
)
async def test_what_a_sensor_may_return(tmp_path, given, readings):
    source = sensor(tmp_path, f"return {given}")
    assert await source.sensed(Read(config("sensor"), PARAMS, 1, 1)) == readings


@pytest.mark.parametrize(
    ("spec", "good", "bad"),
    [
        (("stats", {}), "3", "'21.5'"),
        (("top-k", {}), "3.5", "float('inf')"),
        (("distinct", {}), "'ab:cd'", "{'a': 1}"),
        (("stats", {"grouped": True}), "[(node, 3)]", "[3]"),
        (("spectrum", {"segment": 8}), "[numpy.ones(8)]", "[[1, 2]]"),
    ],
)
async def test_a_reading_that_the_reducer_cannot_take_stops_at_its_node(tmp_path, spec, good, bad):
    wanted = config("sensor")._replace(reducer=ReducerSpec(*spec))
    assert len(await sensor(tmp_path, f"return {good}").sensed(Read(wanted, PARAMS, 1, 1))) == 1
    with pytest.raises(WorkFailed, match="is not"):
        await sensor(tmp_path, f"return {bad}").sensed(Read(wanted, PARAMS, 1, 2))


async def test_a_hung_sensor_is_given_up_on_and_not_called_again(tmp_path):
    source, threads = sensor(tmp_path, "threading.Event().wait()"), threading.active_count()
    for number, said in ((1, "no answer"), (1, "no answer"), (2, "earlier round")):
        with pytest.raises(WorkFailed, match=said):
            await source.sensed(Read(config("sensor", patience=0.01), PARAMS, 1, number))
    assert threading.active_count() <= threads + 1


@pytest.mark.parametrize(
    "share", [pack_shard("other", "x", {}), pack_shard("n", "old", {}), b"a,b\n"]
)
def test_the_wrong_file_of_readings_is_refused(tmp_path, share):
    (tmp_path / "share").write_bytes(share)
    with pytest.raises(WorkFailed, match="--readings"):
        Source("n", LocalFiles(tmp_path / "share")).prepare(config("table", "x"))
