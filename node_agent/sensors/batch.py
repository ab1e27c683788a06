"""What a live sensor gave, and when. A batch knows no slot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

# For each job its readings, or the reason why it has none.
ByJob = list[list[Any] | str]


class Gap(NamedTuple):
    """A stream did not run from `since` until `until`, or only the channel of one `job` did not."""

    since: float
    until: float
    reason: str
    job: int | None = None


class Batch(NamedTuple):
    """One call of a sensor, or the samples of a stream from `since` until just before `until`.

    Times are those of `host.uptime`. A call began at `since`, which equals `until`. None stands
    for each value that was no reading.

    A stream has the `times` at which it yielded anything, in order. `sources` has for each job the
    index in `times` of each reading, which for a window is that of its last sample. It has None
    for a job with one reading for each of `times`, or with a reason in place of its readings.

    `lost` says why, if samples that the stream had yielded were lost. A gap covers their time.
    """

    since: float
    until: float
    readings: ByJob
    times: Sequence[float] | None = None
    sources: Sequence[Sequence[int] | None] = ()
    gaps: Sequence[Gap] = ()
    lost: str = ""
