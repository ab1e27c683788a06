"""A whole run in virtual time, with the records that real agents would give."""

from collections.abc import Callable
from pathlib import Path

from basestation.common.notices import notices_once
from basestation.planning.prepared import PreparedRun, prepare
from basestation.rounds.virtual_rounds import virtual_rounds
from basestation.runlog.folder import Run, open_folder
from basestation.runlog.logfile import Record
from basestation.runlog.records import make_trace
from basestation.scenario.job_list import naming, own_reducers
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_service
from basestation.scenario.unused import note_unused
from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.work import WorkFailed
from node_agent.readings.synthetic import synthetic_readings
from node_agent.reducers.aggregator import Aggregator, own_copy
from node_agent.reducers.process import perform


@notices_once()
def simulate(
    scenario: Scenario,
    out: Path | str | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Run:
    """Run the scenario's rounds on the simulator, into a new run folder.

    A live sensor is planned for as its service would run it, and gives way to synthetic readings.
    """
    prepared = prepare(as_service(scenario))
    note_unused("simulation", [scenario], prepared.scenario.schedule.scheduler)
    for job in prepared.config.jobs:
        # A reducer that cannot be loaded is refused before there is a folder.
        Aggregator(job.reducer, own_copy(own_reducers(scenario), job.reducer))
    if scenario.readings.sensor:
        _check_synthetic(prepared)
    rounds = virtual_rounds(prepared, with_readings=True)
    with open_folder(out, prepared, "simulated") as folder:
        for record, schedule, reports in rounds:
            line = record.as_json()
            folder.latency.append(line)
            if reports:
                ids = schedule.model.network.ids
                by_node = zip(*(job.roles for job in schedule.plan.jobs), strict=True)
                roles = dict(zip(ids, by_node, strict=True))
                traced = dict(zip(ids, reports, strict=True))
                trace = make_trace(record, schedule.model.timing, schedule, roles, traced)
                folder.traces.append(trace.as_json())
            on_record(line)
    return Run(folder.path)


def _check_synthetic(prepared: PreparedRun) -> None:
    """A user's reducer may need the lists or the text that only its sensor gives."""
    references, model = own_reducers(prepared.scenario), prepared.model
    node = model.network.ids[0]
    for job, params in zip(prepared.config.jobs, model.params, strict=True):
        if not job.reducer.digest:
            continue
        one = params[0]._replace(units=1)
        readings = synthetic_readings(one, 1, job.reducer, node, job.node_groups)
        try:
            perform(references, job.reducer, "reduce", [Chunk.raw(readings)])
        except WorkFailed as error:
            with naming(job.name):
                raise BadInput(
                    "a simulation has plain numbers in place of the sensor's readings, and on "
                    f"those {error}; give it real ones with --readings, from a file of "
                    "`rootward samples`, or use `rootward emulate` or `rootward plan`"
                ) from None
