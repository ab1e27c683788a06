"""Raw readings in as few bytes as loses nothing, so that sending everything raw is a fair baseline.

A list of readings becomes a msgpack array that begins with one of the tags below. It comes back
equal to the bit, and with the same types: 3.0 stays a float.

Neighbouring windows of a spectrum share half their samples. The two ends of a link both remember
the second halves of the last windows, across packets, so a shared half is sent as a reference.

Readings that keep their node and time name each node once, and give times as steps in milliseconds.

A float takes 8 bytes, or 4 if it fits 32 bits. Integers and floats with up to four decimals take 1
to 5 bytes. Group names go once per packet.
"""

import contextlib
import itertools
import struct
from collections import deque
from typing import Any

import msgpack

_PLAIN, _FLOAT64, _FLOAT32, _DECIMAL, _GROUPED, _WINDOWS, _STAMPED = range(7)
_FLOAT64_START = msgpack.packb([_FLOAT64, None])[:-1]
_MAX_DECIMALS = 4
_MIN_WINDOW = 8
_REMEMBERED_SAMPLES = 1 << 15


def pack_readings(readings: list[Any]) -> bytes:
    """As they would be sent first on a link."""
    return ReadingsCodec().pack(readings)


def count_floats(packed: bytes) -> int | None:
    """The number of readings, if they are plain floats, which any bytes of that length are."""
    if packed.startswith(_FLOAT64_START):
        data = msgpack.unpackb(packed)[1]
        if isinstance(data, bytes) and len(data) % 8 == 0:
            return len(data) // 8
    return None


def unpack_readings(packed: bytes) -> list[Any]:
    """Of what `pack_readings` made."""
    return ReadingsCodec().unpack(packed)


class Relayed(list[Any]):
    """Readings that keep their packed bytes, so that a relay need not pack them again."""

    __slots__ = ("packed",)
    packed: bytes


