"""A physical job in the terms of the paper's model, for searches that only that one can afford."""

import math
import statistics
from dataclasses import replace

from basestation.planning.groups import partials_by_node
from basestation.planning.model import Model, Workload
from basestation.planning.paper.model import PaperModel
from basestation.planning.physical.standards import FRAME_HEADERS
from node_agent.model.config import Job
from node_agent.model.partials import partial_of

# About what MQTT and Rootward add to a message, with its frame and the acknowledgement's.
_ENVELOPE_BYTES = 100 + 2 * FRAME_HEADERS


def likeness(model: Model, message_steps: float) -> PaperModel:
    """Its unit is as long as a message with one partial, and a usual link sends it in one step."""
    hardware, network = model.hardware, model.network
    assert hardware is not None
    typical = sum(network.units) / math.sqrt(len(network))
    at_root = partials_by_node(hardware, network, network.units)[0]
    partial, merge_s = partial_of(at_root.points, typical)
    unit_bytes = partial + _ENVELOPE_BYTES
    readings = unit_bytes / hardware.reading_bytes
    sending_s = [
        8 * unit_bytes / hardware.bits_s(network, i) * network.t_n[i] / hardware.t_n
        for i in range(1, len(network))
    ]
    step_s, unit_s = statistics.median(sending_s), max(readings * hardware.reading_s, merge_s)
    alike = replace(
        network,
        c_n=tuple(unit_s * hardware.slowness(network, i) / step_s for i in range(len(network))),
        t_n=(1.0, *(seconds / step_s for seconds in sending_s)),
        units=tuple(math.ceil(units / readings) for units in network.units),
    )
    sizes = Job(max(2, sum(alike.units)), 1, 2, math.ceil(model.job.packet / readings))
    job = Workload(sizes, alike.units, message_steps=message_steps)
    return PaperModel(alike, (job,), model.jitter, model.seed, max_children=model.max_children)
