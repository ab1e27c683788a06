import itertools
import time


def read(node):
    """The wall clock in milliseconds, followed by the channel's digit and the node's."""
    for count in itertools.count():
        time.sleep(0.25)
        reading = time.time_ns() // 10**6 * 100 + int(node)
        yield {"fast": reading + 10} if count % 2 else {"fast": reading + 10, "slow": reading + 20}


read.stream = True
