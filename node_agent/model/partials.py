"""The size of a partial aggregate and the time to merge it, from those that were measured.

The physical model and the `local` scheduler both use this, and Numba compiles it for the model.
"""

from typing import Any


def partial_of(points: Any, readings: float) -> tuple[float, float]:
    """The bytes and the `merge_s` of a partial: on the line through the nearest two points.

    `points` are `MeasuredPartial`s, or records with the same fields, by rising readings.
    """
    place = 0
    while place < len(points) - 1 and points[place].readings < readings:
        place += 1
    high = points[place]
    if place == 0:
        return high.size, high.merge_s
    low = points[place - 1]
    share = (readings - low.readings) / (high.readings - low.readings)
    size = low.size + share * (high.size - low.size)
    if share <= 1:
        return size, low.merge_s + share * (high.merge_s - low.merge_s)
    # Measured times are too noisy for a slope, and a partial does not shrink.
    size = max(size, high.size)
    return size, high.merge_s * size / high.size
