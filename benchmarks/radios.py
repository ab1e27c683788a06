"""Predicts rounds from a surveyed link table, and then measures them on ns-3's fading radios.

A site's folder holds its survey, its calibrated scenario, the plan, and a run folder for each
scheduler. With those, `--score` judges the present model without running ns-3.
"""

import argparse
import json
import logging
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import rootward
from basestation.calibration.saving import save
from basestation.planning.physical import period
from basestation.planning.physical.accuracy import RADIO_ERROR
from basestation.planning.prepared import prepare
from basestation.planning.sizing.forecast import (
    MEETS,
    MISSES,
    TOO_CLOSE,
    Forecast,
    forecast,
    simulate_plans,
    verdict,
)
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import (
    BOOKING_WARM_UP,
    WARM_UP,
    host_was_the_limit,
    skip_without_namespaces,
    why_no_ns3,
)
from benchmarks.testbed.sites import Site, draw_site, draw_sites
from emulator.ns3.links import Ns3Links

PLAN, BASELINES = "optimized", ("hold-all", "root-only")
# A baseline that is predicted, and then found, to be plainly slower gets only its first rounds.
ROUNDS, FEW_ROUNDS = 20, 0
PLAINLY_SLOWER = 1.5
# One timeout makes a round of small partials three times as long, so their median needs more.
SMALL_ROUNDS = 30
# As in a deployment, most rounds take under half their period, and so begin by the timetable.
PERIOD_IN_MEDIANS, IDLE_S = 2.2, 0.15
# Short rounds need more idle time to get booked. Long ones hardly differ if they are announced.
MOST_IDLE_S = 0.45
# The deadlines on which verdicts are judged, as multiples of the measured median.
DEADLINES = (0.8, 1, 1.15, 1.3, 1.5, 2, 3, 5)
FIFTY = "fifty"


class Trial(NamedTuple):
    """`records` are those of the steady rounds."""

    forecast: Forecast
    records: list[dict]

    @property
    def latencies(self) -> list[float]:
        """A round that lacks readings never ended as it should."""
        whole = [(r["latency_s"], r["status"] == "complete") for r in self.records]
        return [seconds if complete else float("inf") for seconds, complete in whole]

    @property
    def median_s(self) -> float:
        return median(self.latencies)

    @property
    def slowest_s(self) -> float:
        return max(record["latency_s"] or 0 for record in self.records)

    @property
    def error(self) -> float:
        """In percent of the measurement."""
        return 100 * (self.forecast.p50_s / self.median_s - 1)

    def within(self, seconds: float) -> int:
        return sum(latency <= seconds for latency in self.latencies)

    def __str__(self) -> str:
        p50_s, p99_s = self.forecast.p50_s, self.forecast.p99_s
        held_up = sum(map(host_was_the_limit, self.records))
        return (
            f"p50 {p50_s * 1e3:5.0f} for {self.median_s * 1e3:5.0f} ms {self.error:+4.0f}%   "
            f"p99 {p99_s * 1e3:5.0f}, slowest {self.slowest_s * 1e3:5.0f} ms   "
            f"{self.within(p99_s):2} of {len(self.records):2} within"
            + (f", {held_up} held up by the host" if held_up else "")
        )


def calibrate(site: Site, folder: Path) -> None:
    """Rootward gets the survey and the rate, and never the positions."""
    folder.mkdir(parents=True)
    site.write_survey(folder / "links.csv")
    keys = {"network": folder / "links.csv", "root": "0", "link_rate": f"{site.mbit:g}Mbit/s"}
    scenario = rootward.load_scenario(**keys, links="ns3", medium="wifi", seed=site.seed)
    scenario = rootward.override(scenario, **site.job(rootward.load_network(scenario)))
    save(folder / "calibrated.toml", rootward.calibrate(scenario), f"The site {site.name}.")


def scenario_of(folder: Path, period: float = 60, **keys):
    """Rounds are predicted as they are run: with a period, so that they need no announcement."""
    return rootward.load_scenario(folder / "calibrated.toml", replan=False, period=period, **keys)


def scheduled(folder: Path, scheduler: str, **keys):
    """The plan is the one that was saved, whatever the planner would choose now."""
    if scheduler == PLAN:
        return scenario_of(folder, network=folder / f"{PLAN}.csv", scheduler="given", **keys)
    return scenario_of(folder, scheduler=scheduler, **keys)


