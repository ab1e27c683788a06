"""Radios that share a channel, transmission by transmission. Nothing here does I/O.

Each neighbour hears a transmission or misses it, by its link's delivery ratio. One that hears it
holds back, and loses it if it hears another at the same time. The receiver acknowledges in the same
way, and the sender tries again until it hears that, or runs out of tries.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from basestation.planning.physical import standards
from emulator.shaped.medium import QUEUE_FRAMES, Frame, Medium, Pair

_LARGEST_WINDOW = 1024


@dataclass(slots=True)
class _Station:
    """The first of `frames` is being sent. Its backoff has `slots` left, counted from the gap
    after `quiet_at`. Signals reach it until `signal_until`, and `intact` is the sender of the last
    one if nothing overlapped that."""

    node: int
    frames: deque[Frame] = field(default_factory=deque)
    tries: int = 0
    has_arrived: bool = False
    is_waiting: bool = False
    slots: int = 0
    quiet_at: float = 0.0
    signal_until: float = 0.0
    intact: int | None = None


class WifiChannel(Medium):
    """802.11's distributed coordination function, without RTS and CTS.

    Only the senders and receivers in `delivery` hear each other, or all if it is empty.
    """

    def __init__(self, seed: int, nodes: int, radio: standards.Radio) -> None:
        super().__init__(seed)
        self._radio = radio
        self._stations = [_Station(node) for node in range(nodes)]
        self._hearers: list[dict[int, float]] = [{} for _ in range(nodes)]
        self._everyone = dict.fromkeys(range(nodes), 1.0)

    def set_delivery(self, ratios: Mapping[Pair, float]) -> None:
        super().set_delivery(ratios)
        for (sender, receiver), ratio in ratios.items():
            self._hearers[sender][receiver] = ratio

    def send(self, frame: Frame, now: float) -> None:
        self._at(now, self._queue, frame)

    def _queue(self, now: float, frame: Frame) -> None:
        station = self._stations[frame.sender]
        if len(station.frames) < QUEUE_FRAMES and frame.sender not in self.state.off:
            station.frames.append(frame)
            if len(station.frames) == 1:
                self._back_off(now, station)

    def _back_off(self, now: float, station: _Station) -> None:
        window = min(self._radio.window << station.tries, _LARGEST_WINDOW)
        station.slots, station.is_waiting = self._random.randrange(window), True
        station.quiet_at = max(station.quiet_at, now)
        self._at(self._turn(station), self._begin, station)

    def _turn(self, station: _Station) -> float:
        return station.quiet_at + self._radio.gap_s + station.slots * self._radio.slot_s

    def _hold_back(self, station: _Station, now: float, until: float) -> None:
        if station.is_waiting:
            radio = self._radio
            if self._turn(station) < now + radio.slot_s / 2:
                # It has chosen the same slot, and notices too late.
                return
            idle_s = now - station.quiet_at - radio.gap_s
            station.slots -= max(0, round(idle_s / radio.slot_s))
        station.quiet_at = max(station.quiet_at, until)

    def _begin(self, now: float, station: _Station) -> None:
        if self._turn(station) > now:
            self._at(self._turn(station), self._begin, station)
            return
        station.is_waiting = False
        ends = now + self._airtime(station.frames[0])
        self._radiate(station, now, ends, ends + self._radio.mac_ack_s)
        self._at(ends, self._end, station)

    def _airtime(self, frame: Frame) -> float:
        radio, wire = self._radio, self._wire(frame)
        size = frame.size - standards.FRAME_HEADERS + standards.WIFI_HEADERS
        airtime = radio.preamble_s + 8 * size / wire.bits_s
        # A slow link stretches its whole turn.
        around_s = radio.gap_s + radio.window / 2 * radio.slot_s + radio.mac_ack_s
        return max(radio.preamble_s, wire.stretch * (airtime + around_s) - around_s)

    def _radiate(self, sender: _Station, now: float, ends: float, reserved: float) -> None:
        """A frame reserves the channel for its acknowledgement too."""
        for station in self._hearing(sender.node):
            station.intact = sender.node if station.signal_until <= now else None
            station.signal_until = max(station.signal_until, ends)
            self._hold_back(station, now, reserved)
        sender.intact, sender.signal_until = None, max(sender.signal_until, ends)
        self._hold_back(sender, now, reserved)

    def _hearing(self, sender: int) -> Iterable[_Station]:
        hearers = self._hearers[sender] if self.delivery else self._everyone
        draw = self._random.random
        nodes = [node for node, ratio in hearers.items() if node != sender and draw() < ratio]
        if self.state.off or self.state.cut:
            nodes = [node for node in nodes if not self.state.parts(sender, node)]
        return map(self._stations.__getitem__, nodes)

    def _has_received(self, station: _Station, sender: int, now: float) -> bool:
        return station.intact == sender and station.signal_until == now

    def _end(self, now: float, station: _Station) -> None:
        frame, ends = station.frames[0], now + self._radio.mac_ack_s
        receiver = self._stations[frame.receiver]
        if self._has_received(receiver, frame.sender, now):
            if not station.has_arrived:
                self._at(now + self._wire(frame).delay_s, self._arrive, frame)
            station.has_arrived = True
            self._radiate(receiver, now, ends, ends)
        self._at(ends, self._conclude, station)

    def _conclude(self, now: float, station: _Station) -> None:
        station.tries += 1
        is_acknowledged = self._has_received(station, station.frames[0].receiver, now)
        if is_acknowledged or station.tries == 7:
            station.frames.popleft()
            station.tries, station.has_arrived = 0, False
        if station.frames:
            self._back_off(now, station)
