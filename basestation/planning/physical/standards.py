"""Sizes and times that the standards, Linux and libuv fix. None is fitted to a measured latency."""

import functools
from typing import NamedTuple

# IPv4, and TCP with timestamps (RFC 7323), in a packet of 1,500 bytes.
_TCP_IP = 20 + 32
MSS = 1500 - _TCP_IP
# With Ethernet's header, as an interface's counters and the kernel's shapers see a frame.
FRAME_HEADERS = _TCP_IP + 14
# With 802.11's header and checksum, and LLC/SNAP.
WIFI_HEADERS = _TCP_IP + 24 + 4 + 8
# A record's header, content type and tag (RFC 8446).
TLS_RECORD = 5 + 1 + 16

# RFC 6928. A connection starts there again after it has been idle, as between rounds.
FIRST_CONGESTION_WINDOW = 10
# Linux: TCP_MAX_QUICKACKS, TCP_DELACK_MIN, and the segments that TCP Small Queues lets a
# connection have in its own host's queue. What is written meanwhile fills whole segments.
QUICK_ACKS, DELAYED_ACK_S, SEGMENTS_IN_HOST = 16, 0.04, 2

# An agent's event loop counts whole milliseconds, so its timers go off up to this late.
TIMER_S = 0.001

_MOST_CONTENDERS = 200


class Radio(NamedTuple):
    """`gap_s` is DIFS, and `mac_ack_s` is SIFS and the ACK frame. `window` is CWmin + 1."""

    preamble_s: float
    slot_s: float
    gap_s: float
    mac_ack_s: float
    window: int


def is_802_11b(bits_s: float) -> bool:
    """Its rates end at 11 Mbit/s. 6 and 9 Mbit/s are the lowest of 802.11g."""
    return bits_s <= 11e6 and bits_s not in (6e6, 9e6)


def radio(bits_s: float) -> Radio:
    """802.11b with the long preamble, or 802.11g."""
    if is_802_11b(bits_s):
        return Radio(192e-6, 20e-6, 50e-6, 10e-6 + 192e-6 + 14 * 8 / min(bits_s, 2e6), 32)
    return Radio(26e-6, 9e-6, 28e-6, 10e-6 + 26e-6 + 14 * 8 / min(bits_s, 24e6), 16)


class Contention(NamedTuple):
    """Idle slots for each frame, and the share of turns that collide."""

    slots: float = 0.0
    collision: float = 0.0


@functools.cache
def contention(window: int) -> list[Contention]:
    """For 0, 1, 2... radios that wait.

    This is Bianchi's analysis of the distributed coordination function (IEEE JSAC 18(3), 2000).
    """
    doublings, table = (1024 // window).bit_length() - 1, [Contention()]
    for radios in range(1, _MOST_CONTENDERS + 1):
        low, high = 0.0, 1.0
        for _ in range(30):
            sends = (low + high) / 2
            fails = 1 - (1 - sends) ** (radios - 1)
            backoff = fails * window * sum((2 * fails) ** n for n in range(doublings))
            low, high = (sends, high) if sends < 2 / (1 + window + backoff) else (low, sends)
        idle, alone = (1 - sends) ** radios, radios * sends * (1 - sends) ** (radios - 1)
        table.append(Contention(idle / alone, max(0.0, 1 - alone / (1 - idle))))
    return table


def mqtt_bytes(topic: int, payload: int) -> int:
    """A PUBLISH at QoS 0. Its length takes a byte for every seven bits."""
    rest = 2 + topic + payload
    return 1 + (rest.bit_length() + 6) // 7 + rest
