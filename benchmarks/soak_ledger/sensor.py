"""What the nodes run: two sensors that keep a ledger, and a reducer that keeps every reading.

A reading is its node and its true time. The ledger gets it before the agent does.
"""

import signal
import time
from pathlib import Path

SAMPLE_S = 0.05
# A period's readings take about a kilobyte, so that a full disk soon needs another block.
_CALL_PADDING, _SAMPLE_PADDING = " " * 1000, " " * 30


def true_time():
    return time.clock_gettime(time.CLOCK_TAI)


def call(node):
    began = true_time()
    _hang_if_told(node)
    return [_noted(node, began) + _CALL_PADDING]


def stream(node):
    while True:
        time.sleep(SAMPLE_S)
        _hang_if_told(node)
        yield _noted(node, true_time()) + _SAMPLE_PADDING


stream.stream = True


class Collect:
    lift = staticmethod(lambda reading: [reading.strip()])
    merge = staticmethod(lambda a, b: a + b)
    finish = staticmethod(sorted)


class CollectBackwards(Collect):
    """The job's other version. A result shows which of the two made it."""

    finish = staticmethod(lambda readings: sorted(readings, reverse=True))


def _noted(node, began):
    reading = f"{node}/{began:.4f}"
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{reading} {true_time():.4f}\n")
    return reading


def _hang_if_told(node):
    """Like a driver that is stuck in the kernel, it takes no signal meanwhile."""
    order = Path(f"hang-{node}")
    try:
        seconds = float(order.read_text())
        order.unlink()
    except (FileNotFoundError, ValueError):
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    time.sleep(seconds)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
