"""Welch's averaged power spectrum. A reading is one window of `segment` samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Spectrum:
    """The state is [windows, their summed squared magnitudes as little-endian doubles]."""

    def __init__(self, sample_rate: float, segment: int) -> None:
        self._rate = sample_rate
        self._segment = segment
        self._hann = np.hanning(segment + 1)[:-1]

    def empty(self) -> dict[str, Any]:
        return {"count": 0, "peak_hz": None, "resolution_hz": self._rate / self._segment} | {
            "frequencies": [],
            "power": [],
        }

    def lift_many(self, readings: list[list[float]]) -> list[Any]:
        windows = np.array(readings, dtype=float)
        if windows.shape[1:] != (self._segment,):
            raise ValueError(f"a reading for `spectrum` is a list of {self._segment} samples")
        # The mean of a stuck sensor's samples is rounded, and what that left would show as a peak.
        windows -= windows[:, :1].copy()
        windows -= windows.mean(axis=1, keepdims=True)
        squares = np.abs(np.fft.rfft(windows * self._hann)) ** 2
        return [len(readings), squares.sum(axis=0).astype("<f8").tobytes()]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        return [a[0] + b[0], (self._sums(a) + self._sums(b)).astype("<f8").tobytes()]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        power = self._sums(state) / (state[0] * self._rate * np.sum(self._hann**2))
        # One-sided: every bin but 0 Hz and the Nyquist frequency stands for two.
        power[1 : (self._segment + 1) // 2] *= 2
        resolution = self._rate / self._segment
        return {
            "count": state[0],
            "peak_hz": _peak(power) * resolution if power[1:].any() else None,
            "resolution_hz": resolution,
            "frequencies": (np.arange(len(power)) * resolution).tolist(),
            "power": power.tolist(),
        }

    def _sums(self, state: list[Any]) -> NDArray[np.float64]:
        return np.frombuffer(state[1], "<f8").reshape(self._segment // 2 + 1)


def _peak(power: NDArray[np.float64]) -> float:
    """The strongest bin above 0 Hz, refined by a parabola through the logarithms around it."""
    top = 1 + int(power[1:].argmax())
    around = power[top - 1 : top + 2]
    if len(around) < 3 or not around.all() or around[0] >= around[1]:
        return top
    left, middle, right = np.log(around)
    return top + float((left - right) / (2 * (left - 2 * middle + right)))
