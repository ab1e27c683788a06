"""Five quantities whose plain mean misleads. Run them with `rootward simulate site.toml`."""

import itertools
import math


class EachNodeOnce:
    """The mean of the nodes' means, in which a node that reports often counts no more."""

    def lift(self, reading, node):
        return {node: [1, reading]}

    def merge(self, a, b):
        for node, (count, total) in b.items():
            count_so_far, total_so_far = a.get(node, [0, 0.0])
            a[node] = [count_so_far + count, total_so_far + total]
        return a

    def finish(self, state):
        means = [total / count for count, total in state.values()]
        return {"nodes": len(means), "mean": math.fsum(means) / len(means)}


class Series:
    """Keeps each node's readings with their times, so its state grows with the readings.

    Parts of one node's series may meet in any order, so only `finish` can compare neighbours.
    """

    def lift(self, reading, node, at):
        return {node: [[at, reading]]}

    def merge(self, a, b):
        for node, readings in b.items():
            a.setdefault(node, []).extend(readings)
        return a


class MeterUse(Series):
    """What the meters have counted from their first to their last reading in the round.

    A meter that shows less than before has been reset, and has counted up from zero since.
    """

    def finish(self, state):
        steps, resets = [], 0
        for readings in state.values():
            for (_, before), (_, after) in itertools.pairwise(sorted(readings)):
                steps.append(after if after < before else after - before)
                resets += after < before
        return {"used": math.fsum(steps), "resets": resets}


class TimeWeighted(Series):
    """For sensors that report on change: a value holds until the next, or the end of the hour.

    A round does not know the value before a node's first reading, so that time is left out.
    """

    WINDOW_S = 3600

    def finish(self, state):
        areas, spans = [], []
        for readings in state.values():
            readings = sorted(readings)
            end = (readings[-1][0] // self.WINDOW_S + 1) * self.WINDOW_S
            for (since, value), (until, _) in itertools.pairwise([*readings, [end, None]]):
                areas.append(value * (until - since))
                spans.append(until - since)
        return {"mean": math.fsum(areas) / math.fsum(spans), "node_seconds": math.fsum(spans)}


class WindDirection:
    """The direction of the mean unit vector, so that 350 and 10 degrees give 0 and not 180."""

    def lift(self, degrees):
        return [1, math.sin(math.radians(degrees)), math.cos(math.radians(degrees))]

    def merge(self, a, b):
        return [x + y for x, y in zip(a, b, strict=True)]

    def finish(self, state):
        count, east, north = state
        steadiness = math.hypot(east, north) / count
        degrees = round(math.degrees(math.atan2(east, north)), 6) % 360
        # Opposite winds cancel, and leave no direction.
        return {"degrees": degrees if steadiness > 1e-9 else None, "steadiness": steadiness}


class Decibels:
    """The level of the mean energy, as for an equivalent sound level."""

    def lift(self, level):
        return [1, 10 ** (level / 10)]

    def merge(self, a, b):
        return [a[0] + b[0], a[1] + b[1]]

    def finish(self, state):
        count, energy = state
        return {"level": 10 * math.log10(energy / count)}
