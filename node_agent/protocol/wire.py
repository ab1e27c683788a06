"""Messages as bytes: a msgpack array of version, kind and fields, checked against its types."""

import itertools
import math
import types
import typing
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import msgpack

from node_agent.model import rule
from node_agent.model.buffer import Account, Chunk, Packed, Packet, Tally
from node_agent.model.config import MAX_BYTES, Costs, JobSpec, NodeParams, RunConfig
from node_agent.model.rule import Action
from node_agent.model.slots import Epoch, Timetable
from node_agent.protocol.messages import (
    Assignment,
    Booking,
    ClockCheck,
    Data,
    Fragment,
    Message,
    Start,
    Status,
    StatusRequest,
    TreePosition,
)
from node_agent.protocol.packing import ReadingsCodec, count_floats, unpack_readings

VERSION = 3
# A Call is the same in every version, so that any agent answers it and thereby shows its own.
_CALL_VERSION = 1
# The most that MQTT's header, the longest topic and the fields around a body take.
_ENVELOPE = 256

# A message's kind is its position in the union, so new kinds go at the end.
_KINDS: tuple[type, ...] = typing.get_args(Message)
_KIND_OF = {cls: kind for kind, cls in enumerate(_KINDS)}

Parser = Callable[[Any], Any]
_PLAIN = str, bool, bytes
_UNSOUND = ValueError, TypeError, IndexError, RecursionError, msgpack.UnpackException
# The types of the fields of the two records with which a packet may end.
_ENDINGS: list[list[Any]] = [
    [typing.get_origin(hint) or hint for hint in cls.__annotations__.values()]
    for cls in (Account, Tally)
]
# The last fields of these are left out where they have their defaults.
_SHORTENED = {cls: list(cls._field_defaults.values()) for cls in (Data, Packet, Start, JobSpec)}


class Malformed(Exception):
    """The peer is at fault: the message is to be counted and dropped."""


class OtherVersion(Malformed):
    def __init__(self, version: int) -> None:
        super().__init__(f"protocol version {version}, where this node speaks {VERSION}")
        self.version = version


class TooLarge(Exception):
    def __init__(self, size: int) -> None:
        super().__init__(
            f"a packet of {size:,} bytes is over the limit of {MAX_BYTES:,}; "
            "lower [job] packet, or keep less in the reducer's state"
        )


def max_body(max_message: int) -> int:
    """The longest payload or part of one that keeps an MQTT packet within that limit."""
    return max_message - _ENVELOPE


def encode(message: Message) -> bytes:
    version = _CALL_VERSION if isinstance(message, StatusRequest) else VERSION
    payload: bytes = msgpack.packb((version, _KIND_OF[type(message)], _shortened(message)))
    return payload


def _shortened(record: Any) -> Any:
    if isinstance(record, Assignment):
        jobs = [_shortened(job) for job in record.config.jobs]
        return record._replace(config=record.config._replace(jobs=jobs))
    if isinstance(record, Booking):
        return record._replace(first=_shortened(record.first))
    size = len(record)
    for default in reversed(_SHORTENED.get(type(record), ())):
        if record[size - 1] != default:
            break
        size -= 1
    return record[:size]


