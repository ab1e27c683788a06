"""From measurements on real hosts to a node table, and a scenario that uses it."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from basestation.calibration import saving
from basestation.calibration.calibrate import Calibration, rounded, to_parameters
from basestation.common.files import check_output
from basestation.network.node_table import write_node_table
from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.costs.calibrated import reducer_mark
from basestation.planning.costs.samples import measuring_task, sample_round, states_units
from basestation.planning.inputs import build_model, input_files, load_inputs
from basestation.planning.prepared import PreparedRun
from basestation.rounds.printing import printable
from basestation.scenario.jobs import reducer_spec
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.scenario.loading import override
from deploy.calibrate.measure import Measurements, measure_hosts
from deploy.hosts.placement import Placement, place
from deploy.hosts.site import Site
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

# A full Ethernet frame, over the payload that it carries.
_WITH_HEADERS = 1514 / 1448


class HostCalibration(NamedTuple):
    """`parameters` are the keys set in `scenario`, and `network` has each node's own speeds."""

    scenario: Scenario
    network: Network
    parameters: dict[str, Any]
    measured: Measurements


def calibrate(site: Site, scenario: Scenario) -> HostCalibration:
    if scenario.jobs:
        raise BadInput(
            "[[jobs]] this command takes one job only; give it a scenario with one [job]"
        )
    inputs = load_inputs(scenario)
    network = inputs.model.network
    if len(network) < 2:
        raise BadInput("[network] one node has no link to measure; give it at least two")
    if scenario.readings.sensor:
        _demand_units(scenario, network)
    placement = place(site.cluster, network)
    prepared = PreparedRun(inputs.model, inputs.jobs, scenario, Plan(()))
    job = measuring_task(scenario, inputs, sample_round(inputs))
    measured = measure_hosts(site, prepared, placement, job)
    return convert(scenario, network, placement, measured)


def _demand_units(scenario: Scenario, network: Network) -> None:
    """The sensor is not called: that could take its readings from a deployment that is running."""
    if not states_units(scenario, network):
        raise BadInput(
            "[readings] calibrating on the hosts does not call the sensor; give the number of a "
            "node's readings in a round as [network] units, --units, or a node table's units"
        )
    log.warning("[readings] the sensor is not called; timing synthetic readings in its place")


def convert(
    scenario: Scenario, network: Network, placement: Placement, measured: Measurements
) -> HostCalibration:
    """The keys are those of the slowest host and the fastest link, to which the cells relate."""
    host = max(measured.reducer, key=lambda name: measured.reducer[name]["seconds"])
    slowest, fastest = measured.reducer[host], max(bits_s for bits_s, _ in measured.links.values())
    parameters = to_parameters(slowest, fastest) | rounded(measured.costs[host])
    parameters["link_rate"] = f"{fastest * _WITH_HEADERS:.0f}bit/s"
    parameters["calibrated_for"] = reducer_mark(reducer_spec(scenario))
    del parameters["c_r"]

    def steps(seconds: float) -> float:
        return float(f"{seconds * 1e3 / parameters['step_ms']:.4g}")

    where = [placement.host_of(node) for node in network.ids]
    links = [measured.links[where[i], where[network.parent[i]]] for i in range(1, len(network))]
    # A message was timed up to the broker and down again, which the model does link by link.
    delays = (s / (2 * depth - 1) for (_, s), depth in zip(links, network.depth[1:], strict=True))
    network = replace(
        network,
        c_n=tuple(steps(measured.reducer[host]["seconds"]) for host in where),
        t_n=(1.0, *(steps(slowest["reading_bytes"] * 8 / bits_s) for bits_s, _ in links)),
        rate=None,
        delay=(None, *(float(f"{delay:.4g}") for delay in delays)),
    )
    keys = NetworkKeys(jitter=scenario.network.jitter, medium=scenario.network.medium)
    scenario = override(replace(scenario, network=keys), **parameters)
    build_model(scenario, network)
    return HostCalibration(scenario, network, parameters, measured)


def targets(
    out: Path, scenario: Scenario, sources: Sequence[Path | None], force: bool
) -> tuple[Path, Path]:
    """The scenario and the node table to write, which differ in their suffixes."""
    file, table = out.with_suffix(".toml"), out.with_suffix(".csv")
    inputs = [*sources, *input_files(scenario)]
    check_output(file, inputs, force=True)
    saving.check_target(file, scenario, None, force)
    ours = file.exists() and table.is_file() and _remark(table).encode() in file.read_bytes()
    check_output(table, inputs, force or ours)
    return file, table


def save(done: HostCalibration, file: Path, table: Path) -> None:
    without = ["units"] if done.scenario.readings.file else []
    write_node_table(table, done.network, without)
    scenario = override(done.scenario, network=str(table))
    saving.save(file, Calibration(scenario, {}, done.parameters), _remark(table))


def as_json(done: HostCalibration) -> dict[str, Any]:
    unit_bits = 8 * done.parameters["reading_bytes"]
    links = [
        {"from": a, "to": b, "seconds": unit_bits / bits_s, "bits_s": bits_s, "delay_s": delay_s}
        for (a, b), (bits_s, delay_s) in done.measured.links.items()
    ]
    return {"measured": done.measured.reducer, "links": links, "parameters": done.parameters}


def describe(done: HostCalibration) -> str:
    reducer, links, _ = done.measured
    lines = [
        f"{host}: {m['seconds'] * 1e6:,.3f} us to reduce a unit" for host, m in reducer.items()
    ]
    for (a, b), (bits_s, seconds) in links.items():
        lines.append(
            f"{a} to {b}: {bits_s / 1e3:,.0f} kbit/s, and {seconds * 1e3:,.3f} ms a message"
        )
    return "\n".join(map(printable, lines))


def _remark(table: Path) -> str:
    """Shows later whether the table is still as it was written."""
    return f"Measured on the hosts, with the node table {zlib.crc32(table.read_bytes()):08x}."
