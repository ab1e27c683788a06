"""The bytes of the protocol's messages, found by encoding typical ones."""

from basestation.network.tree import Network
from basestation.planning.hardware import Hardware
from basestation.planning.physical.standards import mqtt_bytes
from node_agent.model.buffer import Account, Chunk, Packet, Tally
from node_agent.model.names import token
from node_agent.model.rule import TICKS, Action
from node_agent.protocol import messages as m
from node_agent.protocol import wire
from node_agent.protocol.packing import ReadingsCodec
from node_agent.protocol.topics import BASE, Topics

_ATTEMPT, _BOOT, _TICKS, _BODY = 1 << 40, 1 << 62, 100 * TICKS, 256
_TAG = 1 << 31


def _packet_bytes(packet: Packet) -> int:
    return len(wire.encode_packet(packet, ReadingsCodec()))


def _trace_bytes(actions: int, arrivals: int) -> int:
    action, arrival = Action(0, _TICKS, _TICKS, 1), (0, 0, _TICKS, _TICKS)
    job, tcp = m.JobTrace(1000, None, None, 800, 100), m.TcpCounts(5000, 1000, 0)
    trace = m.NodeTrace(
        _BOOT, _ATTEMPT, 1000, [action] * actions, [arrival] * arrivals, 0, [job], tcp
    )
    return len(wire.encode(trace))


_EMPTY = Packet(0, [])
_LAST = _EMPTY._replace(account=Account(1000, {}, {}))
PACKET_BYTES = _packet_bytes(_EMPTY)
CHUNK_BYTES = _packet_bytes(Packet(0, [Chunk(1, 1000, bytes(_BODY))])) - _BODY - PACKET_BYTES
ACCOUNT_BYTES = _packet_bytes(_LAST) - PACKET_BYTES
_TALLIED = _LAST._replace(stamp=200, tally=Tally(2, 200, 0, {}))
TALLY_BYTES = _packet_bytes(_TALLIED) - _packet_bytes(_LAST)
PART_BYTES = _packet_bytes(_LAST._replace(job=1)) - _packet_bytes(_LAST)

_DATA = len(wire.encode(m.Data(_TAG, 1, 0, bytes(_BODY))))
_ACK = len(wire.encode(m.Ack(_TAG, 1, 1, [])))
_PROGRESS = len(wire.encode(m.Progress(_ATTEMPT, 1000)))
_START = len(wire.encode(m.Start(m.Clock(_BOOT, 1.0), _ATTEMPT, 1, 1.0, 1.0, 1.0)))
_TRACE_REQUEST = len(wire.encode(m.TraceRequest(_ATTEMPT)))
_TRACE = _trace_bytes(0, 0)
_ACTION, _ARRIVAL = _trace_bytes(1, 0) - _TRACE, _trace_bytes(0, 1) - _TRACE


class LinkSizes:
    """Whole MQTT messages from and to node `i`. `data` lacks the segment's body."""

    def __init__(self, hardware: Hardware, network: Network, i: int) -> None:
        topics = Topics("n" * min(hardware.name_bytes, 64))
        me, parent = token(network.ids[i]), token(network.ids[max(network.parent[i], 0)])
        between = len((topics.hop if hardware.is_direct(network, i) else topics.to)(parent, me))
        self._to_base, everyone = len(topics.to(BASE, me)), len(topics.everyone)
        self.data = mqtt_bytes(between, _DATA) - _BODY
        self.ack = mqtt_bytes(between, _ACK)
        self.progress = mqtt_bytes(self._to_base, _PROGRESS)
        self.start = mqtt_bytes(between if hardware.follows_tree(network) else everyone, _START)
        self.trace_request = mqtt_bytes(everyone, _TRACE_REQUEST)

    def trace(self, actions: int, arrivals: int) -> int:
        return mqtt_bytes(self._to_base, _TRACE + actions * _ACTION + arrivals * _ARRIVAL)