def encode_within(message: Message, max_message: int) -> list[bytes]:
    """One payload, or several Fragments. None at all for a message that nobody would accept."""
    payload, size = encode(message), max_body(max_message)
    if len(payload) <= size + _ENVELOPE // 4:
        return [payload]
    starts = range(0, len(payload) if len(payload) <= MAX_BYTES else 0, size)
    checksum = zlib.crc32(payload)
    return [
        encode(Fragment(checksum, i // size, len(starts), payload[i : i + size])) for i in starts
    ]


def decode(payload: bytes) -> Message:
    _check_size(payload)
    try:
        message: Message = _message(msgpack.unpackb(payload, strict_map_key=False))
    except _UNSOUND as error:
        raise Malformed(str(error)) from error
    return message


def encode_packet(packet: Packet, codec: ReadingsCodec) -> bytes:
    """`codec` is that of the link. Packed readings are wrapped, to tell them from a partial.

    Last fields that have their defaults are left out, as are empty ones of an account or a tally.
    """
    chunks = [(units, count, _packed(body, codec)) for units, count, body in packet.chunks]
    if packet.account is None and not packet.job:
        fields: tuple[Any, ...] = packet.stamp, chunks
    else:
        fields = packet.stamp, chunks, _trimmed(packet.account), _trimmed(packet.tally)
        if packet.job:
            fields += (packet.job,)
    encoded: bytes = msgpack.packb(fields)
    return encoded


def _packed(body: list[Any] | Packed | bytes | None, codec: ReadingsCodec) -> Any:
    if isinstance(body, Packed):
        return [body.encoded]
    return [codec.pack(body)] if isinstance(body, list) else body


def decode_packets(encoded: bytes | bytearray, codec: ReadingsCodec) -> list[tuple[Packet, int]]:
    """Packets that follow one another, each with its size."""
    _check_size(encoded)
    unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=max(1, len(encoded)))
    unpacker.feed(encoded)
    packets, start = [], 0
    try:
        while start < len(encoded):
            packet, end = _parse_packet(unpacker.unpack(), codec), unpacker.tell()
            packets.append((packet, end - start))
            start = end
    except _UNSOUND as error:
        raise Malformed(str(error)) from error
    return packets


def _parse_packet(fields: Any, codec: ReadingsCodec) -> Packet:
    match fields:
        # Most packets hold one chunk alone, and this is several times quicker for those.
        case [stamp, [[units, count, bytes() | None as body]]]:
            chunk = Chunk(_whole(units), _whole(count), body)
            if not _sound_chunk(chunk):
                raise ValueError("impossible Chunk")
            return Packet(_whole(stamp), [chunk])
        case [stamp, [[int(units), count, [bytes(packed)]]]] if units == count_floats(packed):
            if not units == count > 0:
                raise ValueError("impossible Chunk")
            return Packet(_whole(stamp), [Chunk(units, units, Packed(packed, unpack_readings))])
    for each in _list(_list(fields)[1]):
        if isinstance(_list(each)[2], list):
            each[2] = codec.unpack(*each[2])
    for record, kinds in zip(fields[2:], _ENDINGS, strict=False):
        if record is not None:
            _list(record).extend(kind() for kind in kinds[len(record) :])
    packet: Packet = _packet(fields)
    return packet


class Decoder:
    """Decodes what several senders send, and joins their Fragments.

    A message that lacks a part is lost whole, and the protocol recovers as from any other loss.
    """

    def __init__(self) -> None:
        self._parts: dict[str, list[bytes]] = {}

    def decode(self, sender: str, payload: bytes) -> Message | None:
        message = decode(payload)
        if not isinstance(message, Fragment):
            return message
        parts = self._parts.pop(sender, []) if message.part else []
        if message.part != len(parts) or message.part * len(message.body) > MAX_BYTES:
            return None
        parts.append(message.body)
        if len(parts) < message.parts:
            self._parts[sender] = parts
            return None
        whole = b"".join(parts)
        return decode(whole) if zlib.crc32(whole) == message.checksum else None


def _trimmed(record: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    while record and not record[-1]:
        record = record[:-1]
    return record


def _check_size(payload: bytes | bytearray) -> None:
    if len(payload) > MAX_BYTES:
        raise Malformed(f"{len(payload)} bytes is over the limit of {MAX_BYTES}")


def _message(value: Any) -> Any:
    version, kind, fields = _list(value)
    if _whole(version) != (_CALL_VERSION if kind == _KIND_OF[StatusRequest] else VERSION):
        raise OtherVersion(version)
    return _PARSERS[_whole(kind)](fields)


def _checked(test: Callable[[Any], bool], expected: str) -> Parser:
    def parse(value: Any) -> Any:
        if not test(value):
            raise ValueError(f"expected {expected}")
        return value

    return parse


def _of_type(*kinds: type) -> Parser:
    def parse(value: Any) -> Any:
        if not isinstance(value, kinds):
            raise ValueError(f"expected {kinds[0].__name__}")
        return value

    return parse


def _whole(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise ValueError("expected a whole number")
    return value


_list, _dict = _of_type(list), _of_type(dict)
_finite = _checked(lambda value: type(value) in (int, float) and math.isfinite(value), "a number")


def _sound_chunk(chunk: Chunk) -> bool:
    if isinstance(chunk.body, list):
        return chunk.units == chunk.readings == len(chunk.body) > 0
    return chunk.units > 0 and (chunk.body is None) == (chunk.readings == 0)


def _sound_costs(costs: Costs) -> bool:
    numbers = [each for each in costs if not isinstance(each, list)]
    numbers += itertools.chain(*costs.partials)
    rising = all(a.readings < b.readings for a, b in itertools.pairwise(costs.partials))
    least_size = min((partial.size for partial in costs.partials), default=0)
    return rising and least_size > 0 and all(0 <= number <= 1e30 for number in numbers)


def _sound_params(params: NodeParams) -> bool:
    job = params.job
    return (
        min(*job, params.send) > 0
        and params.jitter <= rule.JITTER_ONE
        and params.units <= rule.MAX_UNITS
        and rule.reduced_units(job.min_input, job.input, job.output) < max(job.min_input, 2)
    )


def _sound_position(position: TreePosition) -> bool:
    roles = position.roles
    return roles is None or (len(roles) == len(position.params) and max(roles) <= rule.ROOT)


def _sound_start(start: Start) -> bool:
    is_near = abs(start.at - start.clock.now) < 1e9 and abs(start.date or 0) < 1e12
    return is_near and 1e-12 <= start.step_s <= 1e6


# What the types alone do not say, and the code that receives a message relies on.
_SOUND: dict[type, Callable[[Any], bool]] = {
    Chunk: _sound_chunk,
    NodeParams: _sound_params,
    Costs: _sound_costs,
    TreePosition: _sound_position,
    Assignment: lambda given: len(given.position.params) == len(given.config.jobs) > 0,
    Status: lambda status: max(status.roles or [0]) <= rule.ROOT and status.seen < 1 << 62,
    RunConfig: lambda config: config.patience > 0 and config.max_message >= 4 * _ENVELOPE,
    Timetable: lambda table: bool(table.epochs) and abs(table.origin) < 1e12,
    Epoch: lambda epoch: (epoch.period == 0 or epoch.period > 1e-12) and abs(epoch.start) < 1e12,
    Action: lambda action: action.kind <= rule.SEND and action.start <= action.end,
    Start: _sound_start,
    Booking: lambda booking: 1e-6 <= booking.period < 1e12 and booking.rounds <= 1 << 16,
    ClockCheck: lambda check: max(map(abs, check)) < 1e12,
}


def _record(cls: Any, hints: list[Any]) -> Parser:
    """Plain fields are checked in place, since a call for each would double a message's cost."""
    wholes = [i for i, hint in enumerate(hints) if hint is int]
    plain = [(i, hint) for i, hint in enumerate(hints) if hint in _PLAIN]
    nested = [(i, _parser(hint)) for i, hint in enumerate(hints) if hint not in (int, *_PLAIN)]
    optional = {i for i, hint in enumerate(hints) if _is_optional(hint)}
    size, sound = len(hints), _SOUND.get(cls)
    defaults = msgpack.unpackb(msgpack.packb(_SHORTENED.get(cls, [])))
    fewest = size - len(defaults)

    def parse(fields: Any) -> Any:
        if type(fields) is not list or not fewest <= len(fields) <= size:
            raise ValueError(f"expected the {size} fields of a {cls.__name__}")
        fields += defaults[len(fields) - fewest :]
        for i in wholes:
            if type(fields[i]) is not int or fields[i] >> 63:
                raise ValueError("expected a whole number")
        for i, kind in plain:
            if type(fields[i]) is not kind:
                raise ValueError(f"expected {kind.__name__}")
        for i, field in nested:
            if fields[i] is not None or i not in optional:
                fields[i] = field(fields[i])
        record = tuple.__new__(cls, fields)
        if sound and not sound(record):
            raise ValueError(f"impossible {cls.__name__}")
        return record

    return parse


def _is_optional(hint: Any) -> bool:
    return typing.get_origin(hint) is types.UnionType and type(None) in typing.get_args(hint)


def _parser(hint: Any) -> Parser:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint in (int, float, Any):
        return {int: _whole, float: _finite, Any: lambda value: value}[hint]
    if hint in _PLAIN:
        return _of_type(hint)
    if origin is typing.Literal:
        return _checked(lambda value: value in args, " or ".join(args))
    if origin is list:
        item = _parser(args[0])
        return lambda value: [*map(item, _list(value))]
    if origin is Sequence:
        item = _parser(args[0])
        return lambda value: tuple(map(item, _list(value)))
    if origin is dict:
        key, item = map(_parser, args)
        return lambda value: _dict(value) and {key(k): item(v) for k, v in value.items()}
    if origin is tuple:
        return _record(tuple, list(args))
    if origin is types.UnionType and len(args) == 2:
        # Only a record's fields are optional, and `_record` lets their None through.
        return _parser(args[0])
    if origin is types.UnionType:
        # A chunk's body. What is inside it is the reducer's to judge.
        return _of_type(*(typing.get_origin(arg) or arg for arg in args))
    return _record(hint, list(hint.__annotations__.values()))


_PARSERS = [_parser(cls) for cls in _KINDS]
_packet = _parser(Packet)
