import numpy as np
import pytest

from basestation.planning.objective import LATE
from basestation.planning.search.comparison import beats

OLD = np.array([100.0, 110, 90, 100] * 5)


@pytest.mark.parametrize(
    ("new", "wins"),
    [
        (OLD - 3, True),
        (OLD - 1, False),
        (OLD - 3 + np.array([30, -30] * 10), False),
        (np.array([1.1 * LATE, *OLD[1:] / 2]), False),
    ],
    ids=["a clear gain", "too small a gain", "a gain within chance", "cheaper but once late"],
)
def test_a_gain_must_be_large_and_sure_enough(new, wins):
    assert beats(new, OLD, least_gain=0.02) == wins


def test_one_missed_deadline_outweighs_any_saving():
    assert beats(2 * OLD, np.array([1.1 * LATE, *OLD[1:]]), least_gain=0.02)
