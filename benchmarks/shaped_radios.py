"""Predicts rounds from a link table, and measures them on shaped links that lose and collide.

Both follow the same rules of the radio, so this judges the rest of the model: TCP's recovery, the
brokers and the agents. `radios` judges those rules.
"""

import argparse
import itertools
import logging
import math
import random
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import rootward
from benchmarks.radios import IDLE_S, PERIOD_IN_MEDIANS
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import (
    WARM_UP,
    figures,
    host_was_the_limit,
    run_rootward,
    skip_without_namespaces,
    typical,
)

SCHEDULERS = ("optimized", "hold-all", "root-only")
MEASURING_S, FEWEST_ROUNDS, MOST_ROUNDS = 5, 7, 13
# Medians of so few rounds cannot rank two plans that are closer than this.
DISTINCT = 1.15
# In steps of the grid: the distance at which half of the frames arrive, and how sharply that falls.
_HALF_WAY, _STEEPNESS = 1.45, 8
_LEAST_PDR = 0.01


class Site(NamedTuple):
    """Radios stand roughly in rows, with the root at a corner. `keys` are a scenario's."""

    rows: int
    columns: int
    keys: dict


def top_k(k: int, units: int, rate: str, medium: str = "wifi") -> dict:
    return {"reducer": "top-k", "k": k, "units": units, "link_rate": rate, "medium": medium}


SITES = {
    "line-b": Site(1, 8, top_k(400, 200, "2Mbit/s")),
    "grid-b": Site(4, 4, top_k(100, 100, "2Mbit/s")),
    "line-g": Site(1, 10, top_k(1000, 300, "6Mbit/s")),
    "grid-g": Site(4, 5, top_k(400, 200, "6Mbit/s")),
    "low-power": Site(1, 4, top_k(10, 20, "250kbit/s", "802.15.4")),
}


class Trial(NamedTuple):
    predicted_s: float
    measured_s: float

    @property
    def error(self) -> float:
        """In percent of the measurement."""
        return 100 * (self.predicted_s / self.measured_s - 1)


def link_table(site: Site, rng: random.Random) -> str:
    grid = itertools.product(range(site.rows), range(site.columns))
    points = [[axis + rng.uniform(-0.15, 0.15) for axis in place] for place in grid]
    lines = ["src,dst,pdr"]
    for (sender, here), (to, there) in itertools.permutations(enumerate(points), 2):
        pdr = 1 / (1 + (math.dist(here, there) / _HALF_WAY) ** _STEEPNESS)
        if pdr >= _LEAST_PDR:
            lines.append(f"{sender},{to},{pdr:.3f}")
    return "\n".join(lines) + "\n"


def trial(scenario, predicted_s: float) -> Trial:
    period = PERIOD_IN_MEDIANS * predicted_s + IDLE_S
    rounds = min(MOST_ROUNDS, max(FEWEST_ROUNDS, round(MEASURING_S / period)))
    records = run_rootward(rootward.override(scenario, rounds=WARM_UP + rounds, period=period))
    done = Trial(predicted_s, typical(figures(records)).latency_s)
    held_up = sum(map(host_was_the_limit, records[WARM_UP:]))
    print(
        f"  {scenario.schedule.scheduler:<10}{predicted_s * 1e3:6.0f} for "
        f"{done.measured_s * 1e3:5.0f} ms {done.error:+5.1f}%   "
        f"{rounds} rounds, {held_up} held up by the host",
        flush=True,
    )
    return done


def try_site(name: str, seed: int, folder: Path) -> list[Trial]:
    """A plan is run once, even if several schedulers make it."""
    site, table = SITES[name], folder / f"{name}.csv"
    print(f"{name}: {site.rows * site.columns} nodes, {site.keys['link_rate']}", flush=True)
    table.write_text(link_table(site, random.Random(f"{name} {seed}")))
    keys = {"network": table, "root": "0", "links": "shaped", "replan": False, "seed": seed}
    calibrated = rootward.calibrate(rootward.load_scenario(**keys, **site.keys)).scenario
    trials = {}
    for scheduler in SCHEDULERS:
        # With any period, rounds are predicted as they are run: by the timetable.
        scenario = rootward.override(calibrated, scheduler=scheduler, period=60)
        outlook = rootward.plan(scenario)
        if (plan := repr(outlook.roles)) not in trials:
            trials[plan] = trial(scenario, outlook.forecast.p50_s)
    return list(trials.values())


def pass_judgement(targets: Targets, sites: list[list[Trial]]) -> None:
    errors = [abs(each.error) for site in sites for each in site]
    pairs = [pair for site in sites for pair in itertools.permutations(site, 2)]
    ranked = [(a, b) for a, b in pairs if b.measured_s > DISTINCT * a.measured_s]
    reversed_pairs = sum(a.predicted_s >= b.predicted_s for a, b in ranked)
    print(f"{len(sites)} sites, {len(errors)} plans")
    targets.at_most("  error of the median, in the median", median(errors), 10, "%")
    targets.note("  error of the median, at worst", max(errors), "%")
    targets.note("  pairs of plans that the links tell apart", len(ranked))
    targets.at_most("  of those, ranked the other way by the model", reversed_pairs, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=23, help="of the link tables")
    parser.add_argument("--site", choices=SITES, action="append", help="default: all")
    options = parser.parse_args()
    logging.getLogger("rootward").setLevel(logging.ERROR)
    targets = Targets(f"Shaped radios, seed {options.seed}: predicted for measured")
    skip_without_namespaces()
    with tempfile.TemporaryDirectory() as folder:
        sites = [try_site(name, options.seed, Path(folder)) for name in options.site or SITES]
    pass_judgement(targets, sites)
    targets.exit()


if __name__ == "__main__":
    main()
