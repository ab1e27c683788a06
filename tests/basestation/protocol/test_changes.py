"""The scenario changes under a running ledger, among outages."""

import math
from collections import Counter
from dataclasses import replace
from unittest import mock

import pytest

from basestation.network.plan import Plan
from basestation.network.tree import NodeRow, build_network
from basestation.planning.inputs import JobInputs
from basestation.planning.model import Workload
from basestation.rounds import leavers
from basestation.rounds.slots import stored_slots
from basestation.runlog.folder import BACKLOG
from basestation.runlog.stages import Stage, Stages
from basestation.scenario.keys import NamedJob
from node_agent.model.config import Job, ReducerSpec
from node_agent.model.rule import ROOT
from node_agent.model.work import OTHER_JOBS, Finish
from tests.basestation.protocol import ledger, world
from tests.basestation.protocol.ledger import LedgerWorld, date

NODES = "n0", "n1", "n2", "n3"


class ChannelSensor(ledger.LedgerSensor):
    """Each job gets the readings with its channel's name."""

    async def load(self, config):
        self.channels = [job.channel for job in config.jobs]
        await super().load(config)

    async def read(self, until):
        batch = await super().read(until)
        dealt = zip(self.channels, batch.readings, strict=True)
        return batch._replace(readings=[[f"{x} {name}" for x in own] for name, own in dealt])


class SigningCollector(world.Collector):
    """A result says which options made it."""

    def at_once(self, work):
        result = super().at_once(work)
        return [work.reducer.options["accuracy"], result] if isinstance(work, Finish) else result


class ChangingWorld(LedgerWorld):
    """`jobs` has each job's option by its name. All four agents run, in the network or not."""

    kinds = "stop", "cut", "cut", "restart", "base", "base", "pause"

    def __init__(self, seed, path, nodes=NODES[:3], jobs=None, **settings):
        super().__init__(seed, path, nodes=len(NODES), spool_bytes=10**6, **settings)
        self.become(nodes, jobs or {"a": 0.01, "b": 0.01})

    def become(self, nodes, jobs):
        rng, old = self.rng, self.prepared
        rows = [
            NodeRow(node, rng.choice(nodes[:i]) if i else None, 1, 1, 4, broker=self.broker(node))
            for i, node in enumerate(nodes)
        ]
        network = build_network(row._replace(rate=1e6, delay=1e-3, battery_wh=5.0) for row in rows)
        workloads = tuple(Workload(Job(4, 1, 4, 2), network.units, name) for name in jobs)
        plan = Plan.of(*((ROOT, *(rng.randrange(3) for _ in nodes[1:])) for _ in jobs))
        specs = (ReducerSpec("distinct", {"accuracy": each}) for each in jobs.values())
        self.prepared = replace(
            old,
            model=replace(old.model, network=network, jobs=workloads),
            jobs=tuple(JobInputs(spec, None) for spec in specs),
            scenario=replace(old.scenario, jobs=tuple(NamedJob(name) for name in jobs if name)),
            plan=plan,
        )

    def broker(self, node):
        return f"mqtt://{node}:1883" if self.rng.random() < 0.3 else None

    def fault_change(self, node, seconds, nodes=None, jobs=None):
        rng = self.rng
        nodes = nodes or (NODES[0], *rng.sample(NODES[1:], rng.randint(1, 3)))
        names = rng.choice([[""], ["a"], ["a", "b"], ["b", "a"], ["b", "c"]])
        self.become(nodes, jobs or {name: rng.choice([0.01, 0.02]) for name in names})
        self.fault("base", node, seconds)

    def fault_lose_backlog(self, node, seconds):
        self.fault("base", node, seconds)
        self.at(self.now + seconds / 2, (self.disk / BACKLOG).unlink, True)

    def standing_in(self):
        with mock.patch.object(world, "Collector", SigningCollector):
            patches = super().standing_in()
        patches.enter_context(mock.patch.object(world, "Collector", SigningCollector))
        patches.enter_context(mock.patch.object(ledger, "LedgerSensor", ChannelSensor))
        patches.enter_context(mock.patch.object(leavers, "_PATIENCES", 20))
        return patches

    async def basestation(self, *args):
        self.state.setdefault("stages", Stages([Stage.of(self.prepared)]).as_json())
        await super().basestation(*args)


def check_stages(changing):
    """Every reading is counted once by each job of its slot's stage, or is reported as dropped."""
    stages, counted = Stages.from_json(changing.state["stages"]), Counter()
    final = {record["slot"]: record for record in (*changing.log, *changing.late_log)}
    for slot, record in final.items():
        stage = stages.at(slot)
        statuses = record.get("jobs", {"": record})
        results = record["result"] if "jobs" in record else {"": record["result"]}
        assert list(statuses) == stage.job_names
        for job in stage.jobs:
            name = job.spec.name
            assert statuses[name].get("version", 1) == job.version
            option, texts = results[name] or (job.spec.reducer.options["accuracy"], [])
            assert option == job.spec.reducer.options["accuracy"], "two versions are mixed"
            assert {text.split(" ")[1] for text in texts} <= {job.spec.channel}
            givers = {text.partition("/")[0] for text in texts}
            assert givers == stage.nodes.keys() - statuses[name]["missing"], record
            counted.update((text.split(" ")[0], name) for text in texts)
    assert max(counted.values()) == 1, "a reading is counted twice"
    for reading, at in changing.ledger.items():
        node = reading.partition("/")[0]
        if changing.followed_at.get(node, math.inf) + 1 < at < changing.settled_at:
            slots = {slot_at(changing, at + error) for error in (-0.15, 0.15)}
            fates = (is_accounted(changing, stages.at(s), s, reading, counted) for s in slots)
            assert any(fates), f"{reading} of slot {slots} is lost silently"
    return stages


