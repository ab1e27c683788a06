import os
import time

import msgpack
import pytest

from node_agent.messages import ReducerSpec, Terms
from node_agent.sources import LocalFiles, Source
from node_agent.work import Read, WorkFailed

STATS = Terms("real", ReducerSpec("stats", {}, ""), "sensor", "", 30.0)


def sensor(folder, body, terms=STATS):
    (folder / "s.py").write_text(f"import itertools, math, time\ndef read(node):\n    {body}\n")
    source = Source("n", LocalFiles(sensor=f"{folder}/s.py:read", spool=folder / "spool"))
    source.prepare(terms)
    return source


def read(number=1, terms=STATS, **more):
    return Read(terms, None, 7, number, **more)


@pytest.mark.parametrize("ago", [3600, -3600])
async def test_a_source_knows_the_round_and_age_of_its_last_readings(tmp_path, ago):
    assert Source("n", LocalFiles()).spooled() is None
    assert sensor(tmp_path, "return 1").spooled() is None
    (tmp_path / "spool").write_bytes(msgpack.packb([7, 3, [1.0]]) + msgpack.packb([7, 4, [2.0]]))
    os.utime(tmp_path / "spool", (time.time() - ago,) * 2)
    source = sensor(tmp_path, "return 1")
    series, number, age = source.spooled()
    assert (series, number) == (7, 4)
    assert max(ago, 0) <= age < max(ago, 0) + 600
    await source.sensed(read(5))
    assert source.spooled() == (7, 5, pytest.approx(0, abs=600))


async def test_a_replay_never_calls_the_sensor(tmp_path):
    await sensor(tmp_path, "return 1").sensed(read(1))
    source = sensor(tmp_path, "return 2")
    assert await source.sensed(read(1, replay_only=True)) == [1]
    with pytest.raises(WorkFailed, match="had not read its sensor when the basestation stopped"):
        await source.sensed(read(2, replay_only=True))
    assert source.spooled()[:2] == (7, 1)
