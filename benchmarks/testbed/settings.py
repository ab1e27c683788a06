"""Networks and jobs on which to judge the prediction, drawn from a seed."""

import itertools
import math
import random
from typing import NamedTuple

from basestation.network.generators import generate
from basestation.scenario.keys import NetworkKeys

# Of the radios in a setting with positions.
RANGE = 25
JOBS = (
    # Light, and a partial of fixed size.
    {"reducer": "stats", "slowdown": 1},
    # Light, and a partial that grows with its readings.
    {"reducer": "top-k", "k": 400, "slowdown": 10},
    # Heavy, and a partial of fixed size.
    {"reducer": "distinct", "accuracy": 0.05, "slowdown": 30},
    # Heavy, and a partial that grows with the spread of its readings.
    {"reducer": "quantiles", "accuracy": 0.002, "slowdown": 30},
)
# Connecting a chain takes time with the square of its length.
_LONGEST_CHAIN = 20
# About how long the readings would take to send raw, and the most that two cores can emulate.
_RAW_S, _MOST_READINGS, _MOST_READING_HOPS = (0.4, 1.0), 20_000, 30_000
_READING_BITS = 80


class Setting(NamedTuple):
    """`keys` are a scenario's. With `positions`, the tree is routed over those."""

    keys: dict
    positions: dict[str, tuple[float, float]] | None = None

    def __str__(self) -> str:
        keys = self.keys
        return (
            f"{keys['nodes']} nodes, {keys['shape']}, {keys['link_rate']}, "
            f"delay {keys.get('link_delay', 0)}, {keys['units']} readings, {keys['reducer']}, "
            f"slowdown {keys['slowdown']} and {keys['root_slowdown']} at the root"
        )


def on_separate_links(rng: random.Random, count: int) -> list[Setting]:
    """All nodes share this host's cores, so two rules keep it from being what is measured.

    The larger the network, the slower its links. And links have a delay, without which a round
    of small partials would be over in the few milliseconds that the host takes to wake its agents.
    """
    trees, rates = sorted(_trees(rng, 6, 50, count)), sorted(_spread(rng, 50, 2000, count))[::-1]
    return [
        Setting(setting.keys | {"link_delay": f"{delay}ms"})
        for setting, delay in zip(
            _settings(rng, trees, rates, "separate"), _spread(rng, 5, 20, count), strict=True
        )
    ]


def all_in_range(rng: random.Random, count: int) -> list[Setting]:
    return _settings(rng, _trees(rng, 6, 25, count), _dealt(rng, (1000, 2000), count), "wifi")


def with_hidden_nodes(rng: random.Random) -> list[Setting]:
    """A line and a grid, in which each node hears only those next to it."""
    layouts = (rng.randint(6, 10), 1), (rng.randint(3, 4), rng.randint(3, 4))
    # The readings are counted as for a tree of about the same depth.
    trees = [(x * y, "chain" if y == 1 else "random") for x, y in layouts]
    settings = _settings(rng, trees, _dealt(rng, (1000, 2000), 2), "wifi")
    step = 0.8 * RANGE
    return [
        Setting(
            setting.keys | {"shape": "line" if rows == 1 else "grid"},
            {str(n): (n % columns * step, n // columns * step) for n in range(columns * rows)},
        )
        for setting, (columns, rows) in zip(settings, layouts, strict=True)
    ]


def _trees(rng, fewest, most, count) -> list[tuple[int, str]]:
    while True:
        shapes = _dealt(rng, ("random", "chain", "star"), count)
        trees = list(zip(_spread(rng, fewest, most, count), shapes, strict=True))
        if all(nodes <= _LONGEST_CHAIN for nodes, shape in trees if shape == "chain"):
            return trees


def _settings(rng, trees, rates, medium) -> list[Setting]:
    settings = []
    for (nodes, shape), kbit, job in zip(trees, rates, _dealt(rng, JOBS, len(trees)), strict=True):
        seed = rng.randrange(1, 10**6)
        network = generate(NetworkKeys(nodes=nodes, shape=shape), seed)
        hops = sum(network.depth)
        busiest = hops if medium == "wifi" else _largest_branch(network)
        units = rng.uniform(*_RAW_S) * kbit * 1000 / _READING_BITS / busiest
        units = max(10, round(min(units, _MOST_READINGS / nodes, _MOST_READING_HOPS / hops)))
        keys = {"nodes": nodes, "shape": shape, "seed": seed, "units": units, "medium": medium}
        # The nodes' reduces must fit in two cores while each waits out its slowdown.
        job = job | {"slowdown": max(job["slowdown"], 2 * nodes * (job["slowdown"] > 1))}
        root_slowdown = rng.choice((1, job["slowdown"]))
        settings.append(
            Setting(keys | job | {"link_rate": f"{kbit}kbit/s", "root_slowdown": root_slowdown})
        )
    return settings


def _largest_branch(network) -> int:
    sizes = [1] * len(network)
    for node in range(len(network) - 1, 0, -1):
        sizes[network.parent[node]] += sizes[node]
    return max(sizes[1:])


def _spread(rng, low, high, count) -> list[int]:
    """Both ends, and one value from each equal part of the logarithmic scale between, shuffled."""
    shares = [0, 1, *((part + rng.random()) / (count - 2) for part in range(count - 2))]
    return [round(low * math.pow(high / low, share)) for share in rng.sample(shares, count)]


def _dealt(rng, choices, count) -> list:
    """Each choice about equally often, shuffled."""
    deck = itertools.cycle(rng.sample(choices, len(choices)))
    return rng.sample(list(itertools.islice(deck, count)), count)
