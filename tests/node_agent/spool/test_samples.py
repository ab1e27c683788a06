import msgpack
import pytest

from node_agent.model.log_clock import LogClock, Stretch
from node_agent.model.slots import Epoch, Timetable
from node_agent.protocol.samples import decode_ask, decode_piece, unpack_held
from node_agent.protocol.wire import Malformed
from node_agent.spool.notes import Followed
from node_agent.spool.samples import GONE, NOT_READ, Wanted, held_samples
from tests.node_agent.spool.samples import BOOT, SERIES, call, opened


@pytest.mark.parametrize("period", [1.0, 0.0])
def test_counted_readings_stay_until_the_spool_needs_their_room(tmp_path, period):
    spool = opened(tmp_path / "a.spool", max_bytes=1000, files=2)
    timetable = Timetable(SERIES, [Epoch(1, period, 1.0)])
    log = Followed(LogClock(timetable, [Stretch(BOOT, 0.0, 0.0, 1.0, 0)]), 1, 1)
    for slot in (*range(1, 28), 29, 30):
        entry = call(slot + 0.25, size=2)._replace(settled=spool.notes.number - 1)
        spool.keep(entry if period else entry._replace(slot=slot))

    def held(slot):
        return held_samples(spool, log, "a", Wanted(SERIES, slot, 1000.0, None))

    assert held(27)[:2] == ([[[1_000_250 if period else 1_000_000, 27.75]] * 2], "")
    assert held(28)[:2] == ([], NOT_READ)
    assert held(3)[:2] == ([], GONE)


@pytest.mark.parametrize("decode", [decode_ask, decode_piece, unpack_held])
@pytest.mark.parametrize("fields", [None, [], [1] * 8, [1, 1, -1, 1, 1, 1, 0.5, None], "x" * 8])
def test_other_messages_are_malformed(decode, fields):
    for payload in (msgpack.packb(fields), msgpack.packb(fields)[:-1]):
        with pytest.raises(Malformed):
            decode(payload)
