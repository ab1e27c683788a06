"""Chooses the rounds and traces of runs that a fit may learn from, and those that it holds back."""

import contextlib
import logging
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from basestation.calibration.fitting.draft import Draft, Load, Units
from basestation.common.notices import notices_once
from basestation.common.text import counted, listed
from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.planning.inputs import load_inputs
from basestation.reports.explain.replay import tells_jobs_apart, traced_plan, traced_units
from basestation.runlog.history import History, load_history
from basestation.runlog.schema import HOST_LIMIT, Round
from basestation.runlog.stored_stages import PLAN, SCENARIO
from basestation.runlog.traces import Trace, load_trace
from basestation.scenario.job_list import alone, each_job
from basestation.scenario.keys import HARDWARE_KEYS, KEYS, NetworkKeys, Scenario
from basestation.scenario.loading import on_real_hosts, override
from node_agent.errors import BadInput

# These first rounds carry a run's set-up, and the protocol's windows still grow in them.
SET_UP_ROUNDS = 2
FEWEST_ROUNDS = 4
_HELD_BACK_ONE_IN = 4
# A site changes, so a long run's latest rounds count.
_LATEST_ROUNDS, _LATEST_TRACES, _LATEST_PLANS = 1000, 12, 3
_OF_DEVICES = (*HARDWARE_KEYS, "c_n", "c_r", "t_n", "units", "jitter", "round_spread", "link_burst")


@dataclass
class Stretch:
    """Rounds of one run with one plan. `others` are traces of rounds that began otherwise."""

    load: Load
    traces: list[Trace]
    others: list[Trace]
    fitted_s: list[float]
    held_back_s: list[float] = field(default_factory=list)


class Evidence(NamedTuple):
    """`start` is the scenario to begin from, with the brokers that the run really had.

    `tcp_traces` have counts that no fault has added to.
    """

    start: Draft
    stretches: list[Stretch]
    tcp_traces: list[Trace]
    faulty_rounds: int
    histories: list[History]


def load_evidence(runs: Sequence[Path | str]) -> Evidence:
    paths = {Path(run).resolve(): run for run in runs}
    histories = [_last_stage(load_history(run)) for run in paths.values()]
    starts = list(map(_start_of, histories))
    for history, start in zip(histories, starts, strict=True):
        _check_alike(history, start, histories[-1], starts[-1])
    stretches, tcp_traces, faulty = [], [], 0
    for history, start in zip(histories, starts, strict=True):
        sound = [_is_sound(record, start.network) for record in history.rounds]
        faulty += sound.count(False)
        own = list(_stretches(history, start, sound))[-_LATEST_PLANS:]
        stretches += own
        first_fault = next((r.number for r in history.rounds if r.faults or r.attempts > 1), None)
        traces = (trace for each in own for trace in (*each.others, *each.traces))
        tcp_traces += [t for t in traces if first_fault is None or t.record.number < first_fault]
    _check_enough(histories, stretches, faulty)
    return Evidence(starts[-1], stretches, tcp_traces, faulty, histories)


def _last_stage(history: History) -> History:
    """A service's folder has the scenario of the rounds since its last change."""
    first = history.stages[-1].round if history.stages else 0
    return replace(history, rounds=[record for record in history.rounds if record.number >= first])


def _start_of(history: History) -> Draft:
    scenario, name = history.scenario, history.name
    if scenario is None or history.folder is None or not (history.folder / PLAN).exists():
        raise BadInput(f"{name} lacks its {SCENARIO} or {PLAN}; give the run's whole folder")
    if history.rounds and not history.measured:
        raise BadInput(f"{name} was simulated, so it shows only what its scenario says already")
    if scenario.run.timing != "real":
        raise BadInput(
            f"{name} has {scenario.run.timing} timing, in which agents sleep by the model; "
            "give a run with real timing, such as one on shaped links or on your hosts"
        )
    if not scenario.is_measured:
        raise BadInput(
            f"{name} has no measured costs to correct; run `rootward calibrate` with a guess at "
            "--link-rate, run the scenario that it writes, and give that run"
        )
    keys = NetworkKeys(**{name: getattr(scenario.network, name) for name in _OF_DEVICES})
    on_plan = replace(scenario, network=replace(keys, file=history.folder / PLAN))
    with notices_once(logging.CRITICAL):
        network = load_network(on_plan)
        # Who has which groups may stand in files that were not copied with the run.
        with contextlib.suppress(BadInput):
            if any(alone(scenario, job).readings.group for job in each_job(scenario)):
                network = replace(network, groups=load_inputs(on_plan).model.network.groups)
    run = replace(scenario.run, rounds=None)
    scenario = replace(scenario, network=keys, run=run, faults=(), inherited=frozenset())
    chosen = {key.flags[0] for key in KEYS if key.value_in(scenario) != key.default}
    scenario = replace(scenario, explicit=frozenset(chosen - {"timing"}))
    if history.kind == "basestation":
        scenario = on_real_hosts(scenario, hop_brokers=False)
    return Draft(override(scenario), network)


