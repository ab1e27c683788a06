"""From runs to the scenario and the node table that fit them. See docs/calibration.md."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from basestation.calibration.fitting import changes, latencies, tcp
from basestation.calibration.fitting.changes import Change
from basestation.calibration.fitting.draft import Draft
from basestation.calibration.fitting.evidence import Evidence, Stretch, job_marks, load_evidence
from basestation.calibration.fitting.links import fit_links, with_likeliest_rate
from basestation.calibration.fitting.nodes import fit_nodes
from basestation.calibration.fitting.sizes import fit_sizes, fit_units
from basestation.common.notices import notices_once
from basestation.common.text import counted
from basestation.display.notebook import Rows, tabular
from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.planning.physical.standards import FRAME_HEADERS, MSS
from basestation.scenario.keys import HARDWARE_KEYS, KEYS, Scenario
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_NODES = 1000
_LISTED = 8
# A token bucket holds at least one full frame.
_LEAST_BURST = MSS + FRAME_HEADERS
# A fit that is further off than this share has not found what decides the rounds.
_POOR, _WORSE = 0.25, 0.05
# A run has copies of these, and the user would go on editing the originals.
_FILES = "reducer", "readings", "sensor"
_KEPT_TABLES = "schedule", "energy", "outputs"


@tabular
class Fit(NamedTuple):
    """`network` is the node table of `scenario`. The largest `changes` come first.

    The errors are medians over the rounds that were held back, as shares of their latencies.
    """

    scenario: Scenario
    network: Network
    changes: list[Change]
    not_shown: list[str]
    fitted_rounds: int
    traces: int
    faulty_rounds: int
    held_back_rounds: int
    error_before: float | None
    error: float | None

    def as_json(self) -> dict[str, Any]:
        facts = self._asdict() | {"changes": [change._asdict() for change in self.changes]}
        del facts["scenario"], facts["network"]
        return facts | {"round_spread": self.scenario.network.round_spread}

    def _parts_(self) -> dict[str, object]:
        return self.as_json() | {"changes": Rows(self.changes, columns=("text",))}


def starting_point(runs: Sequence[Path | str], given: Scenario) -> Evidence:
    """The runs' own scenario, with what the user has `given` of devices, schedule and outputs."""
    evidence = load_evidence(runs)
    start = evidence.start
    if not 2 <= len(start.network) <= MAX_NODES:
        raise BadInput(f"a fit takes from 2 to {MAX_NODES:,} nodes, not {len(start.network):,}")
    if given.is_measured and job_marks(given) != job_marks(start.scenario):
        raise BadInput("the scenario has other jobs than the run; leave it out, to use the run's")
    keys, passed_over = {}, []
    for key in KEYS:
        name, value = key.flags[0], key.value_in(given)
        if name not in given.explicit or value == key.value_in(start.scenario):
            continue
        is_kept = key.table in _KEPT_TABLES or name in HARDWARE_KEYS
        if is_kept or (given.is_measured and name in _FILES):
            keys[name] = dict(value) if name == "parameters" else value
        elif key.table in ("job", "readings") or name == "units":
            passed_over.append(name)
    if passed_over:
        log.warning(f"the run has its own {', '.join(passed_over)}, so yours are not used")
    start = start.with_keys(**keys)
    for at, job in enumerate(given.jobs if given.is_measured else ()):
        start = start.with_job(at, reducer=job.get("reducer"))
    return evidence._replace(start=start)


def fit(evidence: Evidence) -> Fit:
    """Sizes and speeds can be read off the traces. Links are then fitted by simulating."""
    start, stretches = evidence.start, evidence.stretches
    traces = [trace for each in stretches for trace in each.traces]
    others = [trace for each in stretches for trace in each.others]
    counts = tcp.counts_by_node([*others, *traces])
    lost = tcp.losses(start, tcp.counts_by_node(evidence.tcp_traces))

    draft = fit_sizes(fit_units(start, stretches[-1].load.units), [*others, *traces])
    nodes = fit_nodes(draft.with_keys(round_spread=0), traces, others)
    lossy = tcp.with_losses(nodes.draft, lost)
    links = fit_links(lossy, stretches, counts)
    if links.shown and tcp.shows_a_shaper(links.draft, counts):
        links = fit_links(lossy.with_keys(link_burst=_LEAST_BURST), stretches, counts)
    draft = latencies.match_latencies(links.draft, stretches, bool(links.shown))
    if start.hardware.shared and not links.own:
        draft = _settle_radios(draft, lossy, stretches, counts)
    elif start.hardware.shared:
        draft = _at_standard_rate(draft, lossy, stretches, counts)
    draft = draft.with_keys(round_spread=latencies.round_spread(draft, stretches))

    found = [
        *changes.link_changes(start, draft, links.own, lost),
        *changes.node_changes(start, draft, nodes.own),
        *changes.job_changes(start, draft, stretches[-1].load.units),
    ]
    ids = start.network.ids
    not_shown = [
        *changes.not_shown(ids, "the speed of", "no reduce was traced", nodes.shown),
        *changes.not_shown(ids, "the rate of the link from", "too few bytes", links.shown),
        *changes.not_shown(ids, "the delay and loss of the link from", "no TCP counts", counts),
        *links.doubts,
    ]
    if not any(entry.sizes for trace in traces for entry in trace.nodes):
        not_shown.append("the bytes of readings and partials (the traces are of an older release)")
    error = latencies.held_back_error(draft, stretches)
    return Fit(
        *_for_planning(draft, evidence),
        changes=changes.ranked(found),
        not_shown=not_shown,
        fitted_rounds=sum(len(each.fitted_s) for each in stretches),
        traces=len(traces) + len(others),
        faulty_rounds=evidence.faulty_rounds,
        held_back_rounds=sum(len(each.held_back_s) for each in stretches),
        error_before=latencies.held_back_error(start, stretches),
        error=error,
    )


