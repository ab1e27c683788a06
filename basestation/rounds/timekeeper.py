"""Keeps a log's clock by what the agents say of the time, and passes on their spools' troubles."""

import logging
from collections.abc import Sequence

from basestation.protocol.epochs import Heard
from basestation.rounds.basestation import Basestation
from basestation.rounds.slots import SlotClock, needs_a_witness
from basestation.runlog.folder import RunFolder
from node_agent.model.config import RunConfig

log = logging.getLogger("rootward")

# After a reboot, the first agent is awaited for this many times `patience`, and each further one.
_FIRST_PATIENCES, _NEXT_PATIENCES = 120, 3
_MOST_TROUBLES = 10


class Timekeeper:
    def __init__(
        self, basestation: Basestation, folder: RunFolder, config: RunConfig, period: float
    ) -> None:
        self._basestation, self._coordinator = basestation, basestation.coordinator
        self._folder, self._period = folder, period
        self._is_sensed, self._patience = config.source == "sensor", config.patience
        self._clock: SlotClock
        # By node, since the last record.
        self._troubles: dict[str, str] = {}

    async def wait_for_witness(self) -> None:
        """Until a node can show the time, or no more are likely to answer.

        The root's readings wait in its spool, so little is lost by waiting while nobody answers.
        """
        roster, standings = self._coordinator.roster, self._coordinator.standings
        while roster.absent() and needs_a_witness(
            self._folder, self._period, [*standings.values()]
        ):
            is_alone = len(roster.absent()) == len(roster.members) - 1
            seconds = self._patience * (_FIRST_PATIENCES if is_alone else _NEXT_PATIENCES)
            log.info("the time is not known; waiting up to %.0f s for a node that kept it", seconds)
            if not await self._basestation.wait_for_another(seconds):
                return

    def start(self, standings: Sequence[Heard], is_stream: bool) -> SlotClock:
        root, began = self._coordinator.roster.root.id, self._basestation.began
        self._clock = SlotClock(self._folder, self._period, standings, root, began, is_stream)
        if self._is_sensed:
            self._coordinator.follow(self._clock.timetable)
        return self._clock

    async def check(self) -> None:
        """Before each live round."""
        heard = [*self._coordinator.standings.values()]
        if self._is_sensed and self._period and self._clock.is_in_doubt(heard):
            self._clock.asking()
            await self._basestation.roll_call()
        standings = self._basestation.take_standings()
        self._troubles |= {heard.node: heard.standing.trouble for heard in standings}
        if self._clock.hear(standings):
            self._coordinator.follow(self._clock.timetable)

    def hints(self, slot: int) -> list[str]:
        """For the slot's live record. A node whose spool fails says so in every round."""
        latest = {each.node: each.standing.trouble for each in self._coordinator.standings.values()}
        troubles, self._troubles = self._troubles | latest, {}
        hints = [
            f"node {node!r}: {trouble}, so its readings are only in memory"
            for node, trouble in troubles.items()
            if trouble
        ]
        return [*self._clock.logging(slot), *hints[:_MOST_TROUBLES]]
