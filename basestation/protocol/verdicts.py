"""Decides for each job whether an attempt's result stands, or the round is tried again.

A reducer may fail far from the readings that it cannot take, or only once, as when its process is
killed. So a job that fails becomes a suspect, and in the next attempt each node first tries that
job's reducer on its own readings. Only a suspect that fails again has failed.
"""

from collections.abc import Iterable, Mapping, Sequence

from node_agent.model.names import token
from node_agent.model.node import JobResult
from node_agent.model.work import TIMED_OUT
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.topics import BASE
from node_agent.reducers.grouped import TOO_MANY_GROUPS

_MISCOUNTED_ATTEMPTS = 3


class Verdicts:
    """For one round. `counts` has each job's readings by node, where that is known.

    `suspects` has the first failure of each job that has had one, by the job's index.
    """

    def __init__(self, counts: Sequence[Mapping[str, int]] | None) -> None:
        self._counts = counts
        self.suspects: dict[int, dict[str, str]] = {}

    def suspect(self, jobs: Iterable[int], failure: dict[str, str]) -> bool:
        """Whether another attempt could tell more about that failure of those jobs."""
        new = [job for job in jobs if job not in self.suspects]
        if not new or any(why.startswith((TOO_MANY_GROUPS, TIMED_OUT)) for why in failure.values()):
            return False
        self.suspects |= dict.fromkeys(new, failure)
        return True

    def judge(
        self, root_result: RootResult, tokens: Mapping[str, str], attempts: int
    ) -> RootResult | None:
        """The result that stands, or None for another attempt. `tokens` are of the tree's nodes."""
        jobs, again = [], False
        for index, job in enumerate(root_result.jobs):
            is_lacking = bool(job.account.lacking or root_result.tally.lacking)
            if job.account.failure:
                again |= self.suspect([index], job.account.failure)
                job = job.failed(job.account.failure)
            elif index in self.suspects and is_lacking and not job.readings:
                # The reducer takes no node's readings, so the fault is its own.
                job = job.failed(self.suspects[index])
            else:
                expected = self._expected(index, root_result, tokens)
                if not job.readings == job.account.readings == expected:
                    again |= attempts < _MISCOUNTED_ATTEMPTS
                    job = job.failed({BASE: f"the root has {job.readings} readings of {expected}"})
            jobs.append(job)
        return None if again else root_result._replace(jobs=jobs)

    def accepts(self, interim: RootResult) -> bool:
        """Whether some job has a result, and none is miscounted. No retry comes of it."""
        sound = [job for job in interim.jobs if not job.account.failure]
        return bool(sound) and all(job.readings == job.account.readings for job in sound)

    def _expected(self, index: int, root_result: RootResult, tokens: Mapping[str, str]) -> int:
        account = root_result.jobs[index].account
        if self._counts is None:
            return account.readings
        counts, lacking = self._counts[index], root_result.tally.lacking | account.lacking
        return sum(counts[node] for node, name in tokens.items() if name not in lacking)


def by_id(by_token: Mapping[str, str], nodes: Iterable[str]) -> dict[str, str]:
    """Agents name nodes by their tokens, and users by their ids."""
    if not by_token:
        return {}
    return {node: by_token[token(node)] for node in nodes if token(node) in by_token}


def error_of(job: JobResult, nodes: Iterable[str]) -> str:
    """Why that job failed, and on which node, if one is at fault."""
    for node, why in by_id(job.account.failure, nodes).items():
        if why != TOO_MANY_GROUPS:
            return f"node {node!r}: {why}"
    return next(iter(job.account.failure.values()))
