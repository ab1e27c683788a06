"""Radio sites that fade and have hidden nodes, with a job for each, drawn from a seed."""

import itertools
import math
import random
from pathlib import Path
from typing import NamedTuple

import networkx as nx

from emulator.ns3.air import Air
from emulator.ns3.survey import survey

SHAPES, STANDARDS, LOADS = ("line", "grid", "field"), ("b", "g"), ("raw", "small", "large")
_NODES = {"line": (8, 12), "grid": (9, 30), "field": (12, 30)}
_MBIT = {"b": (1, 2, 5.5, 11), "g": (6, 9, 12)}
# Beyond these, a round of small partials would be over before this host has woken its agents.
_MBIT_OF_SMALL, _FEWEST_OF_SMALL = {"b": 2, "g": 6}, 18
# More nodes than this would leave each too few readings for a round of the wanted length.
_NODES_A_MBIT = 15
# ns-3 works out each frame for each radio. Two cores keep up with this many nodes x Mbit/s.
_MOST_NODE_MBIT = 132
# Between neighbours. ns-3's radios deliver 98% of frames at 30 m, 84% at 40 m and 2% at 70 m.
_METRES, _USABLE_METRES = (30, 38), 42
_PROBES = 300
# How long a round's readings are on the air. Rounds take two to three times as long.
_AIR_S, _MOST_READING_HOPS, _READING_BITS = (0.1, 0.17), 14_000, 80


class Site(NamedTuple):
    """`points` are in metres, and the root is the first."""

    shape: str
    standard: str
    load: str
    mbit: float
    points: list[tuple[float, float]]
    air_s: float
    seed: int

    @property
    def name(self) -> str:
        return f"{self.shape}-{self.standard}-{self.load}"

    @property
    def air(self) -> Air:
        return Air(self.mbit * 1e6, {str(n): xy for n, xy in enumerate(self.points)}, fading=True)

    def write_survey(self, path: Path) -> None:
        air = self.air
        # The survey must not meet the very fades that the run will.
        heard = survey(air, list(air.points), _PROBES, self.seed + 1)
        rows = (f"{sender},{to},{share:.3f}\n" for (sender, to), share in heard.items())
        path.write_text("src,dst,pdr\n" + "".join(rows))

    def job(self, network) -> dict:
        """Its scenario's keys, on the tree that was routed from the survey."""
        reading_hops = min(self.air_s * self.mbit * 1e6 / _READING_BITS, _MOST_READING_HOPS)
        if self.load == "raw":
            return {"reducer": "stats", "units": round(reading_hops / sum(network.depth))}
        if self.load == "large":
            k = round(reading_hops / (len(network) - 1))
            return {"reducer": "top-k", "k": k, "units": k}
        if self.standard == "b":
            return {"reducer": "stats", "units": 100}
        # It still fits in one frame.
        return {"reducer": "top-k", "k": 100, "units": 200}


def draw_sites(seed: int) -> list[Site]:
    """One for each shape, standard and load. A line's round of small partials is too short."""
    kinds = itertools.product(SHAPES, STANDARDS, LOADS)
    return [
        draw_site(seed, shape, standard, load)
        for shape, standard, load in kinds
        if (shape, load) != ("line", "small")
    ]


def draw_site(seed: int, shape: str, standard: str, load: str, nodes: int = 0) -> Site:
    """A site of given `nodes` is only planned, so it need not be one that can be emulated."""
    rng = random.Random(f"{seed} {shape} {standard} {load} {nodes}")
    fewest, most = _NODES[shape]
    rates = list(_MBIT[standard])
    if load == "small":
        fewest, rates = _FEWEST_OF_SMALL, [_MBIT_OF_SMALL[standard]]
    elif nodes:
        rates = rates[-1:]
    else:
        rates = [mbit for mbit in rates if fewest <= _most_nodes(mbit)]
    mbit, metres = rng.choice(rates), rng.uniform(*_METRES)
    most = min(most, _most_nodes(mbit))
    if shape != "line":
        # Rates keep many sites small, so each is in the larger half of what its rate allows.
        fewest = int(fewest + most) // 2
    nodes = nodes or rng.randint(fewest, int(most))
    if shape == "field":
        points = _field(rng, nodes, metres)
    else:
        points = _rows(rng, nodes, metres, nodes if shape == "line" else round(nodes**0.5))
    return Site(shape, standard, load, mbit, points, rng.uniform(*_AIR_S), rng.randrange(10**6))


def _most_nodes(mbit: float) -> float:
    return min(mbit * _NODES_A_MBIT, _MOST_NODE_MBIT // mbit)


def _rows(rng, nodes, metres, width) -> list[tuple[float, float]]:
    """The root is at an end or a corner, and no radio is quite where it should be."""
    return [
        tuple(metres * (axis + rng.uniform(-0.15, 0.15)) for axis in divmod(node, width))
        for node in range(nodes)
    ]


def _field(rng, nodes, metres) -> list[tuple[float, float]]:
    side = 0.8 * metres * math.sqrt(nodes)
    while True:
        points = [(rng.uniform(0, side), rng.uniform(0, side)) for _ in range(nodes)]
        graph = nx.random_geometric_graph(nodes, _USABLE_METRES, pos=dict(enumerate(points)))
        if nx.is_connected(graph):
            return points
