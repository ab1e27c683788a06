"""Bounds what a job costs that fails on a node's readings in slot after slot.

Once a slot has been given up while the live rounds lack the same node, that node's next slots are
put aside untried. After `MOST_ASIDE` of them, one is tried again. If that is given up too, they are
all logged as lost in one line. If the job counts the node in any round before that, they are tried
after all, so a reducer that is mended loses none of them.
"""

from collections.abc import Mapping
from typing import NamedTuple

from basestation.protocol.sweep import Debtor
from basestation.runlog.debts import Jobs, WriteOff
from node_agent.model.spans import merged

MOST_ASIDE = 100


class _Streak(NamedTuple):
    error: str
    aside: set[int]


class FailingJobs:
    def __init__(self, debtors: Mapping[str, Debtor]) -> None:
        self._debtors = debtors
        # By node and job.
        self._streaks: dict[tuple[str, int], _Streak] = {}
        self._lacked_live: Mapping[str, Jobs] = {}

    def note_live(self, lacked: Mapping[str, Jobs]) -> None:
        """By node, the jobs that lack it in the latest live round."""
        self._lacked_live = lacked
        for node, job in list(self._streaks):
            if job not in lacked.get(node, ()):
                self.counted(node, job)

    def counted(self, node: str, job: int) -> None:
        streak = self._streaks.pop((node, job), None)
        for slot in streak.aside if streak else ():
            self._debtors[node].try_again(slot)

    def to_try(self, node: str, jobs: Jobs, slot: int) -> Jobs:
        """Of these jobs. For the others, the slot is put aside."""
        tried = []
        for job in jobs:
            streak = self._streaks.get((node, job))
            if streak and (slot in streak.aside or len(streak.aside) < MOST_ASIDE):
                streak.aside.add(slot)
            else:
                tried.append(job)
        return tuple(tried)

    def given_up(self, node: str, job: int, error: str) -> list[WriteOff]:
        """A slot has had all its tries. Returns those that are lost with it."""
        lost = self._write_off(node, job)
        if job in self._lacked_live.get(node, ()):
            self._streaks[node, job] = _Streak(error, set())
        return lost

    def give_up_all(self) -> list[WriteOff]:
        return [each for node, job in self._streaks for each in self._write_off(node, job)]

    def _write_off(self, node: str, job: int) -> list[WriteOff]:
        streak = self._streaks.get((node, job))
        if not (streak and streak.aside):
            return []
        slots = merged((slot, slot) for slot in streak.aside)
        streak.aside.clear()
        return [WriteOff(node, slots, streak.error, (job,))]
