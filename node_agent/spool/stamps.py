"""Gives live readings their node and time as they leave the spool, for the jobs that keep those.

A time is the slot's date, which the basestation sends, plus the reading's distance from the slot's
instant in log time. The node's wall clock has no part in it, so it may be wrong or unset.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from node_agent.model.config import JobSpec
from node_agent.model.work import Read
from node_agent.reducers.catalog import keeps_origin, options_of
from node_agent.sensors.batch import Batch


class Stamps(NamedTuple):
    node: str
    date: float
    jobs: Sequence[JobSpec]

    def applied(self, batch: Batch, offsets: Sequence[float]) -> Batch:
        """`offsets` are the seconds from `date` to each of a stream's times, or to a call."""
        by_job = list(batch.readings)
        for number, (job, readings) in enumerate(zip(self.jobs, by_job, strict=False)):
            if isinstance(readings, str) or not keeps_origin(job.reducer):
                continue
            grouped = options_of(job.reducer)["grouped"]
            timed = zip(readings, self.milliseconds(batch, number, offsets), strict=True)
            by_job[number] = [self._stamped(each, at_ms / 1000, grouped) for each, at_ms in timed]
        return batch._replace(readings=by_job)

    def milliseconds(self, batch: Batch, job: int, offsets: Sequence[float]) -> list[int]:
        """The Unix time of each reading of that job."""
        if batch.times is None:
            offsets = [offsets[0]] * len(batch.readings[job])
        elif (sources := batch.sources[job]) is not None:
            offsets = [offsets[source] for source in sources]
        return [round((self.date + offset) * 1000) for offset in offsets]

    def _stamped(self, reading: Any, at: float, grouped: bool) -> Any:
        if reading is None:
            return None
        if grouped:
            group, value = reading
            return [group, [value, self.node, at]]
        return [reading, self.node, at]


def stamps_for(node: str, read: Read) -> Stamps | None:
    return None if read.date is None else Stamps(node, read.date, (read.jobs or read.config.jobs))
