"""A whole run in virtual time, with the records that real agents would give."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.common.notices import notices_once
from basestation.network.adoption import STRANDED
from basestation.planning.joint.prepared import JointRun
from basestation.planning.joint.simulator import simulate_jobs
from basestation.planning.prepared import PreparedRun, prepare, with_units
from basestation.planning.simulator import ReduceFailed, Simulated, simulate_round
from basestation.planning.sizing.usage import usage_in_round
from basestation.protocol.round import RoundResult
from basestation.rounds.virtual_faults import SimulatedRound, VirtualRun, note_unsimulated
from basestation.runlog.folder import Run, RunFolder, open_folder
from basestation.runlog.job_records import by_job, name_roles
from basestation.runlog.logfile import Record
from basestation.runlog.records import check_timed, is_on_time, make_record, make_trace
from basestation.scenario.keys import Scenario
from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.work import Read, WorkFailed
from node_agent.protocol.attempt import RootResult
from node_agent.readings.channels import stored_by_job
from node_agent.readings.synthetic import synthetic_readings
from node_agent.readings.values import checked
from node_agent.reducers.aggregator import Aggregator
from node_agent.reducers.grouped import TOO_MANY_GROUPS
from node_agent.reducers.process import perform
from node_agent.runtime import usercode


@notices_once()
def simulate(
    scenario: Scenario,
    out: Path | str | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Run:
    """Run the scenario's rounds on the simulator, into a new run folder."""
    if scenario.readings.sensor:
        raise BadInput("[readings] a live sensor cannot be simulated; use `plan` or `emulate`")
    if scenario.jobs and scenario.faults:
        raise BadInput("[[jobs]] faults cannot be simulated with several jobs; use `emulate`")
    note_unsimulated(scenario, "`emulate`")
    prepared = prepare(scenario)
    check_timed(prepared)
    if isinstance(prepared, JointRun):
        return _simulate_jobs(prepared, out, on_record)
    reducer, run = Aggregator(prepared.reducer, prepared.own_reducer), VirtualRun(prepared)
    with open_folder(out, prepared, "simulated") as folder:
        for number in range(1, int(prepared.rounds()) + 1):
            on_record(_round(prepared, reducer, number, run.round(number), folder))
    return Run(folder.path)


def _round(
    prepared: PreparedRun, reducer: Aggregator, number: int, met: SimulatedRound, folder: RunFolder
) -> Record:
    round_result, done = _attempt(prepared, reducer, number, met, check=False)
    if round_result.error and round_result.error != TOO_MANY_GROUPS:
        # As on real agents, a second attempt leaves out the readings that the reducer cannot take.
        again = _attempt(prepared, reducer, number, met, check=True)
        if again[0].error or again[1].tally.readings:
            round_result, done = again
    root_result, network, step_ms = (
        round_result.root_result,
        round_result.network,
        prepared.scenario.run.step_ms,
    )
    predicted = done.steps if met.predicted_steps is None else met.predicted_steps
    record = make_record(prepared, number, round_result, predicted, step_ms)
    record.latency_s, record.replanned = None, met.replanned
    record.hints += met.hints
    record.faults = tuple(fault.as_table() for fault in met.faults)
    if root_result and met.steps is not None:
        # Under faults the prediction may be wrong, so it cannot stand for the latency.
        record.latency_steps = done.steps
    if usage := usage_in_round(prepared.scenario, met.model, met.roles, number):
        record = replace(record, **usage._asdict())
    record.on_time = is_on_time(prepared, record)
    folder.latency.append(line := record.as_json())
    if root_result:
        roles = dict(zip(network.ids, met.roles, strict=True))
        reports = dict(zip(network.ids, done.reports, strict=True))
        timing = "real" if prepared.model.hardware else "paced"
        folder.traces.append(make_trace(record, timing, network, roles, reports).as_json())
    return line


def _simulate_jobs(
    run: JointRun, out: Path | str | None, on_record: Callable[[Record], None]
) -> Run:
    for job in run.jobs:
        # A reducer that cannot be loaded is refused before there is a folder.
        Aggregator(job.reducer, job.own_reducer)
    with open_folder(out, run, "simulated") as folder:
        for number in range(1, int(run.rounds()) + 1):
            on_record(_joint_round(run, number, folder))
    return Run(folder.path)


def _joint_round(run: JointRun, number: int, folder: RunFolder) -> Record:
    network, held = run.model.network, {}
    for node, jobs in run.job_roles.items():
        shard = run.table.by_node.get(node, {}).get(number) if run.table else None
        held[node] = stored_by_job(Read(run.config, jobs[0].params, 0, number, jobs=jobs), shard)

    def perform_for(at: int, step: str, argument: Any) -> Any:
        return perform(run.own_reducer, run.jobs[at].reducer, step, argument)

    done = simulate_jobs(network, run.roles_in(number), number, (perform_for, held))
    if run.model.hardware:
        # The physical model follows sizes only, so the results stay those from above.
        sized = run.simulated(number)
        tally = done.tally._replace(messages=sized.tally.messages, size=sized.tally.size)
        done = done._replace(ticks=sized.ticks, tally=tally, reports=sized.reports)
    root_result = RootResult(0, done.result, done.tally.readings, done.tally, done.ticks)
    round_result = RoundResult(root_result, None, network, 0, 1, {})
    record = make_record(run, number, round_result, done.steps, run.scenario.run.step_ms)
    if usage := run.usage(number):
        record = replace(record, **usage._asdict())
    record = by_job(replace(record, latency_s=None), run)
    record.on_time = is_on_time(run, record)
    folder.latency.append(line := record.as_json())
    if record.status != "failed":
        roles = dict(zip(network.ids, run.roles, strict=True))
        reports = dict(zip(network.ids, done.reports, strict=True))
        trace = make_trace(
            record, "real" if run.model.hardware else "paced", network, roles, reports
        )
        name_roles(trace, run)
        folder.traces.append(trace.as_json())
    return line


def _attempt(
    prepared: PreparedRun, reducer: Aggregator, number: int, met: SimulatedRound, check: bool
) -> tuple[RoundResult, Simulated]:
    ids = met.model.network.ids
    if prepared.table:
        readings = [prepared.table.by_node.get(node, {}).get(number, []) for node in ids]
    else:
        readings = [
            synthetic_readings(params, number, prepared.reducer) for params in met.model.node_params
        ]
    refused = dict.fromkeys(met.stranded, STRANDED)
    for i, node in enumerate(ids):
        try:
            if prepared.table:
                checked(prepared.reducer, readings[i])
            if check and readings[i]:
                perform(prepared.own_reducer, prepared.reducer, "reduce", [Chunk.raw(readings[i])])
        except WorkFailed as refusal:
            refused[node], readings[i] = str(refusal), []
    model = with_units(met.model, dict(zip(ids, map(len, readings), strict=True)))
    try:
        done = simulate_round(model, met.roles, number, (reducer, readings))
        root_result, error = (
            RootResult(0, done.result, done.tally.readings, done.tally, done.ticks),
            None,
        )
    except ReduceFailed as failure:
        done, root_result = simulate_round(model, met.roles, number), None
        cause = failure.__cause__ or failure
        error = f"node {failure.args[0]!r}: the reducer raised {usercode.describe(cause)}"
        error = TOO_MANY_GROUPS if error.endswith(TOO_MANY_GROUPS) else error
    return RoundResult(root_result, error, model.network, 0, met.attempts + check, refused), done
