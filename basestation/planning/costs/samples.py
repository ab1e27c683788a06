"""Readings to try a reducer on."""

import itertools
import logging
import random
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.planning.costs.sensing import LocalSensor, SensorFailed
from basestation.planning.groups import count_groups
from basestation.planning.inputs import Inputs, load_inputs
from basestation.scenario.job_list import alone, each_job, naming, with_units
from basestation.scenario.keys import NamedJob, NetworkKeys, Scenario
from basestation.scenario.loading import override
from node_agent.errors import BadInput
from node_agent.readings.synthetic import GROUPS, synthetic_readings
from node_agent.reducers.catalog import options_of
from node_agent.runtime import usercode

log = logging.getLogger("rootward")

_MOST_READINGS = 25_000
_MOST_SAMPLES = 2_000_000


class Sample(NamedTuple):
    """`keys` are those that a live sensor's readings have set, and `inputs` has them applied."""

    inputs: Inputs
    readings: list[Any]
    keys: dict[str, Any]


def _take_sample(scenario: Scenario, job: NamedJob) -> Sample:
    """A live sensor is called. Where it cannot be, the user must have given the units."""
    inputs, reference = load_inputs(scenario, job.name), scenario.readings.sensor
    if reference is None:
        return Sample(inputs, sample_round(inputs), group_keys(scenario, inputs))
    usercode.split(reference)
    stated = states_units(scenario, inputs.model.network)
    try:
        sensed = LocalSensor(scenario, inputs, _most(inputs), job.channel)
    except SensorFailed as error:
        failed = f"[readings] the sensor does not work on this machine ({error})"
        if not stated:
            raise BadInput(
                f"{failed}; to use synthetic readings instead, give the number of a node's "
                "readings in a round as [network] units, or --units"
            ) from None
        log.warning(f"{failed}; using synthetic readings")
        return Sample(inputs, sample_round(inputs), group_keys(scenario, inputs))
    keys: dict[str, Any] = {} if stated else {"units": sensed.units}
    if sensed.is_stream:
        keys["units_period"] = scenario.run.stream_period_s
    if keys:
        inputs = load_inputs(override(scenario, **keys), job.name)
    sensed.compare(inputs)
    keys |= group_keys(scenario, inputs, sensed.groups)
    # The nodes that there was no time to call are taken to be like the others.
    size = min(max(sum(inputs.model.network.units), len(sensed.readings)), _most(inputs))
    return Sample(inputs, list(itertools.islice(itertools.cycle(sensed.readings), size)), keys)


def group_keys(
    scenario: Scenario, inputs: Inputs, heard: Mapping[int, Collection[object]] | None = None
) -> dict[str, Any]:
    """The key `group_counts` of a grouped job. A sensor's groups were `heard`, by node."""
    if not scenario.readings.group:
        return {}
    network, known = inputs.model.network, dict(inputs.jobs[0].groups())
    if known:
        heard = {i: known[node] for i, node in enumerate(network.ids) if known.get(node)}
    if heard and (known or len(heard) > 1 or len(network) <= 2):
        in_order = [heard[i] for i in _depth_first(network) if i in heard]
        return {"group_counts": count_groups(in_order)}
    if scenario.readings.sensor and scenario.job.group_counts:
        return {"group_counts": list(scenario.job.group_counts)}
    if scenario.readings.sensor:
        log.warning(
            "[job] the sensor's groups are unknown, so each node is taken to have one of its own; "
            "if that is wrong, set group_counts"
        )
        return {"group_counts": [1.0, 2.0]}
    return {"group_counts": [float(len(GROUPS))]}


def _depth_first(network: Network) -> Iterator[int]:
    """The nodes of a subtree follow one another."""
    waiting = [0]
    while waiting:
        node = waiting.pop()
        waiting += network.children[node]
        yield node


def states_units(scenario: Scenario, network: Network) -> bool:
    return "units" in scenario.explicit or {*network.units} != {NetworkKeys.units}


def sample_of(scenario: Scenario, job: NamedJob) -> Sample:
    with naming(job.name):
        return _take_sample(override(alone(scenario, job), units=job.get("units")), job)


def with_sensed_units(scenario: Scenario) -> Scenario:
    """Where the user has not said how many readings a live sensor gives a job, it is called."""
    if scenario.readings.sensor is None or states_units(scenario, load_network(scenario)):
        return scenario
    for job in each_job(scenario):
        if job.get("units") is None:
            keys = sample_of(scenario, job).keys
            units = keys["units"]
            of_job = f" for {job.name!r}" if job.name else ""
            log.info(f"[readings] the sensor gave about {units:,} readings a node{of_job}")
            if not job.name:
                return override(scenario, units=units, units_period=keys.get("units_period"))
            scenario = with_units(scenario, job.name, units)
            scenario = override(scenario, units_period=keys.get("units_period"))
    return scenario


def _most(inputs: Inputs) -> int:
    segment: int = options_of(inputs.reducer).get("segment", 1)
    return min(_MOST_READINGS, _MOST_SAMPLES // segment)


def sample_round(inputs: Inputs) -> list[Any]:
    """The largest round's readings, node after node; of very many, a seeded choice of nodes'."""
    most = _most(inputs)
    readings: list[Any] = []
    if inputs.table is not None:
        ((number, _),) = inputs.table.sizes.most_common(1)
        held = [rounds.get(number, []) for rounds in inputs.table.by_node.values()]
        random.Random(inputs.model.seed).shuffle(held)
        return list(itertools.islice(itertools.chain.from_iterable(held), most))
    for node, params in enumerate(inputs.model.params[0]):
        if (wanted := min(params.units, most - len(readings))) > 0:
            readings += _synthetic(inputs, node, wanted, 1)
    return readings or _synthetic(inputs, 0, 100, 1)


def _synthetic(inputs: Inputs, node: int, units: int, number: int) -> list[Any]:
    model, (job,) = inputs.model, inputs.jobs
    params = model.params[0][node]._replace(units=units)
    return synthetic_readings(params, number, job.reducer, model.network.ids[node], job.node_groups)


def measuring_task(scenario: Scenario, inputs: Inputs, readings: list[Any]) -> dict[str, Any]:
    """The arguments for `costs.measure`. Nine nodes in ten hold at least `batch` readings."""
    model, sample = inputs.model, list(readings)
    if inputs.table is None and scenario.readings.sensor is None:
        # Further rounds show how partials grow where `units` or `nodes` is raised later.
        nodes = [(node, each.units) for node, each in enumerate(model.params[0]) if each.units]
        nodes = nodes or [(0, 100)]
        for number, (node, units) in ((n, each) for n in itertools.count(2) for each in nodes):
            if (wanted := min(units, _most(inputs) - len(sample))) <= 0:
                break
            sample += _synthetic(inputs, node, wanted, number)
    held = sorted(units for units in model.network.units if units) or [100]
    return {
        "sample": sample,
        "batch": min(held[len(held) // 10], len(sample)),
        "packet": min(held[len(held) // 2], model.job.packet),
        "in_round": len(readings),
    }
