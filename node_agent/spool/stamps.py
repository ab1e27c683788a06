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
            if batch.times is None:
                own = [offsets[0]] * len(readings)
            elif (sources := batch.sources[number]) is not None:
                own = [offsets[source] for source in sources]
            else:
                own = list(offsets)
            grouped = options_of(job.reducer)["grouped"]
            timed = zip(readings, own, strict=True)
            by_job[number] = [self._stamped(each, offset, grouped) for each, offset in timed]
        return batch._replace(readings=by_job)

    def _stamped(self, reading: Any, offset: float, grouped: bool) -> Any:
        if reading is None:
            return None
        at = round((self.date + offset) * 1000) / 1000
        if grouped:
            group, value = reading
            return [group, [value, self.node, at]]
        return [reading, self.node, at]


def stamps_for(node: str, read: Read) -> Stamps | None:
    return None if read.date is None else Stamps(node, read.date, (read.jobs or read.config.jobs))
