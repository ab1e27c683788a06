"""Stands in for an accelerometer at 200 Hz on a deck that sways at 12 Hz, and a thermometer."""

import itertools
import math
import random
import time

RATE = 200


def read(node):
    began = time.monotonic()
    for n in itertools.count():
        time.sleep(max(0, began + n / RATE - time.monotonic()))
        yield {"vibration": math.sin(math.tau * 12 * n / RATE) + random.gauss(0, 0.1)}
        if n % RATE == 0:
            yield {"temperature": round(random.gauss(21, 0.2), 2)}


read.stream = True
