"""The experiments of the paper's section III: random schedules on random binary trees."""

from dataclasses import replace
from typing import NamedTuple

from basestation.network.generators import generate
from basestation.planning.baselines import COVERAGES, at_random
from basestation.planning.inputs import build_model
from basestation.planning.paper.kernel import Floats
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import override


class Setting(NamedTuple):
    """t_n is 1, so `c_n` is also c_n / t_n. `root` is c_r / c_n."""

    nodes: int
    c_n: float
    root: float

    def applied_to(self, scenario: Scenario) -> Scenario:
        return override(scenario, nodes=self.nodes, c_n=self.c_n, c_r=self.c_n * self.root)

    def __str__(self) -> str:
        return f"{self.nodes} nodes, {speed_label(self.c_n)}, {ROOT_LABELS[self.root]}"


class Axes(NamedTuple):
    sizes: tuple[int, ...]
    speeds: tuple[float, ...]
    roots: tuple[float, ...]

    @property
    def settings(self) -> list[Setting]:
        return [Setting(n, c, r) for n in self.sizes for c in self.speeds for r in self.roots]


EQUAL, FAST, INSTANT = 1.0, 0.2, 0.0
ROOT_LABELS = {EQUAL: "c_r = c_n", FAST: "c_r = c_n/5", INSTANT: "c_r = 0"}
SLOW_COMPUTE, SLOW_RADIO = (4.0, 2.0), (1 / 2, 1 / 3)

FIGURE_1 = Axes((50, 250, 1000), SLOW_COMPUTE + SLOW_RADIO, (EQUAL, FAST))
FIGURE_2 = Axes((25, 50, 100, 250, 500, 1000), FIGURE_1.speeds, (EQUAL,))
FIGURE_2_COVERAGES = (0.2, 0.5, 0.8)
FIGURE_3 = Axes((25, 50, 250), (2.0, 5.0, 10.0, 20.0), (EQUAL, FAST, INSTANT))
# The text on figure 3 speaks of 100 nodes, where its caption has 250.
HUNDRED_NODES = FIGURE_3._replace(sizes=(100,))
SETTINGS = sorted(
    {*FIGURE_1.settings, *FIGURE_2.settings, *FIGURE_3.settings, *HUNDRED_NODES.settings}
)

# For each setting, timesteps by tree and by coverage.
Curves = dict[Setting, Floats]


def speed_label(c_n: float) -> str:
    return f"c_n = {c_n:g} t_n" if c_n >= 1 else f"t_n = {1 / c_n:g} c_n"


def run_trial(scenario: Scenario) -> dict[Setting, Floats]:
    """Round 1 of every setting and coverage with one seed, as the `random` scheduler has it.

    All settings of one size share the tree and the plans, so their differences are paired.
    """
    trial = {}
    for nodes in sorted({setting.nodes for setting in SETTINGS}):
        sized = override(scenario, nodes=nodes)
        model = build_model(sized, generate(sized.network, sized.seed))
        plans = [at_random(model, round(c * (nodes - 1))) for c in COVERAGES]
        for setting in (each for each in SETTINGS if each.nodes == nodes):
            c_n = (setting.c_n * setting.root, *[setting.c_n] * (nodes - 1))
            scorer = build_model(sized, replace(model.network, c_n=c_n)).scorer()
            trial[setting] = scorer.latencies(plans, [1])[:, 0]
    return trial


def relative(steps: Floats) -> Floats:
    """Latencies as shares of the mean at coverage 0."""
    return steps / float(steps[:, 0].mean())


def column(coverage: float) -> int:
    return COVERAGES.index(coverage)
