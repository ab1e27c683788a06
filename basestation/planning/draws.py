"""The streams of jitter draws, as ranges of round numbers.

A plan looks better than it is on the draws that chose it. Each stage of a choice therefore has a
stream of its own, and all are negative, so that no run meets any: runs count their rounds from 1.
"""

from enum import Enum


class Stream(Enum):
    SEARCH = range(-1, -257, -1)
    CLIMB = range(-301, -313, -1)
    REWIRING = range(-401, -405, -1)
    REPLANNING = range(-1001, -1065, -1)
    FINAL = range(-2001, -4001, -1)
    TREES = range(-5001, -5401, -1)
    ROOTS = range(-6001, -6201, -1)
    SCREENING = range(-7001, -7009, -1)
    WHAT_IF = range(-8001, -8201, -1)
    KEEPING = range(-9001, -9401, -1)
    SPELL_JUDGING = range(-900_000, -899_952)
    SPELLS = range(-1_000_001, -2_000_000, -1)

    def first(self, count: int) -> range:
        """That many draws, or all that the stream has."""
        draws: range = self.value
        return draws[:count]
