"""Sizes and times that the standards, Linux and libuv fix. None is fitted to a measured latency."""

import functools
import math
from typing import NamedTuple

# IPv4, and TCP with timestamps (RFC 7323), in a packet of 1,500 bytes.
TCP_IP = 20 + 32
MSS = 1500 - TCP_IP
# With Ethernet's header, as an interface's counters and the kernel's shapers see a frame.
FRAME_HEADERS = TCP_IP + 14
# With 802.11's header and checksum, and LLC/SNAP.
WIFI_HEADERS = TCP_IP + 24 + 4 + 8
# A record's header, content type and tag (RFC 8446).
TLS_RECORD = 5 + 1 + 16

# RFC 6928. A connection starts there again after it has been idle, as between rounds.
FIRST_CONGESTION_WINDOW = 10
# Linux: TCP_MAX_QUICKACKS, TCP_DELACK_MIN, and the segments that TCP Small Queues lets a
# connection have in its own host's queue. What is written meanwhile fills whole segments.
QUICK_ACKS, DELAYED_ACK_S, SEGMENTS_IN_HOST = 16, 0.04, 2
# A separate link's device takes this much from the host's queue ahead of sending it.
DEVICE_BYTES = 2 * (MSS + FRAME_HEADERS)
# Linux: TCP_RTO_MIN, the least wait of a tail loss probe, and the share of its window that CUBIC
# keeps after a loss.
LEAST_TIMEOUT_S, LEAST_PROBE_S, KEPT_WINDOW = 0.2, 0.002, 0.7
# TCP_RTO_MAX and tcp_retries2.
MOST_TIMEOUT_S, MOST_TIMEOUTS = 120.0, 15
# The kernel's timers are late by up to about this share, so senders that collided drift apart.
TIMER_SLACK = 1 / 16

# An agent's event loop counts whole milliseconds, so its timers go off up to this late.
TIMER_S = 0.001

_MOST_CONTENDERS = 200


SEPARATE, WIFI, LOW_POWER = "separate", "wifi", "802.15.4"

# By how many decibels a frame must outdo another to be received, for the rates up to each Mbit/s.
# There, 750 bytes have an even chance by the error rates of ns-3 3.37.
_CAPTURE_B_DB = {1: -4.1, 2: 0.4, 5.5: 3.0, 11: 6.0}
_CAPTURE_G_DB = {6: 0.1, 9: 2.0, 12: 3.1, 18: 5.6, 24: 8.7, 36: 11.8, 48: 15.9, math.inf: 17.2}
# A signal's decibels vary from frame to frame as a logistic distribution of this scale. That is a
# standard deviation of 2.7 dB, as in Nakagami fading with m = 3, where a direct path dominates.
_FADING_DB = 1.5
# A survey cannot tell how strong a link is that lost nothing. It counts as 14 dB above the weakest.
_BEST_ODDS = 1e4


def odds(share: float) -> float:
    """The median strength of a link that delivers this share. A radio notices a strength of 1."""
    return min(share / (1 - share), _BEST_ODDS) if share < 1 else _BEST_ODDS


