"""Plans again while rounds go on."""

import asyncio
import contextlib

from basestation.common.child import Child
from basestation.planning.prepared import planner_process
from basestation.planning.replanning import Replan, Replanner
from basestation.rounds.prediction.predictor import Predictor
from basestation.runlog.schema import Replanned


class BackgroundPlanner(contextlib.ExitStack):
    """The search runs in a child process, since a thread would hold up the root's agent."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self._predictor = predictor
        self._child: Child | None = None
        self._search: asyncio.Task[tuple[Replanner, Replan | None]] | None = None

    def begin(self) -> None:
        """Look for a new plan if speeds have changed, unless a search is under way."""
        if self._search is None and (question := self._predictor.question()):
            if self._child is None:
                self._child = self.enter_context(planner_process())
                self.callback(self._abandon)
            self._search = asyncio.create_task(asyncio.to_thread(self._child.call, question))

    async def adopt(self, wait: bool) -> Replanned | None:
        """Put a plan that has been found in force. Call it between rounds."""
        if self._search is None or not (wait or self._search.done()):
            return None
        search, self._search = self._search, None
        return self._predictor.adopt(*await search)

    def _abandon(self) -> None:
        if self._search:
            self._search.cancel()
