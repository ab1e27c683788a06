import contextlib

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from node_agent.model.buffer import Account, Chunk, Packet, Tally
from node_agent.model.config import MAX_BYTES, Job, JobSpec, NodeParams, ReducerSpec, RunConfig
from node_agent.model.names import token
from node_agent.model.rule import Action
from node_agent.model.slots import Epoch, Holdings, Standing, Timetable
from node_agent.protocol import messages as m
from node_agent.protocol import wire
from node_agent.protocol.packing import ReadingsCodec
from node_agent.protocol.topics import Topics, sender_of
from tests.basestation.protocol.world import TOPICS, World

CLOCK = m.Clock(7, 1.5)
PARAMS = NodeParams(Job(100, 1, 200, 100), 4, 1, 100, 0, 1, 2)
CONFIG = RunConfig("paced", [JobSpec("", ReducerSpec("stats", {"k": 3}), "")], "synthetic", "", 5.0)
CHUNKS = [Chunk.raw([1.5, 2]), Chunk(3, 0, None), Chunk(1, 9, b"state")]
PACKET = Packet(10, CHUNKS, Account(11, {}, {}), Tally(1, 50, 0, {"n": "why"}))
SAMPLES = [
    m.Data(5, 1, 0, b"body", ask=True),
    m.Ack(5, 3, 4, [2]),
    m.ScheduleMessage(4, [1.0, -2.0]),
    m.Assignment(
        CLOCK,
        4,
        m.TreePosition(6, "p", {"c": 8}, [1], [PARAMS]),
        CONFIG,
        Timetable(1, [Epoch(1, 2.0, 0.0)], 3.0),
    ),
    m.StatusRequest(CLOCK, True),
    m.Start(CLOCK, 5, 1, 2.0, 0.001, 0.5),
    m.TraceRequest(5),
    m.Status(
        6, 5, 4, None, 5, 1, {"c": 0}, None, "oops", CLOCK, 0.1, Standing(1.5, "full", None, 2, 3.5)
    ),
    m.LastWill(6),
    m.NodeTrace(6, 5, 100, [Action(0, 1, 2, 3)], [(0, 0, 1, 2)], 0),
    m.Poll(5, 2),
    m.Progress(5, 2000),
    m.Fragment(99, 0, 2, b"part"),
    m.Hello(True),
    m.SpoolRequest(4, 2, 9),
    m.SpoolReport(4, 2, Holdings([(5, 8)], [(2, 4, "full")], 9, 1, {"killed": 3})),
    m.Booking(4, m.Start(CLOCK, 5, 1, 2.0, 0.001, 0.5, booked=True), 10.0, 100),
    m.Cancel(4),
    m.ClockCheck(1.0, 2.5, 2.25),
]
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=3)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(SCALARS, inner, max_size=2),
    max_leaves=4,
)
SEEDED = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("message", SAMPLES, ids=lambda message: type(message).__name__)
def test_a_message_comes_back_the_same(message):
    back = wire.decode(wire.encode(message))
    assert (type(back), back) == (type(message), message)


def test_a_packet_comes_back_the_same():
    def there_and_back(packet):
        encoded = wire.encode_packet(packet, ReadingsCodec())
        first, second = wire.decode_packets(2 * encoded, ReadingsCodec())
        assert first == second and first[1] == len(encoded)
        with pytest.raises(wire.Malformed):
            wire.decode_packets(encoded[:-1], ReadingsCodec())
        assert wire.encode_packet(first[0], ReadingsCodec()) == encoded
        return first[0]._replace(chunks=[chunk.unpacked() for chunk in first[0].chunks])

    plain = Packet(1, CHUNKS), Packet(1, CHUNKS[:1]), Packet(1, [Chunk.raw([1 / 3, 2 / 7])])
    for packet in (PACKET, *plain, Packet(1, [], job=2), PACKET._replace(job=1)):
        assert there_and_back(packet) == packet
    with pytest.raises(wire.Malformed):
        there_and_back(Packet(1, [Chunk(3, 3, [1.0])], None))


def test_the_kinds_are_as_the_protocol_page_has_them():
    kinds = [msgpack.unpackb(wire.encode(message))[:2] for message in SAMPLES]
    assert kinds == [[1 if kind == 4 else 3, kind] for kind in range(len(SAMPLES))]


