"""Notices when a service's rounds stay far from what its scenario predicts."""

import statistics
from collections import deque
from pathlib import Path

from basestation.planning.model import NOISE_S
from basestation.runlog.schema import Round

_FAR, _RUNNING, _SET_UP_ROUNDS = 0.25, 5, 2


class Drift:
    """A prediction that follows measured speeds would hide that the scenario is wrong.

    Rounds are then held against the last prediction that was the scenario's own.
    """

    def __init__(self, folder: Path, is_calibrated: bool) -> None:
        self._folder, self._is_calibrated = folder, is_calibrated
        self._ratios: deque[float] = deque(maxlen=_RUNNING)
        self._predicted_s: float | None = None
        self._rounds = 0
        self._has_told = False

    def notice(self, record: Round, follows_speeds: bool) -> str | None:
        """Call once a round. There is at most one notice."""
        self._rounds += 1
        if not follows_speeds:
            self._predicted_s = record.predicted_s
        taken_s, predicted_s = record.latency_s, self._predicted_s
        if self._has_told or self._rounds <= _SET_UP_ROUNDS or not (taken_s and predicted_s):
            return None
        if record.attempts > 1 or record.status == "failed":
            return None
        self._ratios.append(taken_s / predicted_s if abs(taken_s - predicted_s) > NOISE_S else 1.0)
        is_far = min(self._ratios) > 1 + _FAR or max(self._ratios) < 1 - _FAR
        if len(self._ratios) < _RUNNING or not is_far:
            return None
        self._has_told = True
        fix = (
            f"`rootward calibrate --from {self._folder}` fits the scenario to this run "
            "(on deployed hosts, give it the folder from `rootward deploy fetch`)"
        )
        if not self._is_calibrated:
            fix = "calibrate it, run that, and fit the run with `rootward calibrate --from`"
        ratio = float(f"{statistics.median(self._ratios):.2g}")
        return (
            f"the last {_RUNNING} rounds took {ratio:g} times as long "
            f"as the scenario predicts; {fix}"
        )