class ReadingsCodec:
    """One end of a link. The other end must unpack all that this one packs, in order."""

    def __init__(self) -> None:
        self._halves: deque[list[Any]] = deque()
        self._samples = 0

    def pack(self, readings: list[Any]) -> bytes:
        packed: bytes | None = getattr(readings, "packed", None)
        if packed is None:
            packed = msgpack.packb(self._encode(readings))
            if isinstance(readings, Relayed) and not self._halves:
                readings.packed = packed
        return packed

    def unpack(self, packed: bytes) -> list[Any]:
        """Raises ValueError, or one of msgpack's exceptions, for what `pack` did not make."""
        try:
            readings = self._decode(msgpack.unpackb(packed, strict_map_key=False))
        except (struct.error, TypeError, LookupError, OverflowError) as error:
            raise ValueError(f"impossible readings: {error}") from None
        if self._halves:
            # Windows refer to earlier ones on this link, which the next link may not have carried.
            return readings
        unpacked = Relayed(readings)
        unpacked.packed = packed
        return unpacked

    def _encode(self, values: list[Any]) -> list[Any]:
        kinds = set(map(type, values))
        if kinds == {float}:
            return _encode_floats(values)
        size = len(values[0]) if kinds == {list} else 0
        if not size or any(len(each) != size for each in values):
            return [_PLAIN, values]
        if size == 2 and all(type(group) is str for group, _ in values):
            numbers: dict[str, int] = {}
            groups = [numbers.setdefault(group, len(numbers)) for group, _ in values]
            return [_GROUPED, list(numbers), groups, self._encode([value for _, value in values])]
        if size == 3 and all(type(node) is str for _, node, _ in values):
            nodes = itertools.groupby(node for _, node, _ in values)
            runs = [[node, len(list(run))] for node, run in nodes]
            times = _encode_times([at for _, _, at in values])
            return [_STAMPED, runs, times, self._encode([value for value, _, _ in values])]
        if size < _MIN_WINDOW or any(set(map(type, each)) - {int, float} for each in values):
            return [_PLAIN, values]
        references, samples = [], []
        for window in values:
            references.append(self._find(window[: size // 2]))
            samples += window[size // 2 :] if references[-1] else window
            self._remember(window)
        return [_WINDOWS, size, references, self._encode(samples)]

    def _decode(self, encoded: Any) -> list[Any]:
        match encoded:
            case [tag, list(values)] if tag == _PLAIN:
                return values
            case [tag, bytes(data)] if tag in (_FLOAT64, _FLOAT32):
                layout = f"<{len(data) // 8}d" if tag == _FLOAT64 else f"<{len(data) // 4}f"
                return list(struct.unpack(layout, data))
            case [tag, int(places), list(wholes)] if tag == _DECIMAL and places <= _MAX_DECIMALS:
                return _scale_down(wholes, 10 ** max(0, places))
            case [tag, list(names), list(groups), rest] if tag == _GROUPED:
                return [[names[at], x] for at, x in zip(groups, self._decode(rest), strict=True)]
            case [tag, list(runs), times, rest] if tag == _STAMPED:
                values = self._decode(rest)
                nodes = itertools.chain.from_iterable(itertools.repeat(*run) for run in runs)
                return list(map(list, zip(values, nodes, _decode_times(times), strict=True)))
            case [tag, int(size), list(references), rest] if tag == _WINDOWS:
                return self._decode_windows(size, references, self._decode(rest))
        raise ValueError("impossible readings")

    def _decode_windows(self, size: int, references: list[int], samples: list[Any]) -> list[Any]:
        windows, start = [], 0
        for reference in references:
            head = self._halves[-reference] if reference else []
            end = start + size - len(head)
            if size < _MIN_WINDOW or len(head) not in (0, size // 2) or end > len(samples):
                raise ValueError("impossible windows")
            windows.append(head + samples[start:end])
            self._remember(windows[-1])
            start = end
        return windows

    def _find(self, head: list[Any]) -> int:
        """How many windows ago these samples were a second half; 0 if they were not."""
        for back, half in enumerate(reversed(self._halves), 1):
            # Equal numbers may still differ in their type, or in the sign of a zero.
            if half == head and msgpack.packb(half) == msgpack.packb(head):
                return back
        return 0

    def _remember(self, window: list[Any]) -> None:
        self._halves.append(window[-(len(window) // 2) :])
        self._samples += len(self._halves[-1])
        while len(self._halves) > 1 and (
            self._samples > _REMEMBERED_SAMPLES or len(self._halves) > 255
        ):
            self._samples -= len(self._halves.popleft())


def _encode_floats(values: list[float]) -> list[Any]:
    count, first = len(values), values[0]
    exact = struct.pack(f"<{count}d", *values)
    forms: list[list[Any]] = [[_FLOAT64, exact]]
    # The first value alone rules the other forms out for most lists, and costs far less to try.
    with contextlib.suppress(OverflowError):
        if struct.unpack("f", struct.pack("f", first))[0] == first:
            short = struct.pack(f"<{count}f", *values)
            if struct.pack(f"<{count}d", *struct.unpack(f"<{count}f", short)) == exact:
                forms.append([_FLOAT32, short])
    with contextlib.suppress(OverflowError, ValueError):
        for places in range(_MAX_DECIMALS + 1 if round(first, _MAX_DECIMALS) == first else 0):
            wholes = [round(x * 10**places) for x in values]
            same = struct.pack(f"<{count}d", *_scale_down(wholes, 10**places)) == exact
            if same and max(map(abs, wholes)) < 1 << 31:
                forms.append([_DECIMAL, places, wholes])
                break
    return min(forms, key=lambda form: len(msgpack.packb(form))) if forms[1:] else forms[0]


def _encode_times(times: list[Any]) -> list[Any]:
    """Whether they are given as steps, and then the steps or the times."""
    if all(type(at) is float and 0 <= at < 1e15 for at in times):
        wholes = [round(at * 1000) for at in times]
        if msgpack.packb(_scale_down(wholes, 1000)) == msgpack.packb(times):
            return [True, [b - a for a, b in itertools.pairwise([0, *wholes])]]
    return [False, times]


def _decode_times(encoded: Any) -> list[Any]:
    as_steps, numbers = encoded
    return _scale_down(list(itertools.accumulate(numbers)), 1000) if as_steps else list(numbers)


def _scale_down(wholes: list[int], scale: int) -> list[float]:
    return [whole / scale for whole in wholes]
