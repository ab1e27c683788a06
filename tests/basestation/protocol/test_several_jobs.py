"""Several jobs in the fault world: each counts each of its readings once, come what may."""

import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from basestation.network.plan import Plan
from basestation.planning.inputs import JobInputs
from basestation.planning.model import Workload
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import schedule
from basestation.readings.table import ReadingsTable
from basestation.scenario.keys import NamedJob
from node_agent.model.config import Job, ReducerSpec
from node_agent.model.rule import ROOT
from node_agent.model.work import WorkFailed
from tests.basestation.protocol.ledger import LedgerWorld, check_ledger
from tests.basestation.protocol.world import ROUNDS, Collector, World, random_run
from tests.support import soak


def joint_run(seed, names, sensed=False, **settings):
    """The run, and by node and round the readings of each job. A job's reducer has its name."""
    rng = random.Random(f"jobs {seed}")
    one, _ = random_run(rng, scheduler="given", **settings)
    network, rounds, jobs = one.model.network, range(1, ROUNDS + 1), []
    keys = replace(one.scenario.readings, sensor="s.py:read" if sensed else None)
    scenario = replace(one.scenario, readings=keys)
    workloads, plans = [], []
    for name in names:
        job = Job(rng.randint(3, 6), rng.randint(1, 2), rng.randint(4, 8), rng.randint(1, 5))
        held = {
            node: {
                n: [f"{node}/{n}/{name}{k}" for k in range(rng.choice([0, 4, 7]))] for n in rounds
            }
            for node in network.ids
        }
        workloads.append(Workload(job, network.units, name))
        plans.append((ROOT, *(rng.randrange(3) for _ in network.ids[1:])))
        table = None if sensed else ReadingsTable(list(rounds), held)
        jobs.append(JobInputs(ReducerSpec(name, {}, "own"), table))
    model, scenario = (
        replace(one.model, jobs=tuple(workloads)),
        replace(scenario, jobs=tuple(map(NamedJob, names))),
    )
    run = PreparedRun(model, tuple(jobs), scenario, Plan.of(*plans))
    return run, dict.fromkeys(network.ids) if sensed else run.table.by_node


@pytest.fixture(autouse=True)
def _reducers_that_fail(monkeypatch):
    """`broken` always fails, and `flaky` now and then, in a reduce or in the finish."""
    at_once = Collector.at_once

    def failing(collector, work):
        name = work.reducer.name
        if name == "broken" or (name == "flaky" and collector.rng.random() < 0.1):
            raise WorkFailed("the reducer raised")
        return at_once(collector, work)

    monkeypatch.setattr(Collector, "at_once", failing)


def test_each_job_counts_each_reading_once_under_faults():
    seen = Counter()
    for seed in range(60):
        names = [("a", "b"), ("broken", "a"), ("a", "flaky", "b")][seed % 3]
        world = World(seed, given=joint_run(seed, names))
        for number, record in enumerate(world.run(), 1):
            assert "error" not in record, seed
            statuses = {job["status"] for job in record["jobs"].values()}
            assert (record["status"] == "complete") == (statuses == {"complete"})
            for at, name in enumerate(names):
                job, result = record["jobs"][name], record["result"][name]
                seen[name, job["status"]] += 1
                if job["status"] == "failed":
                    assert result is None and job["error"].endswith("the reducer raised"), seed
                    continue
                kept = (node for node in world.readings if node not in job["missing"])
                expected = [x for node in kept for x in world.readings[node][number][at]]
                assert sorted(result) == sorted(expected), seed
        last = world.log[-1]
        if names == ("a", "b"):
            assert set(last["missing"]) <= world.dead_for_good and last["attempts"] == 1, seed
        if world.prepared.config.timing == "paced" and names == ("a", "b"):
            assert last["latency_steps"] == last["predicted_steps"], seed
    assert {name for name, status in seen if status == "failed"} == {"broken", "flaky"}
    assert seen["broken", "failed"] == 20 * ROUNDS
    assert min(seen["a", "partial"], seen["flaky", "failed"], seen["flaky", "complete"]) >= 10


def paced(run, scheduler):
    schedule_keys = replace(run.scenario.schedule, scheduler=scheduler)
    run_keys = replace(run.scenario.run, timing="paced")
    return replace(run, scenario=replace(run.scenario, schedule=schedule_keys, run=run_keys))


@pytest.mark.parametrize("scheduler", ["local", "heuristic"])
def test_agents_settle_each_job_as_the_simulator_does(scheduler):
    differ = 0
    for seed in range(6):
        run, readings = joint_run(seed, ("a", "b"), nodes=7)
        run = paced(run, scheduler)
        run = replace(run, plan=schedule(run.model, run.scenario.schedule).plan)
        world = World(seed, faults=False, given=(run, readings))
        assert all(each["latency_steps"] == each["predicted_steps"] for each in world.run())
        roster = world.alive[world.root].coordinator.roster
        settled = zip(*(roster[node].roles for node in run.model.network.ids), strict=True)
        assert list(settled) == [job.roles for job in run.plan.jobs]
        differ += run.plan.jobs[0] != run.plan.jobs[1]
    assert differ or scheduler == "heuristic"


def test_agents_follow_each_jobs_own_triggers_and_flush_times():
    changed = 0
    for seed in range(12):
        run, readings = joint_run(seed, ("a", "b"), nodes=6)
        rng, run = random.Random(seed), paced(run, "given")
        jobs = tuple(
            job._replace(
                triggers=(None, *(rng.randint(4, 12) for _ in range(5))),
                flushes=(None, *(rng.uniform(0, 20) for _ in range(5))),
            )
            for job in run.plan.jobs
        )
        log = World(seed, faults=False, given=(replace(run, plan=Plan(jobs)), readings)).run()
        assert all(record["status"] == "complete" for record in log)
        assert all(record["latency_steps"] == record["predicted_steps"] for record in log)
        changed += log[0]["latency_steps"] != run.in_round(1).trace(1).steps
    assert changed >= 8


class Channels(LedgerWorld):
    def seen_by(self, name):
        """As if that job had run alone."""

        def own(log):
            return [r | r["jobs"][name] | {"result": r["result"][name]} for r in log]

        results, late_log = {r["slot"]: r["result"] for r in own(self.log)}, []
        for record in own(self.late_log):
            # A late record may add only to other jobs.
            if record["result"] != results.get(record["slot"]):
                results[record["slot"]] = record["result"]
                late_log.append(record)
        dropped = [line for line in self.dropped if name in line.get("jobs", [name])]
        logs = {"log": own(self.log), "late_log": late_log, "dropped": dropped}
        return SimpleNamespace(**vars(self) | logs)


@pytest.mark.parametrize("seeds", [range(1, 4), soak(range(1, 8))], ids=str)
def test_outages_leave_no_gaps_in_any_job_though_others_fail(tmp_path, seeds):
    seen = Counter()
    for seed in seeds:
        given = joint_run(seed, ("a", "broken", "flaky", "b"), sensed=True, nodes=3)
        world = Channels(seed, tmp_path / str(seed), spool_bytes=10**6, given=given)
        world.run()
        for name in "a", "flaky", "b":
            check_ledger(world.seen_by(name))
        seen.update("merged" if record["number"] else "filled" for record in world.late_log)
        failed = {r["slot"] for r in world.log if r["jobs"]["flaky"]["status"] == "failed"}
        seen.update(mended=any(r["slot"] in failed for r in world.seen_by("flaky").late_log))
    assert min(seen["merged"], seen["filled"], seen["mended"]) >= 1, seen
