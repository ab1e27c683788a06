"""Radios that share a channel, transmission by transmission. Nothing here does I/O.

The rules are those of `basestation/planning/physical/radios.py`, and `standards.Radio` has their
times. The model's code is compiled for its own TCP, so it cannot carry the kernel's frames.

A transmission reaches each neighbour with a strength of its own, which is above 1 as often as the
link delivers. Only then does the neighbour notice it. A neighbour that notices it and is free
receives it, unless another signal comes close in strength. Acknowledgements are transmissions too.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from basestation.planning.physical.standards import FRAME_HEADERS, Radio, odds
from emulator.shaped.medium import QUEUE_FRAMES, Frame, Medium


@dataclass(slots=True, eq=False)
class _Transmission:
    """It is meant for `to`, and claims the channel until `reserved`, for its acknowledgement.

    Its strength at a node is drawn when it first matters, so idle radios cost nothing.
    """

    sender: int
    to: int
    begins: float
    ends: float
    reserved: float
    strengths: dict[int, float] = field(default_factory=dict)
    missed_by: set[int] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class _Station:
    """A node's radio. It is sending the first of `fragments`, which are the first of `frames`."""

    node: int
    frames: deque[Frame] = field(default_factory=deque)
    fragments: list[int] = field(default_factory=list)
    # Of the fragment: the tries so far, and whether any got through.
    tries: int = 0
    got_through: bool = False
    # The frame has lost a fragment.
    is_torn: bool = False
    # Its backoff has `slots` left at `counts_from`. `listens` have found the channel busy.
    slots: int = 0
    counts_from: float = 0.0
    listens: int = 0
    # The acknowledgement of its last try, if one was sent.
    answer: _Transmission | None = None


class Channel(Medium):
    """Only the senders and receivers in `delivery` hear each other, or all if it is empty."""

    def __init__(self, seed: int, nodes: int, radio: Radio) -> None:
        super().__init__(seed)
        self._radio, self._capture, self._lock = radio, radio.capture, radio.lock
        self._stations = [_Station(node) for node in range(nodes)]
        self._recent: list[_Transmission] = []
        self._now = 0.0

    def send(self, frame: Frame, now: float) -> None:
        # The kernel may have taken the frame before the last transmission that was worked out.
        self._at(max(now, self._now), self._queue, frame)

    @abstractmethod
    def _wake(self, now: float, station: _Station) -> None:
        """It had nothing to send until now."""

    @abstractmethod
    def _back_off(self, now: float, station: _Station) -> None:
        """A try has ended. It waits for its next turn, if it has more to send."""

    def _queue(self, now: float, frame: Frame) -> None:
        station = self._stations[frame.sender]
        if len(station.frames) < QUEUE_FRAMES and frame.sender not in self.state.off:
            station.frames.append(frame)
            if len(station.frames) == 1:
                station.fragments = self._radio.frames(frame.size - FRAME_HEADERS)
                self._wake(now, station)

    def _draw_slots(self, doublings: int) -> int:
        return self._random.randrange(min(self._radio.window << doublings, self._radio.most_window))

    def _transmit(self, now: float, station: _Station) -> None:
        radio, wire = self._radio, self._wire(station.frames[0])
        airtime = radio.turnaround_s + radio.preamble_s + 8 * station.fragments[0] / wire.bits_s
        # A slow link stretches its whole turn.
        around_s = radio.gap_s + radio.window / 2 * radio.slot_s + radio.mac_ack_s
        ends = now + max(radio.preamble_s, wire.stretch * (airtime + around_s) - around_s)
        to = station.frames[0].receiver
        sent = _Transmission(station.node, to, now, ends, reserved=ends + radio.mac_ack_s)
        self._radiate(sent)
        self._at(ends, self._end_transmission, sent)

    def _end_transmission(self, now: float, sent: _Transmission) -> None:
        station = self._stations[sent.sender]
        station.answer = None
        if self._is_received(sent):
            completes = len(station.fragments) == 1 and not station.is_torn
            if completes and not station.got_through:
                frame = station.frames[0]
                self._at(now + self._wire(frame).delay_s, self._arrive, frame)
            station.got_through = True
            station.answer = _Transmission(sent.to, sent.sender, now, sent.reserved, sent.reserved)
            self._radiate(station.answer)
            # Acknowledging breaks off the receiver's own wait for the channel, which begins anew.
            self._stations[sent.to].listens = 0
        self._at(sent.reserved, self._end_try, station)

    def _end_try(self, now: float, station: _Station) -> None:
        station.tries += 1
        is_acknowledged = station.answer and self._is_received(station.answer)
        if is_acknowledged or station.tries == self._radio.tries:
            self._end_fragment(station)
        self._back_off(now, station)

    def _end_fragment(self, station: _Station) -> None:
        """A frame is lost with any of its fragments, but the others are still sent."""
        station.is_torn |= not station.got_through
        station.tries, station.got_through = 0, False
        del station.fragments[0]
        if not station.fragments:
            station.frames.popleft()
            station.is_torn = False
            if station.frames:
                station.fragments = self._radio.frames(station.frames[0].size - FRAME_HEADERS)

    def _radiate(self, new: _Transmission) -> None:
        """Transmissions are remembered for as long as one that they overlap is under way."""
        self._now = now = new.begins
        oldest = min((each.begins for each in self._recent if each.ends >= now), default=now)
        matter_from = oldest - self._radio.listen_s
        self._recent = [each for each in self._recent if each.reserved >= matter_from]
        self._recent.append(new)

    def _strength(self, sent: _Transmission, node: int) -> float:
        """A radio's own transmission drowns all others."""
        if node == sent.sender:
            return math.inf
        share = self.delivery.get((sent.sender, node), 0.0) if self.delivery else 1.0
        if not share or self.state.parts(sent.sender, node):
            return 0.0
        if node not in sent.strengths:
            drawn = self._random.random()
            sent.strengths[node] = odds(share) * drawn / (1 - drawn)
        return sent.strengths[node]

    def _noticed(self, node: int) -> Iterator[_Transmission]:
        return (each for each in self._recent if self._strength(each, node) > 1)

    def _is_received(self, sent: _Transmission) -> bool:
        strength = self._strength(sent, sent.to)
        noise = max((self._strength(each, sent.to) for each in self._rivals(sent)), default=0.0)
        return strength >= noise * self._capture and self._follows(sent.to, sent)

    def _follows(self, node: int, sent: _Transmission) -> bool:
        """A free radio follows the first that it notices, if that stands out from the others."""
        strength, turnaround_s = self._strength(sent, node), self._radio.turnaround_s
        if strength <= 1 or node in sent.missed_by:
            return False
        for other in self._rivals(sent):
            head_start_s = sent.begins - other.begins
            came_first = head_start_s >= turnaround_s and self._follows(node, other)
            is_there = head_start_s > -turnaround_s
            hides = is_there and strength < self._strength(other, node) * self._lock
            if other.sender == node or came_first or hides:
                sent.missed_by.add(node)
                return False
        return True

    def _rivals(self, sent: _Transmission) -> Iterator[_Transmission]:
        for other in self._recent:
            if other is not sent and other.begins < sent.ends and sent.begins < other.ends:
                yield other


