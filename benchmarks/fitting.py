"""Fits one run of a site that its scenario describes wrongly, and then predicts other runs."""

import argparse
import json
import logging
import tempfile
from pathlib import Path
from statistics import fmean, median

import rootward
from basestation.planning.prepared import prepare
from basestation.scenario.keys import Scenario
from benchmarks.targets import Targets
from benchmarks.testbed.hiding import draw_site, hide_truth
from benchmarks.testbed.measuring import (
    BOOKING_PERIOD,
    BOOKING_WARM_UP,
    run_rootward,
    skip_without_namespaces,
    why_no_ns3,
)

FITTED_ROUNDS = 20
# By the kind of links: the sites, the steady rounds of each later run, and the limit in percent.
JUDGES = {"shaped": (8, 3, 5), "ns3": (4, 11, 15)}
_IDLE_S, _DRAWS = 0.05, 100


def predicted_s(scenario: Scenario, is_booked: bool = True) -> float:
    prepared = prepare(scenario)
    scorer = prepared.model.with_booking(is_booked).scorer()
    _, rounds = scorer.predict(prepared.plan, range(1, _DRAWS + 1))
    return median(each.latency_s for each in rounds)


def paced(scenario: Scenario, rounds: int) -> Scenario:
    """As in a deployment, rounds leave so much of their period that they are booked."""
    period = BOOKING_PERIOD * predicted_s(scenario, is_booked=False) + _IDLE_S
    return rootward.override(scenario, rounds=rounds, period=period)


def gather(links: str, number: int, seed: int, folder: Path) -> None:
    """Writes the run to be fitted, and apart from it what the fit is to be judged by."""
    folder.mkdir(parents=True, exist_ok=True)
    site = draw_site(links, number, seed, folder)
    true = rootward.override(site.true, scheduler=site.fitted_plan)
    rootward.emulate(paced(true, FITTED_ROUNDS), folder / "run")
    hide_truth(folder / "run", rootward.override(site.told, scheduler=site.fitted_plan))
    trials = []
    for keys in {"scheduler": site.other_plan}, {"units": 2 * true.network.units}:
        later = paced(rootward.override(true, **keys), BOOKING_WARM_UP + JUDGES[links][1])
        trials.append(
            (keys, [record["latency_s"] for record in run_rootward(later)[BOOKING_WARM_UP:]])
        )
    truth = {"about": site.about, "slow": site.slow, "trials": trials}
    (folder / "truth.json").write_text(json.dumps(truth))


def judge(folder: Path) -> tuple[list[tuple[float, float]], list[bool], int]:
    """The errors in percent before and after; whether each slow part is named; and others named."""
    truth = json.loads((folder / "truth.json").read_text())
    fit = rootward.calibrate(from_runs=folder / "run", out=folder / "fitted.toml")
    told = rootward.load_scenario(folder / "run/scenario.toml", network=folder / "told.csv")
    fitted = rootward.override(fit.scenario, scheduler=told.schedule.scheduler)
    slow = set(map(tuple, truth["slow"]))
    named = {(each.part, each.node) for each in fit.changes if each.stands_out}
    print(f"{truth['about']}\n  slow {sorted(slow)}, named {sorted(named)}")
    errors = []
    for keys, latencies in truth["trials"]:
        measured = median(latencies)
        before, after = (
            100 * (predicted_s(rootward.override(scenario, **keys)) / measured - 1)
            for scenario in (told, fitted)
        )
        print(f"  {keys!s:<28}{measured * 1e3:7.1f} ms{before:+7.0f}% before{after:+7.1f}% after")
        errors.append((abs(before), abs(after)))
    return errors, [each in named for each in slow], len(named - slow)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=24, help="of the sites")
    parser.add_argument("--links", choices=JUDGES, action="append", help="default: both")
    parser.add_argument("--keep", type=Path, help="keeps the runs here, and fits those it finds")
    options, found, wrongly = parser.parse_args(), [], 0
    targets = Targets(f"Fitting, seed {options.seed}")
    skip_without_namespaces()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for links in options.links or JUDGES:
            if links == "ns3" and (reason := why_no_ns3()):
                print(f"ns-3's sites are skipped: {reason}")
                continue
            (sites, _, limit), errors = JUDGES[links], []
            for number in range(sites):
                folder = Path(options.keep or scratch, f"{links}-{options.seed}-{number}")
                if not (folder / "truth.json").exists():
                    gather(links, number, options.seed, folder.absolute())
                own, named, others = judge(folder)
                errors, found, wrongly = errors + own, found + named, wrongly + others
            before, after = zip(*errors, strict=True)
            targets.note(f"{links}: median error before the fit", median(before), "%")
            targets.at_most(f"{links}: median error after it", median(after), limit, "%")
            targets.note(f"{links}: worst error after it", max(after), "%")
    if found:
        targets.at_least("slow links and nodes named", 100 * fmean(found), 90, "%")
        targets.note("others named as slow", wrongly)
    targets.exit()


if __name__ == "__main__":
    main()
