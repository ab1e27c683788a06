"""How much a child may have on its way to its parent, and in what segments.

The agents' transport and the physical model both use these, and Numba compiles them for the model.
"""

# A segment of the largest size takes about 3 s at 20 kbit/s, which is within the default patience.
MAX_SEGMENT = 8000
# About what a segment's topic and headers take, so that tiny packets fill the window too.
SEGMENT_OVERHEAD = 100
# The first window is small, so that progress shows at once on a link of which nothing is known.
# A later one is never that small, since acknowledgements would then take much of a slow link.
FIRST_SIZE, MIN_SIZE, MAX_SIZE = 5600, 11_200, 1 << 20
# A window holds what its link carries in this time.
SPAN_S = 4.0
# About what fits one frame, beside a message's topic and headers.
FRAME_BYTES = 1300


def segment_bytes(size: int) -> int:
    return min(size // 4, MAX_SEGMENT)


def bundle_bytes(sent: int) -> int:
    """The room for packets that are ready together, after so many bytes of a round.

    In one message, the first packet waits for the last at every hop. That leaves no link idle if
    enough has gone ahead.
    """
    return max(FRAME_BYTES, sent // 2)


def bytes_between_reports(size: int) -> int:
    """A segment, or on a fast link what it carries in a quarter of a second."""
    return max(segment_bytes(size), int(size / SPAN_S / 4))


def bytes_between_acks(size: int) -> int:
    return size // 2


def resized(
    size: int, rate: float, delivered: int, took_s: float, round_trip_s: float
) -> tuple[int, float]:
    """The window's size and the link's bytes a second, after an Ack for `delivered` bytes."""
    seen = delivered / max(took_s, 1e-6)
    # A low rate with a quick answer only shows that the node had little to send.
    if seen <= min(rate, size / SPAN_S) and round_trip_s <= SPAN_S / 4:
        return size, rate
    # A shaper lets a burst through at once, so one quick answer is not believed in full.
    return max(MIN_SIZE, min(round(seen * SPAN_S), 2 * size, MAX_SIZE)), seen
