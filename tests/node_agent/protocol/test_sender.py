import contextlib

import pytest

from node_agent.model.buffer import Account, Chunk, Packet, Tally
from node_agent.protocol import transport, wire
from node_agent.protocol.transport import Receiver, Sender, Window


def interim_result(*sizes):
    """One packet for each job, with a partial of that size."""
    packets = [
        Packet(0, [Chunk(1, 1, bytes(size))], Account(1, {}, {}), None, job)
        for job, size in enumerate(sizes)
    ]
    return [*packets[:-1], packets[-1]._replace(tally=Tally(0, 0, 0, {}))]


@pytest.mark.parametrize(
    ("sizes", "jobs"), [((10, 10), [0, 1, 0, 1]), ((2000, 10), []), ((500, 2000), [0])]
)
def test_nothing_follows_a_packet_that_is_too_large(monkeypatch, sizes, jobs):
    """The parent would take the rest for a whole result, with a job left out or counted twice."""
    monkeypatch.setattr(transport, "MAX_BYTES", 1000)
    sent = []
    sender = Sender(1, Window(), 200, sent.append, lambda: None)
    for packets in (interim_result(*sizes), interim_result(10, 10)):
        with contextlib.suppress(wire.TooLarge):
            sender.add(packets, 0.0)
    receiver = Receiver(1, lambda ack: None)
    assert [packet.job for data in sent for packet, _, _ in receiver.receive(data)] == jobs
