from dataclasses import replace

import pytest

from basestation.network.plan import JobPlan, Plan
from basestation.planning.baselines import everywhere
from basestation.planning.prepared import prepare
from basestation.planning.resuming import resuming
from basestation.runlog.folder import open_folder, stored_text
from basestation.scenario.loading import load_scenario
from node_agent.model.rule import HOLD


@pytest.mark.parametrize(
    ("change", "resumes"),
    [({}, True), ({"period": 9}, True), ({"c_n": 5}, False), ({"budget": 7}, False)],
)
def test_a_log_goes_on_with_the_plan_that_it_began_with(tmp_path, change, resumes):
    now = prepare(load_scenario(nodes=8, scheduler="local"))
    job = JobPlan.of(
        everywhere(now.model, HOLD).roles, [None, 250, *[None] * 6], [*[None] * 7, 0.1]
    )
    begun = replace(now, plan=Plan((job,)))
    with open_folder(tmp_path, begun, "basestation"):
        pass
    asked = prepare(load_scenario(nodes=8, scheduler="local", **change))
    resumed = resuming(asked, [begun.fingerprint], lambda _, name: stored_text(tmp_path / name))
    assert resumed.fingerprint == (begun if resumes else asked).fingerprint
    assert resumed.negotiated_by == ("" if resumes else "local")
