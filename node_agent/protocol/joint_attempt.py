"""An attempt at a round of several jobs. The transport and the basestation see it as any other."""

from typing import Any

from node_agent.model.buffer import Chunk
from node_agent.model.joint import JobResult, JointNode
from node_agent.model.work import Finish, Read, Reduce
from node_agent.protocol.attempt import Attempt, RootResult


class JointAttempt(Attempt):
    """A `Read` gives a list with each job's readings, or with the reason why it has none.

    The root's `result` is a list of `JobResult`.
    """

    _node: JointNode | None
    # The root finishes its jobs one after the other, and has done so with the first `_finished`.
    _results: list[JobResult]
    _finished = 0

    def done(self, result: Any, now: float) -> RootResult | None:
        work, self.work = self.work, None
        if isinstance(work, Read):
            readings = self._own_readings(result)
            self._begin(readings, self._gap, now)
        elif isinstance(work, Reduce):
            assert self._node is not None
            self._node.reduced(result, self._ticks(now))
        else:
            return self._finish(self._results[self._finished]._replace(result=result))
        return None

    def failed(self, reason: str, now: float) -> RootResult | None:
        work, self.work = self.work, None
        if self._node is None:
            self._begin([], {self._me: reason}, now)
        elif isinstance(work, Reduce):
            self._node.failed(reason, self._ticks(now))
        else:
            account = self._results[self._finished].account
            account = account._replace(failure=account.failure or {self._me: reason})
            return self._finish(JobResult(account, 0, None))
        return None

    def _reduce(self, chunks: list[Chunk]) -> Reduce:
        assert self._node is not None and self._config.jobs
        job = self._config.jobs[self._node.job]
        return Reduce(job.reducer, chunks, job.limit_s)

    def _conclude(self) -> Finish:
        assert self._node is not None and self._config.jobs
        if not self._finished:
            self._results = self._node.results()
        job = self._config.jobs[self._finished]
        return Finish(job.reducer, self._results[self._finished].state, job.limit_s)

    def _finish(self, result: JobResult) -> RootResult | None:
        assert self._node is not None
        self._results[self._finished] = result
        self._finished += 1
        if self._finished < len(self._results):
            return None
        self._ended = True
        # A job that has failed dropped its readings on purpose, which is no miscount.
        readings = sum(
            each.account.readings if each.account.failure else each.readings
            for each in self._results
        )
        node = self._node
        return RootResult(self.number, self._results, readings, node.tally(), node.clock)

    def _begin(self, readings: list[Any], lacking: dict[str, str], now: float) -> None:
        jobs, timing = self.position.jobs, self._config.timing
        assert jobs is not None
        held = readings or [[]] * len(jobs)
        own = [
            each if isinstance(each, str) else Chunk.raw([x for x in each if x is not None])
            for each in held
        ]
        children = len(self._children)
        self._node = JointNode(self._me, jobs, children, own, self._start.round, timing)
        self._node.lacking = lacking
        self._units = sum(each.units for each in own if isinstance(each, Chunk))
        self._node.skipped = sum(len(each) for each in held if isinstance(each, list)) - self._units
        if timing != "paced":
            self._node.clock = max(0, self._ticks(now))
        self._deliver(now)

    def _deliver(self, now: float) -> None:
        jobs = len(self.position.jobs or ())
        if any(not each[1].part or each[1].part.job >= jobs for each in self._waiting):
            self._waiting.clear()
            self._fail("a child sent a packet of no known job")
        super()._deliver(now)

    def advance(self, now: float) -> None:
        if self._node:
            self._node.slowdown = self.slowdown
        super().advance(now)
