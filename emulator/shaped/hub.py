"""The process that takes frames from the nodes' devices, and hands them on as its medium says.

Standard input gives lines of JSON. Each is the name of an order in `_obey`, and its arguments.
"""

import contextlib
import json
import os
import select
import socket
import struct
import sys
import time
from pathlib import Path
from typing import Any

from basestation.planning.physical import standards
from emulator.shaped.holdups import Holdups
from emulator.shaped.medium import Disturbance, Frame, Medium, SeparateLinks, Wire
from emulator.shaped.radio import LowPowerChannel, WifiChannel

_ALL_PROTOCOLS = 3
_SOL_PACKET, _STATISTICS, _VNET_HEADER = 263, 6, 15
# A veth leaves checksums undone. This header ahead of each frame says so to the other end.
_HEADER_BYTES = 10
_READS_AT_ONCE = 64
# SO_TIMESTAMPNS, and the timespec that it gives with each frame.
_TIMESTAMPS, _STAMP = 35, struct.Struct("ll")
_STAMP_ROOM, _MOST_WAITED_S = socket.CMSG_SPACE(_STAMP.size), 0.01


def port(node: int, neighbour: int) -> str:
    """The hub's device toward the node, on its link to that neighbour."""
    return f"{node}to{neighbour}"


def new_medium(kind: str, bits_s: float, nodes: int, seed: int, ad_hoc: bool = False) -> Medium:
    radio = standards.radio(bits_s, kind, ad_hoc)
    if kind == standards.SEPARATE:
        return SeparateLinks(seed, radio.tries)
    if kind == standards.LOW_POWER:
        return LowPowerChannel(seed, nodes, radio)
    return WifiChannel(seed, nodes, radio)


def _obey(medium: Medium, order: str, *given: Any) -> None:
    if order == "join":
        for child, parent, wire in given:
            medium.join(child, parent, Wire(*wire))
    elif order == "delivery":
        medium.set_delivery({(sender, receiver): ratio for sender, receiver, ratio in given})
    else:
        off, cut, slow = given
        factors = {(a, b): factor for (a, b), factor in slow}
        medium.state = Disturbance(frozenset(off), frozenset(map(tuple, cut)), factors)


def _came_at(stamp: bytes) -> float:
    """When the kernel took the frame. The stamp is the wall clock's, which may jump."""
    seconds, nanoseconds = _STAMP.unpack(stamp)
    waited = (time.time_ns() - seconds * 10**9 - nanoseconds) / 1e9
    return time.monotonic() - min(max(waited, 0.0), _MOST_WAITED_S)


def _carry(medium: Medium, hub: socket.socket, holdups: Holdups) -> None:
    with contextlib.suppress(BlockingIOError):
        for _ in range(_READS_AT_ONCE):
            content, (stamp,), _, (name, *_) = hub.recvmsg(2048, _STAMP_ROOM, socket.MSG_DONTWAIT)
            sender, receiver = map(int, name.split("to"))
            frame = Frame(sender, receiver, len(content) - _HEADER_BYTES, content)
            medium.send(frame, _came_at(stamp[2]))
        # Frames are piling up, and the kernel may have had no room for some.
        if struct.unpack("II", hub.getsockopt(_SOL_PACKET, _STATISTICS, 8))[1]:
            holdups.note_loss()
    if (due := medium.next_event) is not None:
        for frame in medium.arrivals(time.monotonic()):
            try:
                hub.sendto(frame.content, (port(frame.receiver, frame.sender), 0))
            except OSError:
                holdups.note_loss()
        holdups.note("a frame", time.monotonic() - due)


def main(medium: Medium, holdups: Holdups) -> None:
    hub = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
    hub.setsockopt(_SOL_PACKET, _VNET_HEADER, 1)
    hub.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**24)
    hub.setsockopt(socket.SOL_SOCKET, _TIMESTAMPS, 1)
    # By default, Linux lets each timer go off 50 microseconds late.
    Path("/proc/self/timerslack_ns").write_text("1")
    print("ready", flush=True)
    unread = b""
    while True:
        due = medium.next_event
        # Unlike poll and epoll, select waits for less than a millisecond.
        wait = None if due is None else max(0.0, due - time.monotonic())
        if 0 in select.select([0, hub.fileno()], [], [], wait)[0]:
            if not (more := os.read(0, 2**16)):
                return
            *orders, unread = (unread + more).split(b"\n")
            for order in orders:
                _obey(medium, *json.loads(order))
            # An order may concern the frames that wait, so none is taken before all are read.
            continue
        _carry(medium, hub, holdups)


if __name__ == "__main__":
    main(new_medium(*json.loads(sys.argv[2])), Holdups(Path(sys.argv[1])))
