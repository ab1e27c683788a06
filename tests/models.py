"""Models for tests of planning."""

from dataclasses import replace

from hypothesis import strategies as st

from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import NodeRow, build_network
from basestation.planning.inputs import load_inputs
from basestation.planning.model import Schedule, Workload
from basestation.planning.paper.model import PaperModel
from basestation.planning.physical.prediction import read_prediction
from basestation.planning.physical.simulation import Simulation
from basestation.scenario.loading import load_scenario
from node_agent.model.config import Job
from node_agent.model.rule import ROOT


def model_of(**flags):
    return load_inputs(load_scenario(**flags)).model


def paper_model(network, job, c_d=1.0, jitter=0.0, seed=1):
    return PaperModel(network, (Workload(job, network.units, c_d=c_d),), jitter, seed)


def as_given(model):
    """With the plan that its network's rows held."""
    return Schedule(model, model.network.given_for(""))


def predict(model, plan, rounds=(1,)):
    """By the physical engine in plain Python."""
    simulation = Simulation(model)
    return [read_prediction(simulation, done) for done in simulation.rounds(plan, rounds)]


def mean_latency(model, plan):
    return model.scorer().latencies([plan], range(1, 61)).mean()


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
        )
        for node in range(draw(st.integers(1, most_nodes)))
    ]
    plan = JobPlan.of(
        [ROOT, *(draw(st.integers(0, ROOT - 1)) for _ in rows[1:])],
        [draw(st.sampled_from([None, None, 8, 30])) for _ in rows],
        [draw(st.sampled_from([None, None, None, 0, 2, 7, 10, 30.5, 200])) for _ in rows],
    )
    network = replace(build_network(rows), given=(("", plan),))
    shrink = draw(st.sampled_from([(10, 1, 20), (2, 1, 2), (4, 3, 8), (100, 1, 10)]))
    job = Job(*shrink, draw(st.sampled_from([1, 3, 10, 10**12])))
    jitter = draw(st.sampled_from([0, 0.05, 1]))
    return paper_model(network, job, 1.0, jitter, draw(st.integers(0, 2**32 - 1)))


@st.composite
def shared_schedules(draw):
    """Two or three jobs on one small network, each with a plan of its own."""
    model = draw(models(8))
    nodes, jobs, plans = len(model.network), [], []

    def column(*choices):
        return draw(st.lists(st.sampled_from(choices), min_size=nodes, max_size=nodes))

    for name in "abc"[: draw(st.integers(2, 3))]:
        sizes = draw(st.sampled_from([Job(10, 1, 20, 3), Job(2, 1, 2, 10), Job(4, 3, 8, 10**12)]))
        times = draw(st.sampled_from([(1, 1), (0, 1), (2, 0.5)]))
        jobs.append(Workload(sizes, tuple(column(0, 1, 7, 20, 55)), name, *times))
        roles = ROOT, *column(*range(ROOT))[1:]
        plans.append(JobPlan.of(roles, column(None, None, 8, 30), column(None, None, 0, 7, 30.5)))
    return Schedule(
        PaperModel(model.network, tuple(jobs), model.jitter, model.seed), Plan(tuple(plans))
    )