class Radio(NamedTuple):
    """How a medium carries a TCP segment of up to `mss` bytes over one link.

    With `headers`, the segment is cut into frames of up to `fragment` bytes, each of which has
    `fragment_headers` more and a preamble. A sender lets `gap_s` pass, and then fewer slots than
    its window, which doubles from `window` up to `most_window`. `mac_ack_s` is the time from a
    frame's end to that of its acknowledgement, without which the frame is sent `tries` times.

    A Wi-Fi radio counts slots only while the channel is quiet. One that has `listens` counts them
    regardless, then listens for `listen_s`, and drops the frame if it hears another that often.
    `turnaround_s` passes between the decision to send and the moment when others can tell.

    A radio finds a preamble that outdoes other signals by `lock_db`, and then gets the frame if
    that outdoes them by `capture_db`.
    """

    preamble_s: float
    slot_s: float
    gap_s: float
    mac_ack_s: float
    window: int
    capture_db: float
    lock_db: float = 4.0
    turnaround_s: float = 4e-6
    most_window: int = 1024
    tries: int = 7
    listens: int = 0
    listen_s: float = 0.0
    mss: int = MSS
    headers: int = WIFI_HEADERS
    fragment: int = MSS + WIFI_HEADERS
    fragment_headers: int = 0

    @property
    def capture(self) -> float:
        """`capture_db` as a factor on strengths."""
        return math.exp(self.capture_db / _FADING_DB)

    @property
    def lock(self) -> float:
        return math.exp(self.lock_db / _FADING_DB)

    def frames(self, payload: int) -> list[int]:
        """The bytes of each frame of a segment."""
        whole, rest = divmod(payload + self.headers, self.fragment)
        pieces = [self.fragment] * whole + ([rest] if rest else [])
        return [piece + self.fragment_headers for piece in pieces]

    def segment_s(self, payload: int, bits_s: float) -> float:
        """The mean time for which a segment takes the channel, if nothing disturbs it."""
        waiting_s = self.gap_s + self.slot_s * (self.window - 1) / 2 + self.listen_s
        turn_s = waiting_s + self.turnaround_s + self.preamble_s + self.mac_ack_s
        return sum(turn_s + 8 * size / bits_s for size in self.frames(payload))


def is_802_11b(bits_s: float) -> bool:
    """Its rates end at 11 Mbit/s. 6 and 9 Mbit/s are the lowest of 802.11g."""
    return bits_s <= 11e6 and bits_s not in (6e6, 9e6)


def radio(bits_s: float, medium: str = WIFI, ad_hoc: bool = False) -> Radio:
    """802.15.4, or else 802.11b with the long preamble, or 802.11g.

    In an `ad_hoc` network, which any with delivery ratios is taken for, 802.11g has long slots.
    """
    if medium == LOW_POWER:
        return _low_power(bits_s)
    captures = _CAPTURE_B_DB if is_802_11b(bits_s) else _CAPTURE_G_DB
    capture_db = next(db for mbit, db in captures.items() if bits_s <= mbit * 1e6)
    if is_802_11b(bits_s):
        mac_ack_s = 10e-6 + 192e-6 + 14 * 8 / min(bits_s, 2e6)
        return Radio(192e-6, 20e-6, 50e-6, mac_ack_s, 32, capture_db)
    slot_s, mac_ack_s = 20e-6 if ad_hoc else 9e-6, 10e-6 + 26e-6 + 14 * 8 / min(bits_s, 24e6)
    return Radio(26e-6, slot_s, 10e-6 + 2 * slot_s, mac_ack_s, 16, capture_db)


def _low_power(bits_s: float) -> Radio:
    """Unslotted CSMA-CA with the standard's defaults, and IPv6 over 6LoWPAN (RFC 4944, RFC 6282).

    Times are counted in symbols, which hold four bits in the 2.4 GHz band. Addresses are short.
    """
    symbol_s = 4 / bits_s
    return Radio(
        preamble_s=12 * symbol_s,
        slot_s=20 * symbol_s,
        gap_s=40 * symbol_s,
        mac_ack_s=(12 + 22) * symbol_s,
        window=8,
        capture_db=0.0,
        lock_db=0.0,
        turnaround_s=12 * symbol_s,
        most_window=32,
        tries=4,
        listens=5,
        listen_s=8 * symbol_s,
        # A packet has 1,280 bytes. Its IPv6 header shrinks to 35, of which 32 are addresses.
        mss=1280 - 40 - 32,
        headers=35 + 32,
        # Of a frame's 127 bytes, 11 are the radio's and 5 the fragment's. The rest goes in eights.
        fragment=104,
        fragment_headers=11 + 5,
    )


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
