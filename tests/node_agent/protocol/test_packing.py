import contextlib
import random
import struct

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from node_agent.protocol.packing import ReadingsCodec, pack_readings

SEEDED = settings(max_examples=200, derandomize=True, deadline=None, database=None)
DECIMALS = st.integers(-(10**6), 10**6).map(lambda n: n / 100)
FEW = st.sampled_from([0, 0.0, -0.0, 1, 1.0])
NUMBERS = [st.floats(), st.floats(width=32), DECIMALS, st.integers(-(2**63), 2**64 - 1), FEW]
WINDOWS = [st.lists(each, min_size=9, max_size=9) for each in (FEW, st.sampled_from([0, 0.0]))]
PLAIN = [*NUMBERS, *WINDOWS, st.text(max_size=2), st.lists(FEW, max_size=2)]
GROUPED = [st.tuples(st.sampled_from("ab"), each).map(list) for each in PLAIN]
READINGS = st.one_of(st.lists(each, min_size=1, max_size=6) for each in (*PLAIN, *GROUPED))


@SEEDED
@given(st.lists(READINGS, max_size=4))
def test_readings_come_back_to_the_bit(packets):
    sender, receiver = ReadingsCodec(), ReadingsCodec()
    for readings in packets:
        assert msgpack.packb(receiver.unpack(sender.pack(readings))) == msgpack.packb(readings)


def test_a_relay_may_forward_packets_without_those_that_came_before():
    samples = [x / 7 for x in range(12)]
    packets = [[samples[:8]], [samples[4:]], samples]
    child, relay_in, relay_out, parent = (ReadingsCodec() for _ in range(4))
    held = [relay_in.unpack(child.pack(readings)) for readings in packets]
    assert [parent.unpack(relay_out.pack(readings)) for readings in held[1:]] == packets[1:]


@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda x: x, 8),
        (lambda x: struct.unpack("f", struct.pack("f", x))[0], 4),
        (lambda x: round(20 + 10 * x, 2), 3),
        (lambda x: float(int(100 * x)), 1),
        (lambda x: ["temperature" if x < 0.5 else "humidity", round(20 + x, 1)], 3),
    ],
)
def test_what_a_reading_costs(make, size):
    rng = random.Random(1)
    assert len(pack_readings([make(rng.random()) for _ in range(1000)])) // 1000 == size


@pytest.mark.parametrize("segment", [64, 65])
@pytest.mark.parametrize("packet", [1, 100])
def test_overlapping_windows_cost_their_samples_once(segment, packet):
    rng, step = random.Random(1), segment - segment // 2
    nodes = [[rng.random() for _ in range(100 * step + segment // 2)] for _ in range(3)]
    windows = [each[at : at + segment] for at in range(0, 100 * step, step) for each in nodes]
    sender, receiver, size = ReadingsCodec(), ReadingsCodec(), 0
    for at in range(0, len(windows), packet):
        size += len(packed := sender.pack(windows[at : at + packet]))
        assert receiver.unpack(packed) == windows[at : at + packet]
    assert size < 1.05 * 8 * sum(map(len, nodes))


@SEEDED
@given(READINGS, st.binary(min_size=1, max_size=2), st.integers(0, 12))
def test_damaged_bytes_are_refused_or_give_a_list(readings, junk, at):
    packed = pack_readings(readings)
    with contextlib.suppress(ValueError, msgpack.UnpackException):
        assert isinstance(ReadingsCodec().unpack(packed[:at] + junk + packed[at + 1 :]), list)
