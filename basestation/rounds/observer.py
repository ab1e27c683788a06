"""How others hear of a run's events, and add to its records."""

from collections.abc import Mapping
from typing import Any

from basestation.network.tree import Network
from basestation.planning.prepared import PreparedRun
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record
from basestation.runlog.schema import Round, RoundTrace
from node_agent.protocol.messages import NodeTrace


class Observer:
    """Hears of a run's events. They come on the basestation's loop, so they must be quick."""

    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        """The folder is open, and the agents are still to connect."""

    def agents_ready(self, step_ms: float | None) -> None:
        """The agents have connected, and the step is known."""

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        """A round's first attempt starts at that instant of the monotonic clock."""

    def faults_met(self) -> list[dict[str, Any]]:
        """The faults to note in the record of the round that has just ended. Asked once a round."""
        return []

    def amended(self, record: Round) -> Round:
        """The record to log, with what this observer has measured. Asked once a round."""
        return record

    def distorted(self) -> bool:
        """Whether the times of the round that was last logged are not the network's own."""
        return False

    def amend_trace(self, trace: RoundTrace) -> None:
        """Add to the trace of the round that was last logged."""

    def logged(self, record: Record) -> None:
        """The record is on disk, as this JSON object."""

    def logged_late(self, record: Record) -> None:
        """The record is in late.jsonl. It replaces every earlier record of its `slot`."""

    def traced(
        self, record: Round, tree: Network, reports: Mapping[str, NodeTrace], dropped: int
    ) -> None:
        """The nodes of `tree` have reported on the round. `dropped` counts malformed messages."""
