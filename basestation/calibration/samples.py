"""Readings to try a reducer on."""

import itertools
import logging
import random
from typing import Any, NamedTuple

from basestation.calibration.sensing import Sensed, SensorFailed
from basestation.planning.inputs import Inputs, load_inputs, round_sizes
from basestation.planning.model import Model
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.scenario.loading import override
from node_agent.errors import BadInput
from node_agent.readings.synthetic import synthetic_readings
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


def take_sample(scenario: Scenario) -> Sample:
    """A live sensor is called. Where it cannot be, the user must have given the units."""
    inputs, reference = load_inputs(scenario), scenario.readings.sensor
    if reference is None:
        return Sample(inputs, sample_round(inputs), {})
    usercode.split(reference)
    stated = "units" in scenario.explicit or {*inputs.model.network.units} != {NetworkKeys.units}
    try:
        sensed = Sensed(reference, inputs, scenario.run.patience, _most(inputs))
    except SensorFailed as error:
        failed = f"[readings] the sensor does not work on this machine ({error})"
        if not stated:
            raise BadInput(
                f"{failed}; to use synthetic readings instead, give the number of a node's "
                "readings in a round as [network] units, or --units"
            ) from None
        log.warning(f"{failed}; using synthetic readings")
        return Sample(inputs, sample_round(inputs), {})
    keys: dict[str, Any] = {} if stated else {"units": sensed.units}
    if keys:
        inputs = load_inputs(override(scenario, **keys))
    sensed.compare(inputs)
    # The nodes that there was no time to call are taken to be like the others.
    size = min(max(sum(inputs.model.network.units), len(sensed.readings)), _most(inputs))
    return Sample(inputs, list(itertools.islice(itertools.cycle(sensed.readings), size)), keys)


def _most(inputs: Inputs) -> int:
    segment: int = options_of(inputs.reducer).get("segment", 1)
    return min(_MOST_READINGS, _MOST_SAMPLES // segment)


def sample_round(inputs: Inputs) -> list[Any]:
    """The readings of the largest round, or a seeded choice of them if there are very many."""
    most = _most(inputs)
    readings: list[Any] = []
    if inputs.table is not None:
        ((number, _),) = round_sizes(inputs.table).most_common(1)
        readings = [x for rounds in inputs.table.by_node.values() for x in rounds.get(number, ())]
        if len(readings) > most:
            readings = random.Random(inputs.model.seed).sample(readings, most)
        return readings
    for params in inputs.model.node_params:
        if (wanted := min(params.units, most - len(readings))) > 0:
            readings += synthetic_readings(params._replace(units=wanted), 1, inputs.reducer)
    return readings or synthetic_readings(
        inputs.model.node_params[0]._replace(units=100), 1, inputs.reducer
    )


def sizes_to_measure(model: Model) -> tuple[int, int]:
    """The units of a reduce, and those of a typical packet.

    The model reduces no fewer than the first, and most nodes should be able to reduce theirs.
    """
    held = sorted(units for units in model.network.units if units) or [100]
    return held[len(held) // 10], min(held[len(held) // 2], model.job.packet)
