"""Reads what each of several jobs names, on the one network that they share."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from basestation.common.notices import notices_once
from basestation.common.text import listed
from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.costs.samples import Sample, states_units, take_sample
from basestation.planning.inputs import Inputs, for_planning, load_inputs
from basestation.planning.physical.hardware import is_physical
from basestation.scenario.job_list import alone, check_jobs
from basestation.scenario.keys import NamedJob, Scenario
from basestation.scenario.loading import override
from node_agent.errors import BadInput


class JointInputs(NamedTuple):
    """`network` is the scenario's own, and each job's model has it with that job's units."""

    network: Network
    jobs: list[Inputs]


@contextlib.contextmanager
def naming(job: NamedJob) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"job {job.name!r}: {error}") from None


def load_jobs(scenario: Scenario) -> JointInputs:
    check_jobs(scenario)
    network, jobs = for_planning(load_network(scenario), scenario), list[Inputs]()
    if network.trigger or network.flush:
        raise BadInput("[[jobs]] several jobs cannot have a node table's trigger or flush column")
    given, names = [name for name, _ in network.job_roles], [job.name for job in scenario.jobs]
    differ = sorted(map(str.casefold, given)) != sorted(map(str.casefold, names))
    if given and differ and scenario.schedule.scheduler in (None, "given"):
        raise BadInput(
            f"{scenario.network.file} has roles for the jobs {listed(given)}, but the scenario's "
            f"are {listed(names)}; plan again, or name a scheduler"
        )
    for job in scenario.jobs:
        with naming(job):
            jobs.append(load_inputs(alone(scenario, job), network_of(scenario, job, network)))
    return JointInputs(network, jobs)


def network_of(scenario: Scenario, job: NamedJob, network: Network) -> Network:
    """The network as that job meets it. Without its mesh, no scheduler can change the tree."""
    # The physical model has the job's bytes, and would take a greater t_n for a lossy link.
    t_d = 1.0 if is_physical(alone(scenario, job)) else job.get("t_d") or 1.0
    units = job.get("units")
    by_job = {name.casefold(): roles for name, roles in network.job_roles}
    roles = dict(by_job.get(job.name.casefold(), ()))
    return replace(
        network,
        t_n=tuple(t_n * t_d for t_n in network.t_n),
        units=network.units if units is None else (units,) * len(network),
        roles=tuple(roles[node] for node in network.ids) if roles else network.roles,
        job_roles=(),
        mesh=(),
    )


def sample_of(scenario: Scenario, job: NamedJob) -> Sample:
    with naming(job):
        return take_sample(override(alone(scenario, job), units=job.get("units")), job.channel)


def with_sensed_units(scenario: Scenario) -> Scenario:
    """A live sensor is called for each job whose units the user has not given."""
    check_jobs(scenario)
    if scenario.readings.sensor is None or states_units(scenario, load_network(scenario)):
        return scenario
    jobs = (
        job.changed(**sample_of(scenario, job).keys) if job.get("units") is None else job
        for job in scenario.jobs
    )
    return replace(scenario, jobs=tuple(jobs))


@notices_once()
def check_jobs_calibrated(scenario: Scenario, inputs: JointInputs, measuring: bool) -> None:
    for job, own in zip(scenario.jobs, inputs.jobs, strict=True):
        with naming(job):
            check_calibrated(alone(scenario, job), own, measuring=measuring)