def predict(folder: Path, scheduler: str) -> Forecast:
    """As `plan` does, without the rivals that it shows beside the forecast."""
    prepared = prepare(scheduled(folder, scheduler))
    rounds = simulate_plans(prepared.model.scorer(), [], [prepared.plan])
    return forecast(prepared.scenario, prepared.model, *rounds)


def judged_scheduler(site_name: str) -> str:
    """The one that sends the site's load."""
    return "root-only" if site_name.endswith("raw") else PLAN


def steady_records(run: Path) -> list[dict]:
    """A run that has none gives its first rounds."""
    records = list(map(json.loads, (run / "latency.jsonl").read_text().splitlines()))
    return records[BOOKING_WARM_UP:] or records


def booking_period_s(folder: Path, scheduler: str, latency_s: float) -> float:
    """In a shorter period, rounds might be announced, and the forecast is for booked ones."""
    model = prepare(scheduled(folder, scheduler)).model
    needed_s = period.booking_s(model, period.answering_s(model), latency_s)
    busy_s = PERIOD_IN_MEDIANS * latency_s
    return min(max(needed_s, busy_s + IDLE_S), busy_s + MOST_IDLE_S)


def run_trial(site: Site, folder: Path, scheduler: str, expected: Forecast, rounds: int) -> Trial:
    keys = {"rounds": WARM_UP, "period": 0}
    if rounds != FEW_ROUNDS:
        period_s = booking_period_s(folder, scheduler, expected.p50_s)
        keys = {"rounds": BOOKING_WARM_UP + rounds, "period": period_s}
    scenario = scheduled(folder, scheduler, **keys)
    out = folder / f"{scheduler}-{rounds}"
    rootward.emulate(scenario, out, links=Ns3Links(scenario, site.air))
    return Trial(expected, steady_records(out))


def measure(site: Site, folder: Path) -> dict[str, Trial]:
    """A baseline that is the same as the plan is left out."""
    calibrate(site, folder)
    print(heading(folder), flush=True)
    plan = rootward.plan(scenario_of(folder, scheduler=PLAN), folder / f"{PLAN}.csv")
    judged, forecasts, trials = judged_scheduler(site.name), {PLAN: plan.forecast}, {}
    for name in BASELINES:
        if name == judged or prepare(scheduled(folder, name)).plan != plan.roles:
            forecasts[name] = predict(folder, name)
    rounds = SMALL_ROUNDS if site.load == "small" else ROUNDS
    for name, expected in forecasts.items():
        trial = None
        if name != judged and expected.p50_s > PLAINLY_SLOWER * plan.forecast.p50_s:
            trial = run_trial(site, folder, name, expected, FEW_ROUNDS)
        if name == PLAN != judged and "hold-all" not in forecasts:
            # The plan is `hold-all`, and its only rival sends every reading.
            trial = run_trial(site, folder, name, expected, FEW_ROUNDS)
        elif not trial or min(trial.latencies) < PLAINLY_SLOWER * trials[PLAN].median_s:
            trial = run_trial(site, folder, name, expected, rounds)
        trials[name] = trial
        print_trial(site.name, name, trial)
    is_close = PLAINLY_SLOWER * trials[PLAN].median_s > trials[judged].median_s
    if is_close and len(trials[PLAN].records) < rounds:
        # A run's first rounds also carry its set-up, so they cannot show that a plan is slower.
        trials[PLAN] = run_trial(site, folder, PLAN, plan.forecast, rounds)
        print_trial(site.name, PLAN, trials[PLAN])
    return trials


def print_trial(site_name: str, scheduler: str, trial: Trial) -> None:
    mark = "*" if scheduler == judged_scheduler(site_name) else " "
    print(f" {mark}{scheduler:<10} {trial}", flush=True)


def score(folder: Path) -> dict[str, Trial]:
    """The present model's forecasts for the plans that were run."""
    print(heading(folder), flush=True)
    trials = {}
    for name in (PLAN, *BASELINES):
        if runs := [steady_records(run) for run in folder.glob(f"{name}-*")]:
            trials[name] = Trial(predict(folder, name), max(runs, key=len))
            print_trial(folder.name, name, trials[name])
    return trials


