"""The settings on which schedulers are judged."""

import time
from collections.abc import Callable

from basestation.planning.inputs import load_inputs
from basestation.planning.model import Model
from basestation.scenario.loading import load_scenario

SIZES = (25, 50, 250, 1000)
UNITS = (50, 100, 200, 1000)
# c_n / t_n, and c_r / c_n.
SPEEDS = ((1 / 3, 1), (2, 1), (4, 1), (4, 0.2), (20, 0.2), (20, 0))
# The schedulers' constants were chosen on seeds below 10.
FIRST_SEED = 1000


def model_of(**flags: object) -> Model:
    return load_inputs(load_scenario(**flags)).model


def least_seconds(work: Callable[[], object], tries: int) -> float:
    """Of processor time, which other programs disturb least."""
    times = []
    for _ in range(tries):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