def test_a_call_is_what_every_version_understands():
    assert msgpack.unpackb(wire.encode(m.StatusRequest(CLOCK, False))) == [1, 4, [[7, 1.5], False]]


@pytest.mark.parametrize("actions", range(0, 1000, 37))
def test_fragments_fit_the_limit_and_join_unless_one_is_lost(actions):
    report = m.NodeTrace(6, 5, 100, [Action(0, 1, 2, 3)] * actions, [], 0)
    payloads, decoder = wire.encode_within(report, 2000), wire.Decoder()
    longest_topic = Topics("x" * 64).to(token("y" * 99), token("z" * 99))
    assert max(map(len, payloads)) + len(longest_topic) + 7 <= 2000
    assert not any(decoder.decode("n", payload) for payload in payloads[1:])
    assert not any(decoder.decode("n", payload) for payload in payloads[:-1])
    assert [decoder.decode("n", payload) for payload in payloads][-1] == report


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        msgpack.packb([1, 8, [6]]),
        msgpack.packb([2, 8, [6]]),
        msgpack.packb([3, 99, [6]]),
        msgpack.packb([3, -2, [6]]),
        msgpack.packb([3, 8, [True]]),
        msgpack.packb([3, 8, [6, 7]]),
        msgpack.packb([3, 8, [6]]) + b"\0",
        wire.encode(m.StatusRequest(m.Clock(1, float("nan")), False)),
        b"\x91" * 5000,
        b"\xdd\xff\xff\xff\xff",
    ],
    ids=range(11),
)
def test_malformed(payload):
    with pytest.raises(wire.Malformed):
        wire.decode(payload)


def test_a_sound_message_is_refused_past_the_limit():
    huge = SAMPLES[0]._replace(body=bytes(MAX_BYTES))
    with pytest.raises(wire.Malformed, match="over the limit"):
        wire.decode(wire.encode(huge))


def holds(decoded, sent):
    """A record may have more fields than were sent, since defaults are left out."""
    if hasattr(decoded, "_fields"):
        decoded = decoded[: len(sent)]
    if isinstance(sent, list):
        return len(decoded) == len(sent) and all(map(holds, decoded, sent))
    return msgpack.packb(decoded) == msgpack.packb(sent)


def decodes_to_itself_or_is_malformed(payload):
    with contextlib.suppress(wire.Malformed):
        message = wire.decode(payload)
        sent = msgpack.unpackb(payload, strict_map_key=False)
        assert wire.encode(message)[1:3] == bytes(sent[:2]) and holds(message, sent[2])


@SEEDED
@given(st.binary(max_size=40), st.sampled_from(SAMPLES), st.integers(0, 60))
def test_arbitrary_bytes(junk, message, at):
    sound = wire.encode(message)
    decodes_to_itself_or_is_malformed(junk)
    decodes_to_itself_or_is_malformed(sound[:at] + junk[:2] + sound[at + 2 :])


def with_a_field_replaced(data, payload):
    tree = msgpack.unpackb(payload)
    branch = tree[2]
    while True:
        index = data.draw(st.integers(0, len(branch) - 1))
        if not (isinstance(branch[index], list) and branch[index] and data.draw(st.integers(0, 3))):
            branch[index] = data.draw(VALUES)
            return msgpack.packb(tree)
        branch = branch[index]


@SEEDED
@given(st.data(), st.sampled_from(SAMPLES))
def test_wrong_typed_fields(data, message):
    decodes_to_itself_or_is_malformed(with_a_field_replaced(data, wire.encode(message)))


def test_junk_on_every_topic_is_counted_and_changes_no_result():
    clean, world = (World(5, faults=False, nodes=4) for _ in range(2))
    publish, topics = world.publish, []

    def with_junk(node, broker, topic, payload):
        topics.append(topic)
        publish(node, broker, topic, payload[:-1])
        publish(node, broker, topic, payload)

    world.publish = with_junk
    for ours, theirs in zip(world.run(), clean.run(), strict=True):
        assert sorted(ours["result"]) == sorted(theirs["result"])
    senders = {sender_of(topic) for topic in topics if "/to/" in topic}
    assert TOPICS.everyone in topics and len(senders) == 5
    assert all(trace["dropped"] >= 5 for trace in world.traces) and len(world.traces) == 4
