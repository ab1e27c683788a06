"""From measurements on real hosts to a node table, and a scenario that uses it."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from basestation.calibration import saving
from basestation.calibration.calibrate import by_name, calibrated
from basestation.calibration.goodput import goodput, rate_for, slowness_for, transfer_s
from basestation.network.loader import load_network
from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.costs.samples import (
    group_keys,
    measuring_task,
    sample_round,
    states_units,
)
from basestation.planning.inputs import Inputs, build_model, load_inputs
from basestation.planning.physical.standards import SEPARATE
from basestation.planning.prepared import PreparedRun
from basestation.rounds.printing import printable
from basestation.scenario.job_list import all_have_units, alone, each_job
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.scenario.loading import override
from deploy.calibrate.measure import Measurements, measure_hosts
from deploy.hosts.placement import Placement, place
from deploy.hosts.site import Site
from node_agent.errors import BadInput

log = logging.getLogger("rootward")


class HostCalibration(NamedTuple):
    """`parameters` are the keys set in `scenario`, and `network` has each node's own speeds."""

    scenario: Scenario
    network: Network
    parameters: dict[str, Any]
    measured: Measurements


def calibrate(site: Site, scenario: Scenario) -> HostCalibration:
    inputs, network = load_inputs(scenario), load_network(scenario)
    if len(network) < 2:
        raise BadInput("[network] one node has no link to measure; give it at least two")
    if scenario.readings.sensor:
        _demand_units(scenario, network)
    placement = place(site.cluster, network)
    prepared = PreparedRun(inputs.model, inputs.jobs, scenario, Plan(()))
    tasks, keys = [], []
    for at, job in enumerate(each_job(scenario)):
        own = Inputs(inputs.model.alone(at), inputs.jobs[at : at + 1])
        tasks.append(measuring_task(alone(scenario, job), own, sample_round(own)))
        keys.append(group_keys(alone(scenario, job), own))
    measured = measure_hosts(site, prepared, placement, tasks, keys)
    return convert(scenario, inputs, network, placement, measured)


def _demand_units(scenario: Scenario, network: Network) -> None:
    """The sensor is not called: that could take its readings from a deployment that is running."""
    if not (all_have_units(scenario) or states_units(scenario, network)):
        raise BadInput(
            "[readings] calibrating on the hosts does not call the sensor; give the number of a "
            "node's readings in a round as [network] units, --units, or a node table's units"
        )
    log.warning("[readings] the sensor is not called; timing synthetic readings in its place")


def convert(
    scenario: Scenario,
    inputs: Inputs,
    network: Network,
    placement: Placement,
    measured: Measurements,
) -> HostCalibration:
    """The keys are those of the slowest host and the fastest link, to which the cells relate.

    A node has one speed for all jobs, so a host is as slow as its time for all their readings.
    """
    units = [sum(job.units) or 1 for job in inputs.model.jobs]
    seconds = {
        host: sum(count * job.summary["seconds"] for count, job in zip(units, jobs, strict=True))
        for host, jobs in measured.hosts.items()
    }
    slowest = max(seconds, key=seconds.__getitem__)
    medium, where = scenario.network.medium, [placement.host_of(node) for node in network.ids]
    pairs = [(where[i], where[network.parent[i]]) for i in range(1, len(network))]
    carried = [measured.links[pair][0] * _crossings(medium, placement, pair) for pair in pairs]
    # Two nodes on one host say nothing of a radio.
    on_air = [
        bits for bits, (a, b) in zip(carried, pairs, strict=True) if a != b or medium == SEPARATE
    ]
    bits_s = rate_for(medium, max(on_air or carried))
    fastest, rate = goodput(medium, bits_s), f"{bits_s:.0f}bit/s"
    keys = NetworkKeys(jitter=scenario.network.jitter, medium=medium)
    scenario = override(replace(scenario, network=keys), link_rate=rate)
    scenario, _, parameters = calibrated(scenario, measured.hosts[slowest], fastest)
    c_n, t_n = parameters["c_n"], parameters["t_n"]
    delays = []
    for pair, bits, depth in zip(pairs, carried, network.depth[1:], strict=True):
        # A message was timed up to the broker and down again, which the model does link by link.
        # The model also adds the frame's own time, which is half that of a Start and its answer.
        frame_s = transfer_s(medium, bits_s, 1) / 2 * fastest / bits
        delays.append(max(0.0, measured.links[pair][1] / (2 * depth - 1) - frame_s))
    network = replace(
        network,
        c_n=tuple(float(f"{c_n * seconds[host] / seconds[slowest]:.4g}") for host in where),
        t_n=(1.0, *(float(f"{t_n * slowness_for(medium, bits_s, bits):.4g}") for bits in carried)),
        rate=None,
        # What was measured includes what lost frames cost.
        delivery=(),
        delay=(None, *(float(f"{delay:.4g}") for delay in delays)),
    )
    build_model(scenario, network, [job.units for job in inputs.model.jobs])
    return HostCalibration(scenario, network, parameters | {"link_rate": rate}, measured)


def _crossings(medium: str, placement: Placement, hosts: tuple[str, str]) -> int:
    """On one channel, the way to the broker and the way from it share the time."""
    return 1 if medium == SEPARATE or placement.broker in hosts else 2


def save(done: HostCalibration, file: Path, table: Path) -> None:
    saving.save_with_table(file, table, done.scenario, done.network, done.parameters)


def as_json(done: HostCalibration) -> dict[str, Any]:
    """A link's `seconds` are for one reading of each job."""
    jobs = (alone(done.scenario, job).job for job in each_job(done.scenario))
    unit_bits = 8 * sum(job.reading_bytes or 0 for job in jobs)
    hosts = {
        host: by_name(done.scenario, [job.summary for job in jobs])
        for host, jobs in done.measured.hosts.items()
    }
    links = [
        {"from": a, "to": b, "seconds": unit_bits / bits_s, "bits_s": bits_s, "delay_s": delay_s}
        for (a, b), (bits_s, delay_s) in done.measured.links.items()
    ]
    return {"measured": hosts, "links": links, "parameters": done.parameters}


def describe(done: HostCalibration) -> str:
    (hosts, links), lines = done.measured, []
    for host, jobs in hosts.items():
        for named, job in zip(each_job(done.scenario), jobs, strict=True):
            unit = f"a unit of {named.name!r}" if named.name else "a unit"
            lines.append(f"{host}: {job.summary['seconds'] * 1e6:,.3f} us to reduce {unit}")
    for (a, b), (bits_s, seconds) in links.items():
        lines.append(
            f"{a} to {b}: {bits_s / 1e3:,.0f} kbit/s, and {seconds * 1e3:,.3f} ms a message"
        )
    return "\n".join(map(printable, lines))
