"""What the protocol asks its driver to do, since it touches files, sensors or users' code."""

from typing import Any, NamedTuple

from node_agent.model.buffer import Chunk
from node_agent.model.config import JobSpec, NodeParams, ReducerSpec, RunConfig
from node_agent.model.slots import Timetable


class Prepare(NamedTuple):
    """Check that the node has what this configuration needs. `timetable` is on its clock."""

    config: RunConfig
    timetable: Timetable | None = None


class Read(NamedTuple):
    """Give the node's readings for a round: the same ones however often it is asked.

    It gives a list with, for each job, its readings or the reason why it has none. `params` are
    by job too. With a live sensor, `round` is the slot. With `replay_only`, the sensor is not
    called: the readings come from the spool or not at all. None stands for each value that was no
    reading. `date` is the slot's Unix time, where a job keeps the times of live readings.
    An earlier slot may have had other `jobs` than the configuration has.
    """

    config: RunConfig
    params: list[NodeParams]
    round: int
    replay_only: bool = False
    timetable: Timetable | None = None
    date: float | None = None
    jobs: list[JobSpec] | None = None


class Incomplete(NamedTuple):
    """What a `Read` gives if the node's stream ran for only a part of the period, and why."""

    readings: list[Any]
    reason: str


# Begins the reason of such a node in a tally's `lacking`. Its readings are in the aggregate.
INCOMPLETE = "it has samples of only a part of the period: "
# Begins the reason of a job that lacks a node because its channel had stalled.
SILENT_CHANNEL = "its stream gave nothing on the channel"
# The reason of a job that lacks a node because its agent did not know of the job.
OTHER_JOBS = "its agent was reading for other jobs, around a change of the scenario"
# Begins the reason of work that was given up after its `limit_s`.
TIMED_OUT = "the reducer did not return"


class Load(NamedTuple):
    reducer: ReducerSpec
    limit_s: float | None = None


class Reduce(NamedTuple):
    reducer: ReducerSpec
    chunks: list[Chunk]
    limit_s: float | None = None


class Finish(NamedTuple):
    reducer: ReducerSpec
    state: bytes | None
    limit_s: float | None = None


Work = Prepare | Read | Reduce | Finish


class WorkFailed(Exception):
    """The text is one line for the user."""