def heading(folder: Path) -> str:
    scenario = scenario_of(folder)
    network, keys = rootward.load_network(scenario), scenario.network
    return (
        f"{folder.name}: {len(network)} nodes, {max(network.depth)} deep, {keys.link_rate}, "
        f"{keys.units} readings, {scenario.job.reducer}"
    )


def pass_judgement(targets: Targets, sites: dict[str, dict[str, Trial]]) -> None:
    trials = [site[judged_scheduler(name)] for name, site in sites.items()]
    errors, rounds = [abs(each.error) for each in trials], sum(len(t.records) for t in trials)
    within = sum(each.within(each.forecast.p99_s) for each in trials)
    slack = geometric_mean(each.forecast.p99_s / each.slowest_s for each in trials)
    plan = max(map(over_best_baseline, sites.values()))
    print(f"{len(sites)} sites, {rounds} steady rounds of the plans marked *")
    targets.at_most("  error of the median, in the median", median(errors), 10, "%")
    targets.at_most("  error of the median, at worst", max(errors), 100 * RADIO_ERROR, "%")
    targets.at_least("  rounds within the predicted p99", 100 * within / rounds, 95, "%")
    targets.at_most("  predicted p99 over the slowest round, geometric mean", slack, 2)
    targets.at_most("  the plan over the best baseline, worst", plan, 1.15)
    judge_verdicts(targets, trials)


def over_best_baseline(site: dict[str, Trial]) -> float:
    return site[PLAN].median_s / min(site.get(name, site[PLAN]).median_s for name in BASELINES)


def judge_verdicts(targets: Targets, trials: list[Trial]) -> None:
    """Twenty rounds cannot show 99%, so a verdict is wrong only where they plainly gainsay it."""
    hopeful = fearful = undecided = 0
    for trial in trials:
        for deadline_s in (factor * trial.median_s for factor in DEADLINES):
            said = verdict(trial.forecast.p99_s, deadline_s, trial.forecast.model_error)
            late = len(trial.records) - trial.within(deadline_s)
            hopeful += said == MEETS and late > 1
            fearful += said == MISSES and late == 0
            undecided += said == TOO_CLOSE
    targets.at_most("  deadlines said to be met, but two or more rounds were late", hopeful, 0)
    for what, count in (
        ("said to be missed, but no round was late", fearful),
        ("too close to call", undecided),
    ):
        targets.note(f"  deadlines {what}", 100 * count / len(trials) / len(DEADLINES), "%")


def time_planning(targets: Targets, folder: Path) -> None:
    """The sites before it have compiled the planner."""
    began = time.monotonic()
    rootward.plan(scenario_of(folder, scheduler=PLAN, deadline="2s"))
    targets.at_most("  planning a field of 50 nodes", time.monotonic() - began, 30, "s")


def is_chosen(name: str, wanted: list[str] | None) -> bool:
    return not wanted or any(set(each.split("-")) <= set(name.split("-")) for each in wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=29, help="of the sites")
    choice = f"such as grid-b-raw, line, g-large or {FIFTY}; default: all"
    parser.add_argument("--site", action="append", help=choice)
    parser.add_argument("--save", type=Path, help="a folder for the sites' measurements")
    parser.add_argument("--score", type=Path, help="a folder that --save has filled")
    options = parser.parse_args()
    logging.getLogger("rootward").setLevel(logging.ERROR)
    source = options.score or f"seed {options.seed}"
    targets = Targets(f"Radios, {source}: predicted for measured")
    with tempfile.TemporaryDirectory() as scratch:
        saved = options.score or options.save or Path(scratch)
        if options.score:
            folders = sorted(each.parent for each in saved.glob(f"*/{PLAN}-*"))
            sites = {f.name: score(f) for f in folders if is_chosen(f.name, options.site)}
        else:
            skip_without_namespaces()
            if reason := why_no_ns3():
                print(f"skipped: {reason}")
                sys.exit()
            chosen = [s for s in draw_sites(options.seed) if is_chosen(s.name, options.site)]
            sites = {site.name: measure(site, saved / site.name) for site in chosen}
            if is_chosen(FIFTY, options.site):
                calibrate(draw_site(options.seed, "field", "b", "large", 50), saved / FIFTY)
        if sites:
            pass_judgement(targets, sites)
        if is_chosen(FIFTY, options.site) and (saved / FIFTY).exists():
            time_planning(targets, saved / FIFTY)
    targets.exit()


if __name__ == "__main__":
    main()
