"""How long a sensor may be silent before it is taken to hang."""

_MOST_S = 24 * 3600.0
# It halves after the sensor has run for this many times as long without needing a quarter of it.
_GOOD_RUN = 10


class Allowance:
    """Only trying tells a slow sensor from a hung one, so each restart doubles the time allowed.

    A sensor that is slow to open, or that seldom yields, is thus restarted a few times at most.
    One that hangs now and then is restarted promptly each time, since the allowance shrinks again.
    """

    def __init__(self, patiences: float) -> None:
        self._patiences = patiences
        self._raised_s = self._good_s = 0.0

    def seconds(self, patience: float) -> float:
        return max(self._patiences * patience, self._raised_s)

    def ran_out(self, patience: float) -> None:
        self._raise_to(2 * self.seconds(patience))

    def kept(self, silent_s: float, ran_s: float) -> None:
        """The sensor ran for `ran_s` more, and was silent for `silent_s` of that."""
        if silent_s > self._raised_s / 4:
            self._raise_to(max(self._raised_s, 2 * silent_s))
            return
        self._good_s += ran_s
        if self._good_s > _GOOD_RUN * self._raised_s:
            self._raised_s, self._good_s = self._raised_s / 2, 0.0

    def _raise_to(self, seconds: float) -> None:
        self._raised_s, self._good_s = min(seconds, _MOST_S), 0.0
