"""The physical model's transport against the agents' own, on one link."""

from collections import Counter, deque

import pytest

from basestation.planning.physical import transport
from basestation.planning.physical.state import ACK, DATA, POLL, PROGRESS
from node_agent.model.buffer import Account, Chunk, Packet, Tally
from node_agent.model.rule import HOLD, RELAY
from node_agent.protocol.messages import Ack, Data, Poll
from node_agent.protocol.transport import Receiver, Sender, Window
from tests.basestation.planning.physical.test_physical_model import predicted

KINDS = {Data: DATA, Poll: POLL, Ack: ACK}
# The share of a link's time that goes to the headers of MQTT, TCP and below.
HEADERS = 1.08


def sent_by_agents(packets, bits_s):
    """The messages of each kind in a round, once the window has found its size."""
    window, now = Window(), 0.0
    for _ in range(8):
        up, down, sent = deque(), deque(), Counter()
        sender = Sender(1, window, 100_000, up.append, lambda sent=sent: sent.update([PROGRESS]))
        receiver = Receiver(1, down.append)
        sender.add(packets, now)
        while up or down:
            message = (down or up).popleft()
            sent[KINDS[type(message)]] += 1
            if isinstance(message, Ack):
                sender.acknowledge(message, now)
            else:
                now += len(getattr(message, "body", b"")) * 8 * HEADERS / bits_s
                list(receiver.receive(message))
    return sent


def sent_in_the_model(monkeypatch, role, bits_s, **keys):
    publish, rounds = transport._publish, []

    def count(tables, node, row):
        if not rounds or rounds[-1][0] is not tables:
            rounds.append((tables, Counter()))
        message = tables.messages[row]
        rounds[-1][1][message.kind] += message.size > 0
        publish(tables, node, row)

    monkeypatch.setattr(transport, "_publish", count)
    predicted(role, nodes=2, link_rate=f"{bits_s}bit/s", **keys)
    return rounds[-1][1]


# The window is at its least, follows the link's rate, and is at its most.
@pytest.mark.parametrize(("size", "bits_s"), [(90_000, 10**4), (400_000, 200_000), (4e6, 10**8)])
def test_the_model_sends_the_messages_that_agents_do(size, bits_s, monkeypatch):
    chunk = Chunk(1, 1, bytes(int(size)))
    real = sent_by_agents([Packet(0, [chunk], Account(1, {}, {}), Tally(0, 0, 0, {}))], bits_s)
    assert min(real[kind] for kind in (DATA, ACK, PROGRESS)) >= 5
    modelled = sent_in_the_model(monkeypatch, HOLD, bits_s, units=1, partial_bytes=[size])
    assert modelled == pytest.approx(real, rel=0.03, abs=1)


# A bundle grows up to a segment, whose size wavers with the rate that a full window measures.
@pytest.mark.parametrize(("readings", "bits_s"), [(10, 10**4), (100, 10**6)])
def test_the_model_bundles_packets_as_agents_do(readings, bits_s, monkeypatch):
    real = sent_by_agents([Packet(0, [Chunk.raw([1 / 3] * readings)])] * 2000, bits_s)
    assert real[DATA] < 2000 / 3
    modelled = sent_in_the_model(monkeypatch, RELAY, bits_s, units=2000 * readings, packet=readings)
    assert modelled[DATA] == pytest.approx(real[DATA], rel=0.25)
