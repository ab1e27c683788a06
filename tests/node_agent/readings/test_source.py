import threading

import pytest

from node_agent.model.config import Job, JobSpec, NodeParams, ReducerSpec, RunConfig
from node_agent.model.work import Read, WorkFailed
from node_agent.readings.source import LocalFiles, Source, pack_shard

PARAMS = NodeParams(Job(100, 1, 200, 100), 4, 1, 100, 0, 1, 2)


def config(source, dataset="", patience=60):
    return RunConfig("real", [JobSpec("", ReducerSpec("stats", {}), "")], source, dataset, patience)


def sensor(tmp_path, body):
    (tmp_path / "s.py").write_text(f"import numpy, threading\ndef read(node):\n    {body}\n")
    source = Source("n", LocalFiles(sensor=f"{tmp_path}/s.py:read", spool=tmp_path / "spool"))
    source.prepare(config("sensor"))
    return source


@pytest.mark.parametrize(
    ("given", "readings"),
    [
        ("21.5", [21.5]),
        ("None", [None]),
        ("(x for x in (1, None, float('nan'), 2))", [1, None, None, 2]),
        ("numpy.array([1, numpy.nan], 'f4')", [1.0, None]),
    ],
)
async def test_what_a_sensor_may_return(tmp_path, given, readings):
    source = sensor(tmp_path, f"return {given}")
    assert await source.recorder.read(Read(config("sensor"), PARAMS, 1, 1)) == readings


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
    wanted = config("sensor")._replace(jobs=[JobSpec("", ReducerSpec(*spec), "")])
    assert (
        len(await sensor(tmp_path, f"return {good}").recorder.read(Read(wanted, PARAMS, 1, 1))) == 1
    )
    with pytest.raises(WorkFailed, match="is not"):
        await sensor(tmp_path, f"return {bad}").recorder.read(Read(wanted, PARAMS, 1, 2))


async def test_a_hung_sensor_is_given_up_on_and_not_called_again(tmp_path):
    source, threads = sensor(tmp_path, "threading.Event().wait()"), threading.active_count()
    for number, said in ((1, "no answer"), (1, "no answer"), (2, "earlier round")):
        with pytest.raises(WorkFailed, match=said):
            await source.recorder.read(Read(config("sensor", patience=0.01), PARAMS, 1, number))
    assert threading.active_count() <= threads + 1


@pytest.mark.parametrize(
    "share", [pack_shard("other", "x", {}), pack_shard("n", "old", {}), b"a,b\n"]
)
def test_the_wrong_file_of_readings_is_refused(tmp_path, share):
    (tmp_path / "share").write_bytes(share)
    with pytest.raises(WorkFailed, match="--readings"):
        Source("n", LocalFiles(tmp_path / "share")).prepare(config("table", "x"))
