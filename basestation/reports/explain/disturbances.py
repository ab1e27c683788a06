"""When a round's faults struck, and which packets were held up.

Times are timesteps since the round's first start. A trace counts from the last attempt's start,
which is `retry_time` later.
"""

import bisect
import heapq
import itertools
import math
from collections.abc import Iterator
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from basestation.runlog.history import History
from basestation.runlog.traces import Trace
from basestation.scenario.faults import fault_text

# Of the longest hold-up in a round, the share below which a packet was only on its usual way.
_HELD_UP = 0.1


class TimedFault(NamedTuple):
    """An injected fault. If the log does not say when it struck, it spans all time."""

    fault: dict[str, Any]
    start: float = -math.inf
    end: float = math.inf

    @property
    def name(self) -> str:
        return fault_text(self.fault)


class HeldPacket(NamedTuple):
    """`node` could have sent it at `start`, and it reached the parent at `end`."""

    node: int
    start: float
    end: float


def retry_time(trace: Trace) -> float:
    """The time of the earlier attempts. A simulation does not log it."""
    if trace.record.attempts == 1 or trace.nodes[0].actions is None:
        return 0.0
    return max(0.0, trace.latency - trace.finish(0))


def timed_faults(history: History, trace: Trace) -> Iterator[TimedFault]:
    # A simulation without a step counts a millisecond for each.
    step_s = (trace.step_ms or 1.0) / 1000
    for fault in trace.record.faults:
        at, duration = fault.get("at", 0), fault.get("duration", math.inf)
        since = _seconds_since(history, trace, fault.get("round"))
        if since is None or not all(isinstance(each, int | float) for each in (at, duration)):
            yield TimedFault(fault)
        else:
            yield TimedFault(fault, (at - since) / step_s, (at + duration - since) / step_s)


def _seconds_since(history: History, trace: Trace, number: object) -> float | None:
    """From the start of the round with that number to the start of the traced one."""
    record, rounds = trace.record, history.rounds
    if number == record.number:
        return 0.0 if history.measured or record.attempts == 1 else None
    if not (history.measured and isinstance(number, int)):
        return None
    at = bisect.bisect_left(rounds, number, key=attrgetter("number"))
    if at == len(rounds) or rounds[at].number != number:
        return None
    try:
        then, now = (datetime.fromisoformat(each.started_at) for each in (rounds[at], record))
    except ValueError:
        return None
    return (now - then).total_seconds()


def held_packets(trace: Trace) -> list[HeldPacket]:
    """A log counts the packets that were sent again, but does not name them. These are the
    packets that were far longest on their way, and no more of them than it counts."""
    if not trace.record.recovered:
        return []
    longest = heapq.nlargest(trace.record.recovered, _journeys(trace), key=_length)
    return [each for each in longest if _length(each) > _HELD_UP * _length(longest[0])]


def _length(packet: HeldPacket) -> float:
    return packet.end - packet.start


def _journeys(trace: Trace) -> Iterator[HeldPacket]:
    shift = retry_time(trace)
    for parent in trace.nodes:
        by_child = sorted(parent.arrivals, key=attrgetter("child"))
        for child, packets in itertools.groupby(by_child, attrgetter("child")):
            node = trace.tree.index[child]
            sends = [each.end for each in trace.nodes[node].actions or () if each.kind == "send"]
            inputs = sorted((each.at, each.seen) for each in trace.nodes[node].arrivals)
            # With paced timing, a send has its time in the model even if its input came late.
            had = [0.0, *itertools.accumulate((seen for _, seen in inputs), max)]
            for packet in packets:
                sent = sends[packet.seq] if packet.seq < len(sends) else trace.finish(node)
                ready = max(sent, had[bisect.bisect_right(inputs, (sent, math.inf))])
                if trace.nodes[node].actions is not None and packet.seen > ready:
                    yield HeldPacket(node, shift + ready, shift + packet.seen)
