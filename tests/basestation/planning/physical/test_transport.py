"""The physical model's transport against the agents' own, on one link."""

from collections import Counter, deque

import pytest

from basestation.planning.physical import transport
from basestation.planning.physical.state import ACK, DATA, POLL, PROGRESS
from node_agent.model.buffer import Account, Chunk, Packet, Tally
from node_agent.model.rule import HOLD, TICKS
from node_agent.protocol.messages import Ack, Data, Poll
from node_agent.protocol.transport import Receiver, Sender, Window
from tests.basestation.planning.physical.test_physical_model import predicted

KINDS = {Data: DATA, Poll: POLL, Ack: ACK}
# The share of a link's time that goes to the headers of MQTT, TCP and below.
HEADERS = 1.08


def sent_by_agents(size, bits_s):
    """The messages of each kind in a round, once the window has found its size."""
    window, now = Window(), 0.0
    packet = Packet(TICKS, [Chunk(1, 1, bytes(size))], Account(1, {}, {}), Tally(0, 0, 0, {}))
    for _ in range(8):
        up, down, sent = deque(), deque(), Counter()
        sender = Sender(1, window, 100_000, up.append, lambda sent=sent: sent.update([PROGRESS]))
        receiver = Receiver(1, down.append)
        sender.add([packet], now)
        while up or down:
            message = (down or up).popleft()
            sent[KINDS[type(message)]] += 1
            if isinstance(message, Ack):
                sender.acknowledge(message, now)
            else:
                now += len(getattr(message, "body", b"")) * 8 * HEADERS / bits_s
                list(receiver.receive(message))
    return sent


def sent_in_the_model(size, bits_s, monkeypatch):
    publish, rounds = transport._publish, []

    def count(tables, node, row):
        if not rounds or rounds[-1][0] is not tables:
            rounds.append((tables, Counter()))
        rounds[-1][1][tables.messages[row].kind] += 1
        publish(tables, node, row)

    monkeypatch.setattr(transport, "_publish", count)
    predicted(HOLD, nodes=2, units=1, partial_bytes=[size], link_rate=f"{bits_s}bit/s")
    return rounds[-1][1]


# The window is at its least, follows the link's rate, and is at its most.
@pytest.mark.parametrize(("size", "bits_s"), [(90_000, 10**4), (400_000, 200_000), (4e6, 10**8)])
def test_the_model_sends_the_messages_that_agents_do(size, bits_s, monkeypatch):
    real = sent_by_agents(int(size), bits_s)
    assert min(real[kind] for kind in (DATA, ACK, PROGRESS)) >= 5
    assert sent_in_the_model(size, bits_s, monkeypatch) == pytest.approx(real, rel=0.03, abs=1)
