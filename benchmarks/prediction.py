"""Calibrates and predicts as a user would, and then measures the same rounds on real links."""

import argparse
import itertools
import random
import tempfile
import time
from math import dist
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure

import rootward
from basestation.planning.physical.accuracy import CLEAN_ERROR, RADIO_ERROR
from basestation.planning.prepared import prepare
from benchmarks.targets import Targets
from benchmarks.testbed import settings
from benchmarks.testbed.measuring import (
    BOOKING_PERIOD,
    BOOKING_WARM_UP,
    WARM_UP,
    Figures,
    Steal,
    figures,
    host_was_the_limit,
    run_rootward,
    skip_without_namespaces,
    typical,
    why_no_ns3,
)
from emulator.ns3.air import Air
from emulator.ns3.links import Ns3Links

BASELINES = ("root-only", "hold-all")
# Quick rounds vary more, so a setting has as many steady rounds as fit in this time.
MEASURING_S, FEWEST_ROUNDS, MOST_ROUNDS = 1.5, 3, 9
# As in a deployment, links fall idle between rounds, so no acknowledgement rides on the next.
IDLE_S = 0.25
# A run is disturbed if the host holds up most of its rounds, or other machines take this share of
# the cores. Such spells last a minute or so.
MOST_STEAL, TRIES, PAUSE_S = 0.01, 4, 15


class Judge(NamedTuple):
    title: str
    colour: str
    marker: str
    median_limit: float | None = None
    worst_limit: float | None = None


JUDGES = {
    "shaped": Judge("Shaped links", "#0072B2", "o", 5, 100 * CLEAN_ERROR),
    "wifi": Judge("ns-3's 802.11b, all in range", "#E69F00", "s", 15, 100 * CLEAN_ERROR),
    "hidden": Judge("ns-3's 802.11b, hidden nodes", "#CC79A7", "^", None, 100 * RADIO_ERROR),
}


class Trial(NamedTuple):
    predicted: Figures
    measured: Figures
    was_disturbed: bool

    def error(self, figure: str) -> float:
        """In percent of the measurement."""
        return 100 * (getattr(self.predicted, figure) / getattr(self.measured, figure) - 1)


def draw_settings(judge: str, seed: int) -> list[settings.Setting]:
    rng = random.Random(f"{judge} {seed}")
    if judge == "hidden":
        return settings.with_hidden_nodes(rng)
    return settings.all_in_range(rng, 4) if judge == "wifi" else settings.on_separate_links(rng, 8)


def calibrated(setting: settings.Setting, folder: Path):
    links = "ns3" if setting.keys["medium"] == "wifi" else "shaped"
    keys = setting.keys | {"links": links, "replan": False}
    if setting.positions:
        table = folder / "positions.csv"
        rows = (f"{node},{x},{y}\n" for node, (x, y) in setting.positions.items())
        table.write_text("node,x,y\n" + "".join(rows))
        del keys["nodes"], keys["shape"]
        keys |= {"network_file": table, "range": settings.RANGE, "root": "0"}
    return rootward.calibrate(rootward.load_scenario(**keys)).scenario


def prediction(scenario, is_booked: bool = False) -> Figures:
    prepared = prepare(scenario)
    scorer = prepared.model.with_booking(is_booked).scorer()
    _, rounds = scorer.predict(prepared.plan, range(1, MOST_ROUNDS + 1))
    return Figures(
        median(each.latency_s for each in rounds),
        median(sum(each.up_bytes) + sum(each.down_bytes) for each in rounds),
    )


def without_fading(scenario, positions) -> Ns3Links:
    """Radios hear each other perfectly within their range, and not at all beyond it."""
    pairs = itertools.permutations(positions, 2)
    heard = {(a, b): 1.0 for a, b in pairs if dist(positions[a], positions[b]) <= settings.RANGE}
    return Ns3Links(scenario, Air(scenario.network.link_bits_s, positions, heard))


def trial(scenario, setting: settings.Setting) -> Trial:
    roughly_s = prediction(scenario).latency_s
    rounds = min(MOST_ROUNDS, max(FEWEST_ROUNDS, round(MEASURING_S / roughly_s)))
    links = without_fading(scenario, setting.positions) if setting.positions else None
    # The period leaves no doubt: slow rounds are announced, and quick ones are booked.
    period, settling = 1.2 * roughly_s + IDLE_S, 0
    is_booked = roughly_s < period / 2
    if is_booked:
        # Clocks are checked in each round until their parents' are right, level after level.
        depth = max(prepare(scenario).model.network.depth)
        period, settling = BOOKING_PERIOD * roughly_s + IDLE_S, BOOKING_WARM_UP - WARM_UP + depth
    paced = rootward.override(scenario, rounds=settling + WARM_UP + rounds, period=period)
    predicted, steal = prediction(paced, is_booked), Steal()
    records, stolen = run_rootward(paced, links)[settling:], steal.share()
    held_up = sum(map(host_was_the_limit, records[WARM_UP:]))
    done = Trial(predicted, typical(figures(records)), 2 * held_up > rounds or stolen > MOST_STEAL)
    print(
        f"  {scenario.schedule.scheduler:<10}"
        f"{predicted.latency_s * 1e3:8.1f} for {done.measured.latency_s * 1e3:7.1f} ms"
        f"{done.error('latency_s'):+7.1f}%"
        f"{predicted.link_bytes / 1e3:9.1f} for {done.measured.link_bytes / 1e3:6.1f} kB"
        f"{done.error('link_bytes'):+7.1f}%"
        + f"   host was the limit in {held_up} of {rounds}" * bool(held_up)
        + f"   {stolen:.1%} stolen" * (stolen > MOST_STEAL),
        flush=True,
    )
    return done


