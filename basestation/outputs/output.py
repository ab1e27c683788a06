"""What the basestation asks of an output."""

import logging
from pathlib import Path

from basestation.outputs.freshness import Expiry
from basestation.runlog.logfile import Record

log = logging.getLogger("rootward")


class Output:
    """Making one checks its settings, and opens nothing.

    `logged` and `logged_late` are called between rounds, so they never wait for the network.
    """

    # Whether it sends what was logged before it started.
    keeps_history = False
    _complaint = ""

    def start(self, folder: Path) -> None:
        """The basestation has the run folder, and its name on the broker, to itself."""

    def logged(self, record: Record, expiry: Expiry) -> None:
        """A live round is in the log. After its `expiry`, it is not to be shown as the present."""

    def logged_late(self, record: Record) -> None:
        """An earlier slot has a new record in the log."""

    def stop(self, hurry: bool) -> None:
        """Only called after `start`. There is a `hurry` unless the run came to its own end."""

    def _complain(self, problem: str) -> None:
        """An outage is logged once, however long it lasts."""
        if problem != self._complaint:
            log.warning("%s", problem)
        self._complaint = problem

    def _recovered(self, news: str) -> None:
        if self._complaint:
            log.info("%s", news)
        self._complaint = ""
