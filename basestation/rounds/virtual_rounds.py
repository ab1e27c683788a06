"""A run's rounds in virtual time, as `simulate`, `compare` and `sweep` all get them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.network.adoption import STRANDED
from basestation.planning.model import Schedule
from basestation.planning.prepared import PreparedRun
from basestation.planning.simulator import Content, Simulated
from basestation.planning.usage import usage_of
from basestation.protocol.round import RoundResult
from basestation.protocol.verdicts import Verdicts
from basestation.rounds.virtual_faults import SimulatedRound, VirtualRun
from basestation.runlog.records import check_timed, is_on_time, make_record
from basestation.runlog.schema import Round
from basestation.scenario.job_list import own_reducers
from node_agent.model.buffer import Chunk
from node_agent.model.names import token
from node_agent.model.work import Read, WorkFailed
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.messages import NodeTrace
from node_agent.readings.source import stored_by_job
from node_agent.reducers.process import perform

_SYNTHETIC = "this result is from synthetic readings, since a simulation does not call the sensor"


class VirtualRound(NamedTuple):
    """`schedule` is that of the last attempt. `reports` go in the order of its tree."""

    record: Round
    schedule: Schedule
    reports: list[NodeTrace]


def virtual_rounds(prepared: PreparedRun, with_readings: bool) -> Iterator[VirtualRound]:
    """What cannot be simulated is refused at once, before the first round is asked for.

    Without readings, rounds have only times and sizes, and neither results nor reports.
    """
    check_timed(prepared)
    run, numbers = VirtualRun(prepared), range(1, int(prepared.rounds()) + 1)
    one_by_one = with_readings or not run.is_steady
    rounds = map(run.round, numbers) if one_by_one else _on_the_kernel(prepared, numbers)
    return (_recorded(prepared, n, met, with_readings) for n, met in enumerate(rounds, 1))


def _on_the_kernel(prepared: PreparedRun, numbers: range) -> Iterator[SimulatedRound]:
    """Rounds that have the same units take one call of the compiled engine."""
    scorer, schedule = prepared.model.scorer(), prepared.schedule
    if prepared.table:
        batches = [
            scorer.with_units(prepared.units(n)).predict(prepared.plan, [n]) for n in numbers
        ]
    else:
        batches = [scorer.predict(prepared.plan, numbers)]
    for latencies, predictions in batches:
        for steps, prediction in itertools.zip_longest(latencies, predictions):
            usage = prediction and usage_of(prepared.scenario, schedule.model.network, [prediction])
            yield SimulatedRound(schedule, predicted_steps=steps, steps=steps, usage=usage)


def _recorded(
    prepared: PreparedRun, number: int, met: SimulatedRound, with_readings: bool
) -> VirtualRound:
    if with_readings:
        record, reports = _reduced(prepared, number, met)
    else:
        record, reports = _timed(prepared, number, met), []
    record.replanned = met.replanned
    record.hints += met.hints
    record.faults = tuple(fault.as_table() for fault in met.faults)
    if met.usage:
        record = replace(record, **met.usage._asdict())
    record.on_time = is_on_time(prepared, record)
    return VirtualRound(record, met.schedule, reports)


def _timed(prepared: PreparedRun, number: int, met: SimulatedRound) -> Round:
    step_ms = prepared.model.step_ms
    return Round(
        round=prepared.label(number),
        status="partial" if _lacks_readings(prepared, number, met.schedule) else "complete",
        attempts=met.attempts,
        latency_steps=met.steps,
        predicted_steps=met.predicted_steps,
        predicted_s=step_ms and (met.predicted_steps or 0) * step_ms / 1000,
        step_ms=step_ms,
    )


def _lacks_readings(prepared: PreparedRun, number: int, schedule: Schedule) -> bool:
    tree = schedule.model.network
    if len(tree) == len(prepared.model.network) and not tree.outside:
        return False
    jobs = prepared.counts_by_job(number)
    if jobs is None:
        # Every node has a live sensor.
        return True
    return any(count for job in jobs for node, count in job.items() if node not in tree.index)


def _reduced(
    prepared: PreparedRun, number: int, met: SimulatedRound
) -> tuple[Round, list[NodeTrace]]:
    """As on real agents, a job that fails gets another attempt."""
    tree = met.schedule.model.network
    verdicts, tokens = Verdicts(None), {node: token(node) for node in tree.ids}
    for attempts in itertools.count(met.attempts):
        done = _attempt(prepared, number, met.schedule, verdicts.suspects)
        root_result = RootResult(0, done.results, done.tally, done.ticks)
        judged = verdicts.judge(root_result, tokens, attempts)
        if judged:
            break
    assert judged is not None
    round_result = RoundResult.of(judged, tree, attempts, dict.fromkeys(met.stranded, STRANDED))
    predicted = done.steps if met.predicted_steps is None else met.predicted_steps
    record = make_record(prepared, number, round_result, predicted, prepared.model.step_ms)
    record.latency_s = None
    if prepared.scenario.readings.sensor:
        record.hints += (_SYNTHETIC,)
    if round_result.root_result and met.steps is not None:
        # Under faults the prediction may be wrong, so it cannot stand for the latency.
        record.latency_steps = done.steps
    return record, done.reports if round_result.root_result else []


def _attempt(
    prepared: PreparedRun, number: int, schedule: Schedule, check: Iterable[int]
) -> Simulated:
    references, table = own_reducers(prepared.scenario), prepared.table
    config = prepared.config._replace(source="table" if table else "synthetic")

    def perform_for(job: int, step: str, argument: Any) -> Any:
        return perform(references, config.jobs[job].reducer, step, argument)

    held, model = {}, schedule.model
    for node, *params in zip(model.network.ids, *model.params, strict=True):
        shard = table.by_node.get(node, {}).get(number) if table else None
        read = Read(config, params, number)
        own = held[node] = stored_by_job(node, read, shard)
        for job in check:
            readings = own[job]
            try:
                if readings and not isinstance(readings, str):
                    perform_for(job, "reduce", [Chunk.raw(readings)])
            except WorkFailed as refusal:
                own[job] = str(refusal)
    return schedule.trace(number, Content(perform_for, held))
