import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basestation.network.plan import Plan
from basestation.planning.baselines import at_random, everywhere
from basestation.planning.outlook import latencies
from basestation.planning.paper import scorer
from benchmarks.simpy_model import simpy_latency
from node_agent.model.rule import HOLD, RELAY, ROOT
from tests.models import as_given, model_of, models, shared_schedules
from tests.support import MODEL_CASES, REPOSITORY, case_model


def test_gives_the_exact_latency_of_every_model_case():
    found = {case["name"]: latencies(*case_model(case))[0] for case in MODEL_CASES}
    assert found == {case["name"]: case["latency"] for case in MODEL_CASES}


@settings(max_examples=200, deadline=None, derandomize=True)
@given(models(), st.integers(1, 10**6))
def test_equals_the_agents_state_machine_and_simpy(model, number):
    roles = as_given(model).plan
    expected = model.trace(roles, number).steps
    assert latencies(model, roles, [number]) == [expected]
    assert simpy_latency(model, roles, number) == expected


@settings(max_examples=200, deadline=None, derandomize=True)
@given(shared_schedules(), st.integers(1, 10**6))
def test_jobs_take_turns_as_on_the_agents(made, number):
    traced = made.trace(number)
    charged = replace(made.model, jobs=tuple(j._replace(message_steps=1) for j in made.model.jobs))
    steps, cost = (each.item() for each in charged.scorer().scores([made.plan], [number]))
    assert (steps, round(cost - steps)) == (traced.steps, traced.tally.messages)


@pytest.mark.parametrize("shape", ["random", "star", "chain"])
def test_pausing_and_growing_change_nothing(shape, monkeypatch):
    model = model_of(nodes=40, shape=shape, units=230, packet=30)
    plans = [everywhere(model, RELAY), at_random(model, 15)]
    expected = [[model.trace(plan, n).steps for n in (1, 2)] for plan in plans]
    monkeypatch.setattr(scorer, "_QUOTA", 7)
    assert model.scorer().latencies(plans, (1, 2)).tolist() == expected


def test_a_chain_far_deeper_than_the_recursion_limit():
    model = model_of(nodes=20_000, shape="chain", units=1, c_n=0, jitter=0, min_input=10**6)
    sent = sum(range(20_000))
    assert latencies(model, everywhere(model, HOLD)) == [sent]


@pytest.mark.parametrize("roles", [(ROOT, 0), (0, 0, 0), (ROOT, 0, ROOT), (ROOT, 9, 0)])
def test_refuses_what_is_not_a_plan(roles):
    with pytest.raises(ValueError, match="role"):
        latencies(model_of(nodes=3), Plan.of(roles))


def _python(code, folder, cache):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=folder, env=env, text=True).split()


def test_the_cache_spares_numbas_library_until_the_rule_is_edited(tmp_path):
    for package in ("node_agent", "basestation"):
        shutil.copytree(REPOSITORY / package, tmp_path / package)
    code = """
import sys
from basestation.planning.paper import kernel
from basestation.network.plan import Plan
from basestation.planning.model import Workload
from basestation.planning.paper.model import PaperModel
from basestation.network.tree import NodeRow, build_network
from node_agent.model.config import Job
job = Workload(Job(100, 1, 200, 100), (50,))
model = PaperModel(build_network([NodeRow("a", None, 1, 1, 50)]), (job,))
print(model.scorer().latencies([Plan.of([3])], [1]).item(), len(kernel.run_rounds.stats.cache_hits))
print("numba.np.linalg" in sys.modules)
"""
    assert _python(code, tmp_path, tmp_path / "cache") == ["50.0", "0", "True"]
    assert _python(code, tmp_path, tmp_path / "cache") == ["50.0", "1", "False"]
    rule = tmp_path / "node_agent/model/rule.py"
    rule.write_text(rule.read_text().replace("return max(scaled,", "return max(2 * scaled,"))
    assert _python(code, tmp_path, tmp_path / "cache") == ["100.0", "0", "True"]


def test_does_without_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    code = (
        "from basestation.planning.paper import kernel; print(kernel.run_rounds.stats.cache_path)"
    )
    assert _python(code, tmp_path, tmp_path / "file") == ["None"]