def _check_alike(history: History, start: Draft, last: History, wanted: Draft) -> None:
    def tree(each: Draft) -> object:
        return each.network.ids, each.network.parent

    def links(each: Draft) -> object:
        hardware, nodes = each.hardware, range(len(each.network))
        return hardware.emulated, [hardware.is_direct(each.network, i) for i in nodes]

    def jobs(each: Draft) -> object:
        return job_marks(each.scenario)

    for what, of in ("another tree", tree), ("other links or brokers", links), ("other jobs", jobs):
        if of(start) != of(wanted):
            raise BadInput(f"{history.name} has {what} than {last.name}; fit them one at a time")


def job_marks(scenario: Scenario) -> list[object]:
    """Equal for scenarios whose jobs cost the same."""
    own = [(job.name, alone(scenario, job).job) for job in each_job(scenario)]
    return [(name, job.calibrated_for or job.reducer, job.packet) for name, job in own]


def _is_sound(record: Round, network: Network) -> bool:
    """A node that has no path to the root is missing from every round, and that is no fault."""
    has_failed_job = any(job.status == "failed" for job in (record.jobs or {}).values())
    if record.status == "failed" or has_failed_job or record.attempts > 1:
        return False
    lacks_readings = record.incomplete or set(record.missing) - set(network.outside)
    return not (lacks_readings or record.faults or record.recovered)


def _held_up(history: History) -> set[int]:
    """The numbers of the rounds after the set-up in which the emulator's host was the limit."""
    return {
        record.number
        for record in history.rounds
        if record.number > SET_UP_ROUNDS
        and any(hint.startswith(HOST_LIMIT) for hint in history.hints.get(record.round, ()))
    }


def _stretches(history: History, start: Draft, sound: list[bool]) -> Iterator[Stretch]:
    rounds, held_up = history.rounds, _held_up(history)
    begins = [at for at, record in enumerate(rounds) if at == 0 or record.replanned]
    for first, end in zip(begins, [*begins[1:], len(rounds)], strict=False):
        usable = [at for at in range(first, end) if sound[at]][-_LATEST_ROUNDS:]
        steady = [at for at in usable if rounds[at].number > SET_UP_ROUNDS]
        steady = [at for at in steady if rounds[at].number not in held_up]
        held = _held_back(steady, history)
        traced = [at for at in usable if at in history.traces and at not in held]
        loaded = (load_trace(history, at) for at in traced[-_LATEST_TRACES:])
        traces = [trace for trace in loaded if _is_whole(trace, start)]
        if not (traces and steady):
            continue
        # Traces can be so rare that the fit must do with those of other rounds.
        later = [trace for trace in traces if trace.record.number > SET_UP_ROUNDS] or traces
        later = [trace for trace in later if trace.record.number not in held_up] or later
        booked = statistics.mode(trace.booked for trace in reversed(later))
        usual = [trace for trace in later if trace.booked == booked]
        yield Stretch(
            Load(traced_plan(traces[-1], start.scenario), _usual_units(traces, start), booked),
            usual,
            [trace for trace in traces if trace not in usual],
            [float(history.latencies[at]) for at in steady if at not in held],
            [float(history.latencies[at]) for at in sorted(held)],
        )


def _held_back(steady: list[int], history: History) -> set[int]:
    """Rounds from all through the run. Where traces are rare, the fit needs each of them."""
    are_rare = sum(at in history.traces for at in steady) < len(steady) / 2
    chosen = steady[_HELD_BACK_ONE_IN // 2 :: _HELD_BACK_ONE_IN]
    return {at for at in chosen if not (are_rare and at in history.traces)}


def _is_whole(trace: Trace, start: Draft) -> bool:
    same_tree = (trace.tree.ids, trace.tree.parent) == (start.network.ids, start.network.parent)
    return same_tree and tells_jobs_apart(trace, start.scenario)


def _usual_units(traces: list[Trace], start: Draft) -> Units:
    """The rounds of a table differ, and the plan has their mean."""
    if start.scenario.readings.file and not start.scenario.jobs:
        return [start.network.units]
    by_job = zip(*map(traced_units, traces), strict=True)
    return [[round(statistics.median(x)) for x in zip(*job, strict=True)] for job in by_job]


def _check_enough(histories: list[History], stretches: list[Stretch], faulty: int) -> None:
    names = listed(history.name for history in histories)
    logged = sum(len(history.rounds) for history in histories)
    usable = sum(len(each.fitted_s) + len(each.held_back_s) for each in stretches)
    if usable >= FEWEST_ROUNDS:
        return
    held_up = sum(len(_held_up(history)) for history in histories)
    if held_up:
        raise BadInput(
            f"{names}: too few rounds, since {HOST_LIMIT} in {held_up:,} of {logged:,}; "
            "run it for longer, or on a machine that has less to do"
        )
    if not stretches and logged - faulty >= FEWEST_ROUNDS + SET_UP_ROUNDS * len(histories):
        raise BadInput(
            f"{names}: no round without a fault has a trace of the whole tree; "
            "copy traces.jsonl with the run, or let it go on for longer"
        )
    raise BadInput(
        f"{names}: too few rounds. A fit needs {FEWEST_ROUNDS} without a fault, after the first "
        f"{SET_UP_ROUNDS} of a run; there are {counted(logged, 'round')} in all, of which "
        f"{faulty:,} had a fault, a retry or a missing node"
    )
