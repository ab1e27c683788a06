import time


def read(node):
    """The wall clock in milliseconds, followed by a 0 and the node's digit."""
    return [time.time_ns() // 10**6 * 100 + int(node)]
