from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario

PREPARED = prepare(load_scenario(nodes=15, shape="balanced", scheduler="hold-all", jitter=0.5))


def test_a_packed_setup_comes_back_the_same(tmp_path):
    (tmp_path / "setup").write_bytes(pack_run(PREPARED))
    back = unpack_run(tmp_path / "setup")
    assert (back, back.fingerprint) == (PREPARED, PREPARED.fingerprint)
