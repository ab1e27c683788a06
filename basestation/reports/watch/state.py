"""What a watcher knows of a live basestation, free of I/O. All that it hears is untrusted."""

from collections import deque
from typing import Annotated

import msgspec

from basestation.common.text import listed
from basestation.reports.formatting import amount
from basestation.runlog.folder import FORMAT
from basestation.runlog.reader import CheckedSpan, Line, RoundLine, too_new
from basestation.runlog.schema import SECONDS, Label
from basestation.scenario.faults import fault_text
from basestation.scenario.keys import MAX_NODES

# A basestation answers about twice a second.
SILENCE_S = 5.0
_REMEMBERED = 200


class StatusMessage(Line):
    """What the status topic carries. `elapsed_s` is None between rounds.

    `down` may have been cut short to fit the broker's limit, and `up` counts the rest.
    """

    nodes: Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)]
    down: list[str]
    up: int | None = None
    round: Label | None = None
    predicted_s: CheckedSpan | None = None
    elapsed_s: CheckedSpan | None = None
    attempts: int = 0
    recent: list[RoundLine] = msgspec.field(default_factory=list)


class WatchState:
    """Each method returns the news, as lines for a log."""

    def __init__(self, now: float) -> None:
        self.status: StatusMessage | None = None
        self.rounds: deque[RoundLine] = deque(maxlen=_REMEMBERED)
        self.heard_at = now
        self.silent = self.ended = False
        self.unreadable = ""
        self._announced: Label | None = None

    def hear(
        self, kind: type[StatusMessage] | type[RoundLine], payload: bytes, now: float
    ) -> list[str]:
        try:
            if (version := msgspec.json.decode(payload, type=Line).format) > FORMAT:
                return self._ignore(str(too_new("ignoring messages", version)))
            message = msgspec.json.decode(payload, type=kind)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return self._ignore("ignoring messages that are not Rootward's")
        if isinstance(message, RoundLine):
            return self._logged(message)
        assert isinstance(message, StatusMessage)
        news = ["the basestation is back"] if self.silent and self.status else []
        news += self._node_changes(message)
        for record in message.recent[-_REMEMBERED:]:
            news += self._logged(record)
        if message.elapsed_s is not None and message.round != self._announced:
            self._announced = message.round
            news.append(f"round {message.round}: running{_expected(message.predicted_s)}")
        self.status, self.heard_at, self.silent = message, now, False
        return news

    def tick(self, now: float) -> list[str]:
        if self.silent or now - self.heard_at < SILENCE_S:
            return []
        self.silent = True
        return [self.silence(now)]

    def silence(self, now: float) -> str:
        seconds = f"{now - self.heard_at:.0f} s"
        if self.status:
            return f"the basestation has been silent for {seconds}: it or the broker may be down"
        return (
            f"no word from a basestation in {seconds}: it may be starting or have another name, "
            "or the broker may not let us publish on its `watch` topic"
        )

    def _ignore(self, why: str) -> list[str]:
        news, self.unreadable = [why] * (not self.unreadable), why
        return news

    def _node_changes(self, status: StatusMessage) -> list[str]:
        before, after = set(self.status.down if self.status else ()), set(status.down)
        if self.status and before == after:
            return []
        changes = {"down": sorted(after - before), "back": sorted(before - after)}
        named = [f"{what}: {listed(nodes)}" for what, nodes in changes.items() if nodes]
        return ["; ".join([nodes_up(status), *named])]

    def _logged(self, record: RoundLine) -> list[str]:
        """A record comes whole as a result, and in brief with each later status."""
        key = record.round, record.latency_s
        if any((known.round, known.latency_s) == key for known in self.rounds):
            return []
        self.rounds.append(record)
        return ["; ".join([f"round {record.round}: {outcome(record)}", *remarks(record)])]


def nodes_up(status: StatusMessage) -> str:
    up = status.nodes - len(status.down) if status.up is None else status.up
    return f"{max(0, up):,} of {status.nodes:,} nodes up"


def outcome(record: RoundLine) -> str:
    if record.latency_s is None:
        return record.status
    took = amount(record.latency_s, SECONDS)
    if record.status == "failed":
        return f"failed after {took}"
    error = f" ({record.latency_s / record.predicted_s - 1:+.1%})" if record.predicted_s else ""
    return f"{record.status} in {took}{_expected(record.predicted_s)}{error}"


def remarks(record: RoundLine) -> list[str]:
    notes = [
        record.error,
        f"{record.attempts} attempts" if record.attempts > 1 else "",
        f"missing {listed(record.missing, 5)}" if record.missing and not record.error else "",
        f"new plan: {record.replanned.reason}" if record.replanned else "",
        *(f"fault: {fault_text(fault)}" for fault in record.faults[:3]),
    ]
    return list(filter(None, notes))


def _expected(predicted_s: float | None) -> str:
    return f", predicted {amount(predicted_s, SECONDS)}" if predicted_s else ""
