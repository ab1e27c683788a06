"""When a frame reaches the other end of its link, if it does. Nothing here does I/O.

A frame's times follow from one another and not from when the caller asks, so asking late makes one
frame late and costs the link no capacity.
"""

import heapq
import itertools
import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# Two nodes, by their indices.
Pair = tuple[int, int]
# As Linux's default for a device.
QUEUE_FRAMES = 1000


def link_between(a: int, b: int) -> Pair:
    """The same for both directions."""
    return (a, b) if a < b else (b, a)


class Disturbance(NamedTuple):
    """The hosts that have no power, the links that are cut, and the factors of slow links."""

    off: frozenset[int] = frozenset()
    cut: frozenset[Pair] = frozenset()
    slow: Mapping[Pair, float] = {}

    def parts(self, a: int, b: int) -> bool:
        return a in self.off or b in self.off or link_between(a, b) in self.cut


class Wire(NamedTuple):
    """A link whose t_n is above what its losses explain takes `stretch` times as long."""

    bits_s: float
    delay_s: float = 0.0
    stretch: float = 1.0


class Frame(NamedTuple):
    """`size` counts Ethernet's header."""

    sender: int
    receiver: int
    size: int
    content: bytes = b""


class Medium(ABC):
    """`delivery` has the share of a sender's transmissions that a receiver hears. A link that it
    does not list loses nothing."""

    def __init__(self, seed: int) -> None:
        self.state = Disturbance()
        self.delivery: dict[Pair, float] = {}
        self._wires: dict[Pair, Wire] = {}
        self._random = random.Random(seed)
        self._events: list[tuple[float, int, Callable[[float, Any], None], Any]] = []
        self._order = itertools.count()
        self._arrived: list[Frame] = []

    def join(self, a: int, b: int, wire: Wire) -> None:
        self._wires[link_between(a, b)] = wire

    def set_delivery(self, ratios: Mapping[Pair, float]) -> None:
        """Links that are not named stay as they are."""
        self.delivery.update(ratios)

    @abstractmethod
    def send(self, frame: Frame, now: float) -> None: ...

    @property
    def next_event(self) -> float | None:
        return self._events[0][0] if self._events else None

    def arrivals(self, now: float) -> list[Frame]:
        """Let time pass until now, and take the frames that have arrived."""
        while self._events and self._events[0][0] <= now:
            at, _, happen, subject = heapq.heappop(self._events)
            happen(at, subject)
        arrived, self._arrived = self._arrived, []
        return arrived

    def _at(self, at: float, happen: Callable[[float, Any], None], subject: Any) -> None:
        heapq.heappush(self._events, (at, next(self._order), happen, subject))

    def _wire(self, frame: Frame) -> Wire:
        """Its link, as it is now."""
        link = link_between(frame.sender, frame.receiver)
        wire = self._wires[link]
        if link in self.state.slow:
            return wire._replace(stretch=wire.stretch * self.state.slow[link])
        return wire

    def _arrive(self, _: float, frame: Frame) -> None:
        if not self.state.parts(frame.sender, frame.receiver):
            self._arrived.append(frame)


class SeparateLinks(Medium):
    """Each direction of each link carries one frame at a time, and disturbs no other.

    A frame is sent again, up to `tries` times in all, until it and its acknowledgement both arrive.
    """

    def __init__(self, seed: int, tries: int) -> None:
        super().__init__(seed)
        self._tries = tries
        self._free_at: defaultdict[Pair, float] = defaultdict(float)

    def send(self, frame: Frame, now: float) -> None:
        way, wire = (frame.sender, frame.receiver), self._wire(frame)
        if self.state.parts(*way):
            return
        at, has_arrived = max(now, self._free_at[way]), False
        for _ in range(self._tries):
            at += wire.stretch * 8 * frame.size / wire.bits_s
            if not self._is_heard(frame.sender, frame.receiver):
                continue
            if not has_arrived:
                self._at(at + wire.delay_s, self._arrive, frame)
                has_arrived = True
            if self._is_heard(frame.receiver, frame.sender):
                break
        self._free_at[way] = at

    def _is_heard(self, sender: int, receiver: int) -> bool:
        return self._random.random() < self.delivery.get((sender, receiver), 1.0)
