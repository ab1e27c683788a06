"""A whole run in virtual time, with the records that real agents would give."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.common.notices import notices_once
from basestation.network.adoption import STRANDED
from basestation.planning.model import Schedule
from basestation.planning.prepared import PreparedRun, prepare
from basestation.planning.simulator import Content, Simulated
from basestation.protocol.round import RoundResult
from basestation.protocol.verdicts import Verdicts
from basestation.rounds.virtual_faults import SimulatedRound, VirtualRun, note_unsimulated
from basestation.runlog.folder import Run, RunFolder, open_folder
from basestation.runlog.logfile import Record
from basestation.runlog.records import check_timed, is_on_time, make_record, make_trace
from basestation.scenario.job_list import own_reducers
from basestation.scenario.keys import Scenario
from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.names import token
from node_agent.model.work import Read, WorkFailed
from node_agent.protocol.attempt import RootResult
from node_agent.readings.source import stored_by_job
from node_agent.reducers.aggregator import Aggregator, own_copy
from node_agent.reducers.process import perform


@notices_once()
def simulate(
    scenario: Scenario,
    out: Path | str | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Run:
    """Run the scenario's rounds on the simulator, into a new run folder."""
    if scenario.readings.sensor:
        raise BadInput("[readings] a live sensor cannot be simulated; use `plan` or `emulate`")
    note_unsimulated(scenario, "`emulate`")
    prepared = prepare(scenario)
    check_timed(prepared)
    for job in prepared.config.jobs:
        # A reducer that cannot be loaded is refused before there is a folder.
        Aggregator(job.reducer, own_copy(own_reducers(scenario), job.reducer))
    run = VirtualRun(prepared)
    with open_folder(out, prepared, "simulated") as folder:
        for number in range(1, int(prepared.rounds()) + 1):
            on_record(_round(prepared, number, run.round(number), folder))
    return Run(folder.path)


def _round(prepared: PreparedRun, number: int, met: SimulatedRound, folder: RunFolder) -> Record:
    model, plan = met.schedule
    tree = model.network
    verdicts, tokens = Verdicts(None), {node: token(node) for node in tree.ids}
    attempts, judged = met.attempts - 1, None
    while judged is None:
        attempts += 1
        done = _attempt(prepared, number, met.schedule, verdicts.suspects)
        judged = verdicts.judge(
            RootResult(0, done.results, done.tally, done.ticks), tokens, attempts
        )
    round_result = RoundResult.of(judged, tree, attempts, dict.fromkeys(met.stranded, STRANDED))
    predicted = done.steps if met.predicted_steps is None else met.predicted_steps
    record = make_record(prepared, number, round_result, predicted, prepared.scenario.run.step_ms)
    record.latency_s, record.replanned = None, met.replanned
    record.hints += met.hints
    record.faults = tuple(fault.as_table() for fault in met.faults)
    if round_result.root_result and met.steps is not None:
        # Under faults the prediction may be wrong, so it cannot stand for the latency.
        record.latency_steps = done.steps
    if usage := model.usage(prepared.scenario, plan, number):
        record = replace(record, **usage._asdict())
    record.on_time = is_on_time(prepared, record)
    folder.latency.append(line := record.as_json())
    if round_result.root_result:
        roles = {node: [job.roles[i] for job in plan.jobs] for i, node in enumerate(tree.ids)}
        reports = dict(zip(tree.ids, done.reports, strict=True))
        folder.traces.append(
            make_trace(record, model.timing, met.schedule, roles, reports).as_json()
        )
    return line


def _attempt(
    prepared: PreparedRun, number: int, schedule: Schedule, check: Iterable[int]
) -> Simulated:
    references = own_reducers(prepared.scenario)

    def perform_for(job: int, step: str, argument: Any) -> Any:
        return perform(references, prepared.config.jobs[job].reducer, step, argument)

    held = {}
    for node, jobs in schedule.parts().items():
        shard = prepared.table.by_node.get(node, {}).get(number) if prepared.table else None
        read = Read(prepared.config, [job.params for job in jobs], number)
        own = held[node] = stored_by_job(read, shard)
        for job in check:
            readings = own[job]
            try:
                if readings and not isinstance(readings, str):
                    perform_for(job, "reduce", [Chunk.raw(readings)])
            except WorkFailed as refusal:
                own[job] = str(refusal)
    return schedule.trace(number, Content(perform_for, held))