def _settle_radios(
    draft: Draft, told: Draft, stretches: list[Stretch], counts: tcp.Counts
) -> Draft:
    """Radios stay as they were `told`, unless the rounds speak against that."""
    unchanged = tcp.fit_delays(draft.with_cells(t_n=told.network.t_n), counts)
    if latencies.are_alike(draft, unchanged, stretches):
        return latencies.match_latencies(unchanged, stretches, links_shown=False)
    return _at_standard_rate(draft, told, stretches, counts)


def _at_standard_rate(
    draft: Draft, told: Draft, stretches: list[Stretch], counts: tcp.Counts
) -> Draft:
    at_rate = with_likeliest_rate(draft, told, stretches)
    if at_rate is draft:
        return draft
    return latencies.match_latencies(tcp.fit_delays(at_rate, counts), stretches, links_shown=True)


def _for_planning(draft: Draft, evidence: Evidence) -> Draft:
    """Without what the run added to the user's network: its plan, and `deploy`'s brokers."""
    scenario, network = draft
    history = evidence.histories[-1]
    assert history.scenario is not None
    network = replace(network, given=())
    if history.kind != "basestation" or scenario.run.names_broker:
        return Draft(scenario, network)
    with notices_once(logging.CRITICAL), contextlib.suppress(BadInput):
        if load_network(history.scenario).brokers:
            return Draft(scenario, network)
    if network.brokers or max(network.depth) < 2:
        scenario = replace(scenario, run=replace(scenario.run, hop_brokers=None))
    return Draft(scenario, replace(network, brokers=None))


def with_schedule(done: Fit, given: Scenario | None) -> Fit:
    """A run's scheduler may have been chosen only to show the rates, so it is never handed on.

    The schedule is the `given` scenario's, with any roles in its node table, or else the run's.
    """
    scenario, network = done.scenario, done.network
    schedule = replace(scenario.schedule, scheduler=None, parameters=None, coverage=None)
    if given is not None:
        schedule = given.schedule
        if schedule.named_scheduler in (None, "given"):
            network = replace(network, given=_roles_in(given, network).given)
    names = {key.flags[0] for key in KEYS if key.table == "schedule"}
    scenario = replace(scenario, schedule=schedule, explicit=scenario.explicit - names)
    return done._replace(scenario=scenario, network=network)


def _roles_in(given: Scenario, fitted: Network) -> Network:
    """The user's network if it has roles for the fitted tree, and else the fitted one."""
    if not given.network.file:
        return fitted
    with notices_once(logging.CRITICAL), contextlib.suppress(BadInput):
        own = load_network(given)
        if (own.ids, own.parent) == (fitted.ids, fitted.parent):
            return own
    if given.schedule.scheduler == "given":
        raise BadInput(f"{given.network.file} has no roles for the run's tree; fit a run of it")
    return fitted


def describe(done: Fit) -> Iterator[str]:
    faulty = f" Left out {counted(done.faulty_rounds, 'round')} with a fault."
    used = f"Fitted {counted(done.fitted_rounds, 'round')} and {counted(done.traces, 'trace')}."
    yield used + (faulty if done.faulty_rounds else "")
    yield "What changed most:" if done.changes else "Nothing changed by more than a tenth."
    yield from (f"  {change.text}" for change in done.changes[:_LISTED])
    if len(done.changes) > _LISTED:
        yield f"  and {len(done.changes) - _LISTED} more, which --json lists"
    if done.not_shown:
        yield "Not shown by the run, so these keep their old values or follow the others:"
        yield from (f"  {text}" for text in done.not_shown)
    if done.error is None or done.error_before is None:
        yield "No round could be held back to check the fit."
        return
    yield (
        f"On {counted(done.held_back_rounds, 'round')} held back, the prediction is "
        f"{done.error:.1%} off in the median; before, it was {done.error_before:.1%} off."
    )
    if done.error > done.error_before + _WORSE:
        yield "The fit does worse there than the old scenario, so fit a longer run before using it."
    elif done.error > _POOR:
        yield "Unless rounds vary that much, check `medium`, and whether the site has changed."
