import pytest

from node_agent.readings.spool import Spool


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