def slot_at(changing, at):
    """By the timetable that the log ended with, and the date of its first round."""
    timetable, first = stored_slots(changing.state).timetable, changing.log[0]
    instant = timetable.instant(first["slot"]) + at - date(first)
    return timetable.slot(instant) + changing.streams


def is_accounted(changing, stage, slot, reading, counted):
    node = reading.partition("/")[0]
    lines = [line for line in changing.dropped if line["node"] == node]
    reported = {
        name
        for line in lines
        if not line["slots"] or any(first <= slot <= last for first, last in line["slots"])
        for name in line.get("jobs", stage.job_names)
    }
    is_counted = ((reading, name) in counted or name in reported for name in stage.job_names)
    return node not in stage.nodes or all(is_counted)


def run(path, *faults, **settings):
    changing = ChangingWorld(1, path, faults=False, **settings)
    for fault in faults:
        changing.strike(*fault)
    changing.run()
    return changing, check_stages(changing)


@pytest.mark.parametrize("streams", [False, True])
def test_what_was_owed_is_completed_under_the_nodes_and_jobs_of_its_time(tmp_path, streams):
    # n1 comes back long after it was removed, and the basestation was down before the change.
    change = "change", "n1", 4, ("n0", "n2", "n3"), {"b": 0.02, "c": 0.01}
    changing, stages = run(tmp_path, (3, "cut", "n1", 12), (5, *change), streams=streams)
    assert set(stages[1].changes) >= {"added node 'n3'", "removed node 'n1'", "removed job 'a'"}
    assert [job.version for job in stages[1].jobs] == [2, 1]
    told = [record for record in changing.log if "changes" in record]
    assert [(each["slot"], each["changes"]) for each in told] == [
        (stages[1].slot, stages[1].changes)
    ]
    final = {record["slot"]: record for record in (*changing.log, *changing.late_log)}
    assert sorted(final) == list(range(min(final), max(final) + 1))
    # Only the root, which did not run, is missing anywhere.
    assert {node for record in final.values() for node in record["missing"]} == {"n0"}
    assert {line["node"] for line in changing.dropped} <= {"n0"}


def test_a_removed_node_that_never_returns_is_reported(tmp_path):
    change = "change", "n1", 1, ("n0", "n2"), {"a": 0.01, "b": 0.01}
    faults = (3, "cut", "n1", 1e6), (6, *change)
    changing = ChangingWorld(1, tmp_path, faults=False)
    for fault in faults:
        changing.strike(*fault)
    changing.faults_end = 15
    changing.run()
    stages = check_stages(changing)
    (line,) = changing.dropped
    assert (line["node"], line["reason"]) == ("n1", leavers.REMOVED)
    assert line["slots"][-1][1] == stages[1].slot - 1


def test_a_removed_node_gives_what_it_owes_while_another_is_away(tmp_path):
    change = "change", "n1", 4, ("n0", "n2", "n3"), {"a": 0.01, "b": 0.01}
    changing, stages = run(tmp_path, (3, "stop", "n2", 12), (5, *change))
    earlier = [record for record in changing.late_log if record["slot"] < stages[1].slot]
    assert earlier and not any("n1" in record["missing"] for record in earlier)


def test_a_node_that_hears_late_of_a_change_loses_only_a_channel_that_it_did_not_read(tmp_path):
    change = "change", "n1", 1, NODES[:3], {"c": 0.01, "a": 0.02}
    changing, _ = run(tmp_path, (3, "cut", "n1", 8), (4, *change))
    losses = {(line["node"], *line["jobs"], line["reason"]) for line in changing.dropped}
    assert losses == {("n1", "c", OTHER_JOBS)}


def test_the_checker_sees_a_reading_that_is_lost_or_mixed(tmp_path):
    changing, _ = run(tmp_path, (4, "change", "n1", 3, NODES[:3], {"a": 0.02}))
    late = changing.late_log[:]
    changing.late_log.clear()
    with pytest.raises(AssertionError, match="lost silently"):
        check_stages(changing)
    late[-1]["result"]["a"][0] = 0.02
    changing.late_log.extend(late)
    with pytest.raises(AssertionError, match="mixed"):
        check_stages(changing)


@pytest.mark.parametrize(
    "seeds",
    [range(3), pytest.param(range(3, 200), marks=pytest.mark.soak)],
    ids=lambda seeds: str(seeds.start),
)
def test_changes_among_faults_lose_nothing_silently(tmp_path, seeds):
    for seed in seeds:
        changing = ChangingWorld(
            seed,
            tmp_path / str(seed),
            streams=seed % 3 == 1,
            scheduler=("given", "local")[seed % 2],
            timing="real" if seed % 4 == 2 else None,
        )
        rng, at = changing.rng, 3
        for _ in range(rng.randint(1, 4)):
            # Some come before the last has begun, or before it has had a round.
            at += rng.choice([0.7, 1.3, 2, 6])
            kind = rng.choice(["change"] * 4 + ["base", "lose-backlog", "new-period"])
            changing.strike(at, kind, "n1", rng.choice([0.1, 0.5, 3]))
        changing.faults_end += 15
        try:
            changing.run()
            check_stages(changing)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {changing.struck}")
            raise