class WifiChannel(Channel):
    """802.11's distributed coordination function, without RTS and CTS.

    A radio counts its slots only while the channel is quiet. It backs off after every try, even
    with nothing more to send, so a frame that meets a channel long quiet waits only for the gap.
    """

    def __init__(self, seed: int, nodes: int, radio: Radio) -> None:
        super().__init__(seed, nodes, radio)
        self._waiting: dict[int, _Station] = {}

    def _wake(self, now: float, station: _Station) -> None:
        self._count_slots(now, station)
        if self._quiet_at(now, station) > now:
            station.slots = station.slots or self._draw_slots(0)
        self._contend(now, station)

    def _back_off(self, now: float, station: _Station) -> None:
        station.slots = self._draw_slots(station.tries)
        station.counts_from = now + self._radio.gap_s
        if station.frames:
            self._contend(now, station)

    def _quiet_at(self, now: float, station: _Station) -> float:
        return max([now, *(each.reserved for each in self._noticed(station.node))])

    def _contend(self, now: float, station: _Station) -> None:
        station.counts_from = self._quiet_at(now, station) + self._radio.gap_s
        self._waiting[station.node] = station
        self._at(self._turn(station), self._take_turn, station)

    def _radiate(self, new: _Transmission) -> None:
        """A radio whose turn comes before it can notice the transmission sends all the same."""
        super()._radiate(new)
        noticed_at = new.begins + self._radio.turnaround_s
        resumes_at = new.reserved + self._radio.gap_s
        for node, station in self._waiting.items():
            could_stop = station.counts_from < resumes_at and self._turn(station) > noticed_at
            if could_stop and self._strength(new, node) > 1:
                self._count_slots(noticed_at, station)
                station.counts_from = resumes_at

    def _count_slots(self, until: float, station: _Station) -> None:
        if until > station.counts_from:
            counted = int((until - station.counts_from) / self._radio.slot_s)
            station.slots = max(0, station.slots - counted)

    def _turn(self, station: _Station) -> float:
        return station.counts_from + station.slots * self._radio.slot_s

    def _take_turn(self, now: float, station: _Station) -> None:
        if self._turn(station) > now:
            self._at(self._turn(station), self._take_turn, station)
        else:
            del self._waiting[station.node]
            self._transmit(now, station)


class LowPowerChannel(Channel):
    """802.15.4's unslotted CSMA-CA: a radio lets its slots pass, and only then listens."""

    def _wake(self, now: float, station: _Station) -> None:
        self._wait(max(now, station.counts_from), station)

    def _back_off(self, now: float, station: _Station) -> None:
        station.listens, station.counts_from = 0, now + self._radio.gap_s
        if station.frames:
            self._wait(station.counts_from, station)

    def _wait(self, now: float, station: _Station) -> None:
        slots = self._draw_slots(station.listens)
        self._at(now + slots * self._radio.slot_s + self._radio.listen_s, self._listen, station)

    def _listen(self, now: float, station: _Station) -> None:
        began, too_new = now - self._radio.listen_s, now - self._radio.turnaround_s
        heard = (each for each in self._noticed(station.node) if each.ends > began)
        if not any(each.begins <= too_new or each.sender == station.node for each in heard):
            self._transmit(now, station)
            return
        station.listens += 1
        if station.listens < self._radio.listens:
            self._wait(now, station)
        else:
            self._end_fragment(station)
            self._back_off(now, station)
