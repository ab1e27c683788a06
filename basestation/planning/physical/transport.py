"""What `node_agent/protocol/transport.py` sends where nothing is lost, in sizes only.

Both take their sizes from `model/window.py`, and a test holds what they send equal.
"""

from basestation.planning.physical import tcp
from basestation.planning.physical.events import FLUSH, new_message, schedule
from basestation.planning.physical.state import (
    ACK,
    DATA,
    FROM_BASE,
    FROM_PARENT,
    NONE,
    POLL,
    PROGRESS,
    STREAMS,
    TO_BASE,
    TO_PARENT,
    Tables,
)
from node_agent.model.window import (
    SEGMENT_OVERHEAD,
    bundle_bytes,
    bytes_between_acks,
    bytes_between_reports,
    resized,
    segment_bytes,
)


def send_packet(t: Tables, i: int, row: int) -> None:
    """It goes with the next `fill_window`, together with the others that are ready by then."""
    node = t.nodes[i]
    if node.first_out == NONE:
        node.first_out = row
    else:
        t.messages[node.last_out].next = row
    node.last_out = row


def receive(t: Tables, i: int, row: int) -> None:
    """Do the transport's part for a message that has come to node `i`."""
    node, message = t.nodes[i], t.messages[row]
    if message.kind == ACK:
        delivered, before = message.charged - node.acknowledged, node.window
        took_s, round_trip_s = node.clock - message.since, node.clock - message.sent_at
        node.acknowledged = message.charged
        node.window, node.window_rate = resized(
            before, node.window_rate, delivered, took_s, round_trip_s
        )
        # A window that has found its size still wavers a little.
        if node.window > 1.25 * before:
            t.world[0].window_changed = True
        fill_window(t, i)
    elif message.ask:
        reply = new_message(t, ACK, message.child, message.child, t.nodes[message.child].ack_bytes)
        ack = t.messages[reply]
        ack.charged, ack.since, ack.sent_at = message.charged, message.since, message.sent_at
        _publish(t, i, reply)


def fill_window(t: Tables, i: int) -> None:
    world, node = t.world[0], t.nodes[i]
    while node.first_out != NONE and node.charged - node.acknowledged < node.window:
        if world.out_of_room:
            return
        _send_segment(t, i)
    if node.first_out != NONE and node.asked <= node.acknowledged:
        row = new_message(t, POLL, i, node.parent, node.ack_bytes)
        _ask(t, i, row)
        _publish(t, i, row)


def _send_segment(t: Tables, i: int) -> None:
    node = t.nodes[i]
    row, segment = node.first_out, segment_bytes(node.window)
    packet = t.messages[row]
    body = min(packet.size, segment, t.world[0].max_body)
    others = 0
    if body == packet.size:
        bundle = 0 if packet.is_cut else bundle_bytes(node.charged)
        most = min(segment, t.world[0].max_body, bundle)
        node.first_out = packet.next
        while node.first_out != NONE and body + t.messages[node.first_out].size <= most:
            body += t.messages[node.first_out].size
            node.first_out = t.messages[node.first_out].next
            others += 1
        packet.size, packet.ends = body + node.data_bytes, True
    else:
        packet.size, packet.is_cut = packet.size - body, True
        row = new_message(t, DATA, i, node.parent, body + node.data_bytes)
    if node.charged == node.asked:
        node.unasked_since = node.clock
    node.charged += body + SEGMENT_OVERHEAD
    node.unreported += body + SEGMENT_OVERHEAD
    if node.unreported >= bytes_between_reports(node.window) and not node.direct:
        node.unreported = 0
        _publish(t, i, new_message(t, PROGRESS, i, 0, node.progress_bytes))
    if node.charged - node.asked >= bytes_between_acks(node.window):
        _ask(t, i, row)
    following = packet.next
    _publish(t, i, row)
    # The first packet of a bundle has the bytes of all, so the others arrive with it.
    for _ in range(others):
        row, following = following, t.messages[following].next
        t.messages[row].size, t.messages[row].ends = 0, True
        _publish(t, i, row)


def _ask(t: Tables, i: int, row: int) -> None:
    node, message = t.nodes[i], t.messages[row]
    message.ask, message.since, message.sent_at = True, node.unasked_since, node.clock
    message.charged = node.asked = node.charged


def _publish(t: Tables, i: int, row: int) -> None:
    node, message = t.nodes[i], t.messages[row]
    node.clock += node.message_s
    node.computing_s += node.message_s
    if t.nodes[message.child].direct:
        stream = message.child * STREAMS + (TO_PARENT if i == message.child else FROM_PARENT)
    else:
        stream = i * STREAMS + TO_BASE if i else message.recipient * STREAMS + FROM_BASE
    if tcp.append(t, stream, row):
        schedule(t, node.clock, FLUSH, stream)
