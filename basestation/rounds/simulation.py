"""A whole run in virtual time, with the records that real agents would give."""

from collections.abc import Callable
from pathlib import Path

from basestation.planning.simulator import FoldFailed, Simulated, simulate_round
from basestation.rounds.coordinator import Verdict
from basestation.rounds.folder import Run, RunFolder, open_folder
from basestation.rounds.logfile import Record
from basestation.rounds.records import make_record, make_trace
from basestation.rounds.setup import Setup, prepare, with_units
from basestation.scenario.faults import note_left_out
from basestation.scenario.keys import Scenario
from node_agent import usercode
from node_agent.attempt import Outcome
from node_agent.buffer import Chunk
from node_agent.errors import BadInput
from node_agent.reducer_process import perform
from node_agent.reducers.folding import Folder
from node_agent.reducers.grouped import TOO_MANY_GROUPS
from node_agent.sensors import checked
from node_agent.synthetic import synthetic_readings
from node_agent.work import WorkFailed


def simulate(
    scenario: Scenario,
    out: Path | str | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Run:
    """Run the scenario's rounds on the simulator, into a new run folder."""
    if scenario.readings.sensor:
        raise BadInput("[readings] a live sensor cannot be simulated; use `plan` or `emulate`")
    note_left_out(scenario.faults)
    setup = prepare(scenario)
    reducer = Folder(setup.reducer, setup.own_reducer)
    with open_folder(out, setup, "simulated") as folder:
        for number in range(1, int(setup.rounds()) + 1):
            on_record(_round(setup, reducer, number, folder))
    return Run(folder.path)


def _round(setup: Setup, reducer: Folder, number: int, folder: RunFolder) -> Record:
    verdict, done = _attempt(setup, reducer, number, check=False)
    if verdict.error and verdict.error != TOO_MANY_GROUPS:
        # As on real agents, a second attempt leaves out the readings that the reducer cannot take.
        again = _attempt(setup, reducer, number, check=True)
        if again[0].error or again[1].tally.readings:
            verdict, done = again
    outcome, network, step_ms = verdict.outcome, verdict.network, setup.scenario.run.step_ms
    record = make_record(setup, number, verdict, done.steps, step_ms) | {"latency_s": None}
    folder.latency.append(record)
    if outcome:
        roles = dict(zip(network.ids, setup.roles, strict=True))
        reports = dict(zip(network.ids, done.reports, strict=True))
        folder.traces.append(make_trace(record, "paced", network, roles, reports))
    return record


def _attempt(setup: Setup, reducer: Folder, number: int, check: bool) -> tuple[Verdict, Simulated]:
    ids = setup.model.network.ids
    if setup.table:
        readings = [setup.table.by_node.get(node, {}).get(number, []) for node in ids]
    else:
        readings = [synthetic_readings(duty, number, setup.reducer) for duty in setup.model.duties]
    refused = {}
    for i, node in enumerate(ids):
        try:
            if setup.table:
                checked(setup.reducer, readings[i])
            if check and readings[i]:
                perform(setup.own_reducer, setup.reducer, "fold", [Chunk.raw(readings[i])])
        except WorkFailed as refusal:
            refused[node], readings[i] = str(refusal), []
    model = with_units(setup.model, dict(zip(ids, map(len, readings), strict=True)))
    try:
        done = simulate_round(model, setup.roles, number, (reducer, readings))
        outcome, error = Outcome(0, done.result, done.tally.readings, done.tally, done.ticks), None
    except FoldFailed as failure:
        done, outcome = simulate_round(model, setup.roles, number), None
        cause = failure.__cause__ or failure
        error = f"node {failure.args[0]!r}: the reducer raised {usercode.describe(cause)}"
        error = TOO_MANY_GROUPS if error.endswith(TOO_MANY_GROUPS) else error
    return Verdict(outcome, error, model.network, 0, 1 + check, refused), done
