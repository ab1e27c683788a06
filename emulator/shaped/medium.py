"""The process that carries frames between the two ends of each link, and takes their time to do so.

A frame begins when its channel is free, and arrives when its last bit has been sent and the delay
has passed. These times follow from one another and not from when this process woke, so waking late
makes one frame late and costs the channel no capacity.

Standard input gives a line of JSON, [link, cut, slowdown], whenever a link's faults change.
"""

import contextlib
import heapq
import itertools
import json
import os
import select
import socket
import struct
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from emulator.shaped.holdups import Holdups

_IPV4 = 0x0800
_SOL_PACKET, _STATISTICS, _VNET_HEADER = 263, 6, 15
# A veth leaves checksums undone. This header ahead of each frame says so to the other end.
_HEADER_BYTES = 10
_READS_AT_ONCE = 64
# SO_TIMESTAMPNS, and the timespec that it gives with each frame.
_TIMESTAMPS, _STAMP = 35, struct.Struct("ll")
_STAMP_ROOM, _MOST_WAITED_S = socket.CMSG_SPACE(_STAMP.size), 0.01


class Wire(NamedTuple):
    """Each frame takes `frame_s` besides its bits. All `shared` wires take turns on one channel."""

    bits_s: float
    delay_s: float
    frame_s: float = 0.0
    shared: bool = False


def ports(link: int) -> tuple[str, str]:
    """The hub's devices toward the link's child, and toward its parent."""
    return f"child{link}", f"parent{link}"


class Medium:
    """Free of I/O."""

    def __init__(self, lines: dict[int, Wire]) -> None:
        self._lines = lines
        self._far_end = {
            near: (link, far) for link in lines for near, far in itertools.permutations(ports(link))
        }
        self._free_at: defaultdict[str, float] = defaultdict(float)
        self._faults = dict.fromkeys(lines, (False, 1.0))
        self._under_way: list[tuple[float, int, str, bytes]] = []
        self._order = itertools.count()

    @property
    def next_arrival(self) -> float | None:
        return self._under_way[0][0] if self._under_way else None

    def disturb(self, link: int, cut: bool, slowdown: float) -> None:
        self._faults[link] = cut, slowdown

    def send(self, port: str, frame: bytes, size: int, now: float) -> None:
        link, far_end = self._far_end[port]
        line, (cut, slowdown) = self._lines[link], self._faults[link]
        if cut:
            return
        channel = "" if line.shared else port
        begins = max(now, self._free_at[channel])
        ends = self._free_at[channel] = begins + slowdown * (line.frame_s + 8 * size / line.bits_s)
        heapq.heappush(self._under_way, (ends + line.delay_s, next(self._order), far_end, frame))

    def arrivals(self, now: float) -> list[tuple[str, bytes]]:
        arrived = []
        while self._under_way and self._under_way[0][0] <= now:
            *_, port, frame = heapq.heappop(self._under_way)
            cut, _ = self._faults[self._far_end[port][0]]
            if not cut:
                arrived.append((port, frame))
        return arrived


def _came_at(stamp: bytes) -> float:
    """When the kernel took the frame. The stamp is the wall clock's, which may jump."""
    seconds, nanoseconds = _STAMP.unpack(stamp)
    waited = (time.time_ns() - seconds * 10**9 - nanoseconds) / 1e9
    return time.monotonic() - min(max(waited, 0.0), _MOST_WAITED_S)


def _carry(medium: Medium, hub: socket.socket, holdups: Holdups) -> None:
    with contextlib.suppress(BlockingIOError):
        for _ in range(_READS_AT_ONCE):
            frame, (stamp,), _, (port, *_) = hub.recvmsg(2048, _STAMP_ROOM, socket.MSG_DONTWAIT)
            medium.send(port, frame, len(frame) - _HEADER_BYTES, _came_at(stamp[2]))
        # Frames are piling up, and the kernel may have had no room for some.
        if struct.unpack("II", hub.getsockopt(_SOL_PACKET, _STATISTICS, 8))[1]:
            holdups.note_loss()
    if (due := medium.next_arrival) is not None:
        for port, frame in medium.arrivals(time.monotonic()):
            try:
                hub.sendto(frame, (port, _IPV4))
            except OSError:
                holdups.note_loss()
        holdups.note("a frame", time.monotonic() - due)


def main(scratch: Path) -> None:
    lines = json.loads((scratch / "lines.json").read_text())
    medium, holdups = Medium({link: Wire(*line) for link, line in lines}), Holdups(scratch)
    hub = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_IPV4))
    hub.setsockopt(_SOL_PACKET, _VNET_HEADER, 1)
    hub.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**24)
    hub.setsockopt(socket.SOL_SOCKET, _TIMESTAMPS, 1)
    # By default, Linux lets each timer go off 50 microseconds late.
    Path("/proc/self/timerslack_ns").write_text("1")
    print("ready", flush=True)
    unread = b""
    while True:
        due = medium.next_arrival
        # Unlike poll and epoll, select waits for less than a millisecond.
        wait = None if due is None else max(0.0, due - time.monotonic())
        if 0 in select.select([0, hub.fileno()], [], [], wait)[0]:
            if not (more := os.read(0, 4096)):
                return
            *orders, unread = (unread + more).split(b"\n")
            for order in orders:
                medium.disturb(*json.loads(order))
        _carry(medium, hub, holdups)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
