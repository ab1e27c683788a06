"""Models for tests of planning."""

from hypothesis import strategies as st

from basestation.network.tree import NodeRow, build_network
from basestation.planning.evaluate import KernelModel
from basestation.planning.inputs import load_inputs
from basestation.planning.model import Model
from basestation.scenario.loading import load_scenario
from node_agent.model.config import Job
from node_agent.model.rule import ROOT


def model_of(**flags):
    return load_inputs(load_scenario(**flags)).model


def mean_latency(model, roles):
    return KernelModel(model).latencies([roles], range(1, 61)).mean()


@st.composite
def models(draw, most_nodes=14):
    """Few distinct values, so that exact ties are common. The network carries a plan."""
    rows = [
        NodeRow(
            f"n{node}",
            f"n{draw(st.integers(0, node - 1))}" if node else None,
            draw(st.sampled_from([0, 0.1, 0.3, 1, 4])),
            draw(st.sampled_from([0.1, 0.2, 1, 3])),
            draw(st.sampled_from([0, 1, 7, 10, 20, 55])),
            draw(st.integers(0, ROOT - 1)),
            trigger=draw(st.sampled_from([None, None, 8, 30])),
            flush=draw(st.sampled_from([None, None, None, 0, 2, 7, 10, 30.5, 200])),
        )
        for node in range(draw(st.integers(1, most_nodes)))
    ]
    shrink = draw(st.sampled_from([(10, 1, 20), (2, 1, 2), (4, 3, 8), (100, 1, 10)]))
    job = Job(*shrink, draw(st.sampled_from([1, 3, 10, 10**12])))
    jitter = draw(st.sampled_from([0, 0.05, 1]))
    return Model(build_network(rows), job, 1.0, jitter, draw(st.integers(0, 2**32 - 1)))
