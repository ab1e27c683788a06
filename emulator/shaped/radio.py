"""Radios that share a channel, transmission by transmission. Nothing here does I/O.

The rules are those of `basestation/planning/physical/radios.py`, and `standards.Radio` has their
times. The model's code is compiled for its own TCP, so it cannot carry the kernel's frames.

A transmission reaches each neighbour with a strength of its own, which is above 1 as often as the
link delivers. Only then does the neighbour notice it. A neighbour that notices it and is free
receives it, unless another signal comes close in strength. Acknowledgements are transmissions too.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from basestation.planning.physical.standards import FRAME_HEADERS, Radio, odds
from emulator.shaped.medium import QUEUE_FRAMES, Frame, Medium, Pair


class _Signal(NamedTuple):
    """`way` is its sender, and the node that it is meant for."""

    way: Pair
    strength: float
    begins: float
    ends: float


@dataclass(slots=True)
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
    is_waiting: bool = False
    slots: int = 0
    counts_from: float = 0.0
    listens: int = 0
    sending_until: float = 0.0
    # Those of `signals` that overlap the one that it is `receiving` can garble it.
    signals: list[_Signal] = field(default_factory=list)
    receiving: _Signal | None = None
    is_garbled: bool = False


class Channel(Medium):
    """Only the senders and receivers in `delivery` hear each other, or all if it is empty."""

    def __init__(self, seed: int, nodes: int, radio: Radio) -> None:
        super().__init__(seed)
        self._radio, self._capture = radio, radio.capture
        self._stations = [_Station(node) for node in range(nodes)]
        self._odds: list[dict[int, float]] = [{} for _ in range(nodes)]
        self._everyone = dict.fromkeys(range(nodes), odds(1.0))
        self._now = 0.0

    def set_delivery(self, ratios: Mapping[Pair, float]) -> None:
        super().set_delivery(ratios)
        for (sender, receiver), ratio in ratios.items():
            self._odds[sender][receiver] = odds(ratio)

    def send(self, frame: Frame, now: float) -> None:
        # The kernel may have taken the frame before the last transmission that was worked out.
        self._at(max(now, self._now), self._queue, frame)

    @abstractmethod
    def _wake(self, now: float, station: _Station) -> None:
        """It had nothing to send until now."""

    @abstractmethod
    def _back_off(self, now: float, station: _Station) -> None:
        """A try has ended. It waits for its next turn, if it has more to send."""

    def _hold_back(self, now: float, station: _Station, until: float) -> None:
        """It has noticed a transmission."""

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
        self._radiate(
            now, station, station.frames[0].receiver, ends, reserved=ends + radio.mac_ack_s
        )
        self._at(ends, self._end_transmission, station)

    def _end_transmission(self, now: float, station: _Station) -> None:
        frame, ends = station.frames[0], now + self._radio.mac_ack_s
        receiver = self._stations[frame.receiver]
        if _has_received(now, receiver, frame.sender):
            completes = len(station.fragments) == 1 and not station.is_torn
            if completes and not station.got_through:
                self._at(now + self._wire(frame).delay_s, self._arrive, frame)
            station.got_through = True
            self._radiate(now, receiver, frame.sender, ends, reserved=ends)
        self._at(ends, self._end_try, station)

    def _end_try(self, now: float, station: _Station) -> None:
        station.tries += 1
        is_acknowledged = _has_received(now, station, station.frames[0].receiver)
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

    def _radiate(self, now: float, sender: _Station, to: int, ends: float, reserved: float) -> None:
        self._now = now
        sender.sending_until, sender.receiving = ends, None
        self._hold_back(now, sender, reserved)
        for node, strength in self._strengths(sender.node):
            station = self._stations[node]
            self._reach(now, station, _Signal((sender.node, to), strength, now, ends))
            if strength > 1:
                self._hold_back(now, station, reserved)

    def _strengths(self, sender: int) -> Iterator[tuple[int, float]]:
        state = self.state
        is_disturbed = state.off or state.cut
        for node, chance in (self._odds[sender] if self.delivery else self._everyone).items():
            if node != sender and not (is_disturbed and state.parts(sender, node)):
                drawn = self._random.random()
                yield node, chance * drawn / (1 - drawn)

    def _reach(self, now: float, station: _Station, signal: _Signal) -> None:
        recent = now - self._radio.listen_s
        others = [each for each in station.signals if each.ends > recent]
        station.signals = [*others, signal]
        held = station.receiving
        if held and held.ends > now:
            # Of signals that begin together, a radio follows the strongest.
            is_early = now < held.begins + self._radio.turnaround_s
            if not (is_early and signal.strength > held.strength):
                station.is_garbled |= held.strength < signal.strength * self._capture
                return
        if signal.strength > 1 and station.sending_until <= now:
            noise = max((each.strength for each in others if each.ends > now), default=0.0)
            station.receiving, station.is_garbled = signal, signal.strength < noise * self._capture


def _has_received(now: float, station: _Station, sender: int) -> bool:
    signal = station.receiving
    if signal is None or station.is_garbled:
        return False
    return signal.way == (sender, station.node) and signal.ends == now


class WifiChannel(Channel):
    """802.11's distributed coordination function, without RTS and CTS.

    A radio counts its slots only while the channel is quiet. It backs off after every try, even
    with nothing more to send, so a frame that meets a channel long quiet waits only for the gap.
    """

    def _wake(self, now: float, station: _Station) -> None:
        if now < station.counts_from - self._radio.gap_s:
            station.slots = station.slots or self._draw_slots(0)
        else:
            self._hold_back(now, station, now)
        self._wait(station)

    def _back_off(self, now: float, station: _Station) -> None:
        station.slots = self._draw_slots(station.tries)
        station.counts_from = max(station.counts_from, now + self._radio.gap_s)
        if station.frames:
            self._wait(station)

    def _hold_back(self, now: float, station: _Station, until: float) -> None:
        noticed_at = now + self._radio.turnaround_s
        if station.is_waiting and self._turn(station) <= noticed_at:
            return
        if noticed_at > station.counts_from:
            counted = int((noticed_at - station.counts_from) / self._radio.slot_s)
            station.slots = max(0, station.slots - counted)
        station.counts_from = max(station.counts_from, until + self._radio.gap_s)

    def _turn(self, station: _Station) -> float:
        return station.counts_from + station.slots * self._radio.slot_s

    def _wait(self, station: _Station) -> None:
        station.is_waiting = True
        self._at(self._turn(station), self._take_turn, station)

    def _take_turn(self, now: float, station: _Station) -> None:
        if self._turn(station) > now:
            self._wait(station)
        else:
            station.is_waiting = False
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
        noticed = (each for each in station.signals if each.strength > 1 and each.begins <= too_new)
        if station.sending_until <= began and all(each.ends <= began for each in noticed):
            self._transmit(now, station)
            return
        station.listens += 1
        if station.listens < self._radio.listens:
            self._wait(now, station)
        else:
            self._end_fragment(station)
            self._back_off(now, station)
