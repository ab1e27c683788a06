"""What a node of the `local` scheduler offers its parent, and how that is told in few numbers.

An option is its recipe, its two counts of messages, its grain, and a stream for each jitter draw. A
stream is told as bursts, each its first arrival, its length, its units and its packets. Times are
told in grains, so that none takes over three bytes and an offer does not clog a slow link.
"""

import itertools
from typing import NamedTuple

from node_agent.model import rule
from node_agent.scheduler.sweeps import Values

DRAWS = 6
_BURSTS = 4
_STREAM_SIZE = 4 * _BURSTS
OPTION_SIZE = 4 + DRAWS * _STREAM_SIZE
_MOST_GRAINS = 2**16 - 1
# A longer stream is tried in larger packets, which bounds a node's work.
MOST_PACKETS = 32

Stream = list[tuple[int, int]]


class Messages(NamedTuple):
    """How many the node sends in a round, and how many its whole subtree does."""

    own: int
    subtree: int


class Option(NamedTuple):
    """`recipe` means something only to the node that offers it, which is told it back if taken."""

    recipe: int
    messages: Messages
    streams: list[Stream]


def write_offer(options: list[Option]) -> Values:
    told = Values()
    for recipe, messages, streams in options:
        grain = 1 + max(stream[-1][0] for stream in streams) // _MOST_GRAINS
        told += recipe, *messages, float(grain)
        for stream in streams:
            told += _to_bursts(stream, grain)
    return told


def read_offer(told: Values) -> list[Option]:
    options = []
    for at in range(0, len(told), OPTION_SIZE):
        recipe, own, subtree, grain = (whole(number, 2**53) for number in told[at : at + 4])
        starts = range(at + 4, at + OPTION_SIZE, _STREAM_SIZE)
        streams = [_from_bursts(told[start : start + _STREAM_SIZE], grain) for start in starts]
        options.append(Option(recipe, Messages(own, subtree), streams))
    return options


def whole(number: float, most: int) -> int:
    """Any finite number that comes over the network leads to some valid plan."""
    return min(max(int(number), 0), most)


def _to_bursts(stream: Stream, grain: int) -> Values:
    """Cut at the longest pauses, so that what is left is about evenly spaced."""
    by_pause = sorted(range(1, len(stream)), key=lambda n: stream[n - 1][0] - stream[n][0])
    cuts = [0, *sorted(by_pause[: _BURSTS - 1]), len(stream)]
    told = Values()
    for start, end in itertools.pairwise(cuts):
        units = sum(units for _, units in stream[start:end])
        first, last = stream[start][0] // grain, stream[end - 1][0] // grain
        told += first, last - first, units, end - start
    return told + [0] * (_STREAM_SIZE - len(told))


def _from_bursts(told: Values, grain: int) -> Stream:
    stream = Stream()
    total = max(sum(min(abs(count), 1e6) for count in told[3::4]), MOST_PACKETS)
    for at in range(0, _STREAM_SIZE, 4):
        if at and not told[at + 3]:
            break
        first = grain * whole(told[at], _MOST_GRAINS)
        last = first + grain * whole(told[at + 1], _MOST_GRAINS)
        units = whole(told[at + 2], rule.MAX_UNITS)
        count = max(1, int(whole(told[at + 3], 10**6) * MOST_PACKETS / total))
        for n in range(count - 1):
            size = units // (count - n)
            stream.append((first + (last - first) * n // (count - 1), size))
            units -= size
        stream.append((last, units))
    return sorted(stream)