def try_schedulers(setting: settings.Setting, discarded: list[Trial]) -> dict[str, Trial]:
    """What the host has disturbed is done again after a pause, whatever its error."""
    print(setting, flush=True)
    trials = {}
    with tempfile.TemporaryDirectory() as folder:
        for tried in range(1, TRIES + 1):
            steal = Steal()
            scenario = calibrated(setting, Path(folder))
            if steal.share() <= MOST_STEAL or tried == TRIES:
                break
            time.sleep(PAUSE_S)
        for name in (*BASELINES, "optimized"):
            for tried in range(1, TRIES + 1):
                trials[name] = trial(rootward.override(scenario, scheduler=name), setting)
                if not trials[name].was_disturbed or tried == TRIES:
                    break
                discarded.append(trials[name])
                time.sleep(PAUSE_S)
    return trials


def pass_judgement(targets: Targets, judge: Judge, results: list[dict[str, Trial]]) -> None:
    trials = [each for result in results for each in result.values()]
    latency, size = ([abs(each.error(name)) for each in trials] for name in Figures._fields)
    plan = max(
        result["optimized"].measured.latency_s
        / min(result[name].measured.latency_s for name in BASELINES)
        for result in results
    )
    print(f"{judge.title}: {len(trials)} settings")
    for what, value, limit, unit in (
        ("latency, median error", median(latency), judge.median_limit, "%"),
        ("latency, worst error", max(latency), judge.worst_limit, "%"),
        ("bytes, median error", median(size), None, "%"),
        ("bytes, worst error", max(size), judge.worst_limit and 10, "%"),
        ("the plan over the best baseline, worst", plan, judge.worst_limit and 1.1, ""),
    ):
        if limit:
            targets.at_most(f"  {what}", value, limit, unit)
        else:
            targets.note(f"  {what}", value, unit)


def draw(results: dict[Judge, list[dict[str, Trial]]], path: Path) -> None:
    figure = Figure((8, 4.4), layout="constrained")
    panels = ("latency_s", "Latency of a round", "ms", 1e3), ("link_bytes", "Traffic", "kB", 1e-3)
    for panel, (name, title, unit, scale) in zip(figure.subplots(1, 2), panels, strict=True):
        for judge, found in results.items():
            trials = [each for result in found for each in result.values()]
            panel.loglog(
                [getattr(each.measured, name) * scale for each in trials],
                [getattr(each.predicted, name) * scale for each in trials],
                judge.marker,
                color=judge.colour,
                markersize=5,
                alpha=0.8,
                label=judge.title if name == "latency_s" else None,
            )
        limits = (*panel.get_xlim(), *panel.get_ylim())
        ends = min(limits), max(limits)
        panel.plot(ends, ends, color="0.3", linewidth=0.8, zorder=0)
        panel.set(xlim=ends, ylim=ends, title=title)
        panel.set(xlabel=f"measured, {unit}", ylabel=f"predicted, {unit}")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=15, help="of the settings")
    parser.add_argument("--judge", choices=JUDGES, action="append", help="default: all three")
    parser.add_argument("--picture", type=Path, help="draws predicted against measured")
    options, results = parser.parse_args(), {}
    targets = Targets(f"Prediction, seed {options.seed}: predicted for measured")
    skip_without_namespaces()
    for name in options.judge or JUDGES:
        judge = JUDGES[name]
        if name != "shaped" and (reason := why_no_ns3()):
            print(f"{judge.title} is skipped: {reason}")
            continue
        drawn, discarded = draw_settings(name, options.seed), []
        results[judge] = [try_schedulers(setting, discarded) for setting in drawn]
        pass_judgement(targets, judge, results[judge])
        if discarded:
            worst = max(abs(each.error("latency_s")) for each in discarded)
            targets.note(f"  worst error of {len(discarded)} runs that were repeated", worst, "%")
    if options.picture and results:
        draw(results, options.picture)
    targets.exit()


if __name__ == "__main__":
    main()
