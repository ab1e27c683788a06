"""What a watcher knows of a live basestation, free of I/O. All that it hears is untrusted."""

from collections import deque
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple

import msgspec

from basestation.common.text import counted, listed
from basestation.reports.formatting import amount
from basestation.runlog.folder import FORMAT
from basestation.runlog.punctuality import Punctuality
from basestation.runlog.reader import CheckedSpan, Line, RoundLine, too_new
from basestation.runlog.schema import SECONDS, Label
from basestation.scenario.faults import fault_text
from basestation.scenario.keys import MAX_NODES

# A basestation answers about twice a second.
SILENCE_S = 5.0
_REMEMBERED = 200


class Event(NamedTuple):
    """A line of news. `at` is its local time, if it is not of this moment."""

    text: str
    at: str = ""


class RecentRound(RoundLine):
    """A record in brief. Its two counts are of the nodes that were cut from those lists."""

    more_missing: Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)] = 0
    more_incomplete: Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)] = 0


class StatusMessage(Line):
    """What the status topic carries. `elapsed_s` is None between rounds.

    `down` may have been cut short to fit the broker's limit, and `up` counts the rest.
    `logged` of `rounds` are done, and `rounds` is None if they have no end.
    """

    nodes: Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)]
    down: list[str]
    up: int | None = None
    round: Label | None = None
    predicted_s: CheckedSpan | None = None
    elapsed_s: CheckedSpan | None = None
    attempts: int = 0
    waiting: bool = False
    logged: int = 0
    rounds: int | None = None
    on_time: Punctuality | None = None
    recent: list[RecentRound] = msgspec.field(default_factory=list)


class WatchState:
    """`hear`, `tick` and `end` return the news, oldest first.

    A result that may have overtaken rounds which we missed is held until a status brings those.
    """

    def __init__(self, now: float) -> None:
        self.status: StatusMessage | None = None
        self.rounds: deque[RoundLine] = deque(maxlen=_REMEMBERED)
        self.heard_at = now
        self.silent = self.ended = False
        self.unreadable = ""
        self._announced: Label | None = None
        self._held: deque[RoundLine] = deque(maxlen=10 * _REMEMBERED)

    def hear(
        self, kind: type[StatusMessage] | type[RoundLine], payload: bytes, now: float
    ) -> list[Event]:
        try:
            if (version := msgspec.json.decode(payload, type=Line).format) > FORMAT:
                return self._ignore(str(too_new("ignoring messages", version)))
            message = msgspec.json.decode(payload, type=kind)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return self._ignore("ignoring messages that are not Rootward's")
        if isinstance(message, RoundLine):
            gap = bool(self.rounds) and message.number > self.rounds[-1].number + 1
            self._held.append(message)
            return [] if not self.silent and (gap or not self.status) else self._release()
        assert isinstance(message, StatusMessage)
        news = self._release(message.recent[-_REMEMBERED:])
        if self.silent and self.status:
            news.append(Event("the basestation is back"))
        news += map(Event, self._node_changes(message))
        if message.waiting and not (self.status and self.status.waiting):
            news.append(Event("the basestation is waiting for its agents"))
        if message.elapsed_s is not None and message.round != self._announced:
            self._announced = message.round
            news.append(Event(f"round {message.round}: running{_expected(message.predicted_s)}"))
        self.status, self.heard_at, self.silent = message, now, False
        return news

    def tick(self, now: float) -> list[Event]:
        if self.silent or now - self.heard_at < SILENCE_S:
            return []
        self.silent = True
        return [*self._release(), Event(self.silence(now))]

    def end(self) -> list[Event]:
        self.ended = True
        return self._release()

    def ending(self) -> str:
        """A run that was killed says nothing, so only its count of rounds shows that it was cut."""
        if self.status is None:
            return "the run has ended"
        logged = max([self.status.logged, *(record.number for record in self.rounds)])
        if self.status.rounds is None:
            return f"the run has ended: it was stopped after {counted(logged, 'round')}"
        if logged < self.status.rounds:
            return f"the run has ended early, after {logged:,} of {self.status.rounds:,} rounds"
        return "the run has ended"

    def silence(self, now: float) -> str:
        seconds = f"{now - self.heard_at:.0f} s"
        if self.status:
            return f"the basestation has been silent for {seconds}: it or the broker may be down"
        return (
            f"no word from a basestation in {seconds}: it may be starting or have another name, "
            "or the broker may not let us publish on its `watch` topic"
        )

    def _ignore(self, why: str) -> list[Event]:
        news, self.unreadable = [Event(why)] * (not self.unreadable), why
        return news

    def _node_changes(self, status: StatusMessage) -> list[str]:
        before, after = set(self.status.down if self.status else ()), set(status.down)
        if self.status and before == after:
            return []
        came = "joined" if self.status and self.status.waiting else "back"
        changes = {"down": sorted(after - before), came: sorted(before - after)}
        named = [f"{what}: {listed(nodes)}" for what, nodes in changes.items() if nodes]
        return ["; ".join([nodes_up(status), *named])]

    def _release(self, recent: Iterable[RecentRound] = ()) -> list[Event]:
        """A record comes whole as a result, and in brief with each later status."""
        heard = {(each.round, each.latency_s): each for each in (*recent, *self._held)}
        self._held.clear()
        for known in self.rounds:
            heard.pop((known.round, known.latency_s), None)
        new = sorted(heard.values(), key=lambda record: record.number)
        self.rounds += new
        return list(map(_logged, new))


def _logged(record: RoundLine) -> Event:
    text = "; ".join([f"round {record.round}: {outcome(record)}", *remarks(record)])
    return Event(text, _ended_at(record) if isinstance(record, RecentRound) else "")


def _ended_at(record: RoundLine) -> str:
    try:
        ended = datetime.fromisoformat(record.started_at) + timedelta(seconds=record.latency_s or 0)
        return f"{ended.astimezone():%H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return "--:--:--"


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
    cut = (
        (record.more_missing, record.more_incomplete) if isinstance(record, RecentRound) else (0, 0)
    )
    missing, incomplete = (
        listed(nodes, 5) + (f" and {more:,} more" if more else "")
        for nodes, more in zip((record.missing, record.incomplete), cut, strict=True)
    )
    notes = [
        record.error,
        "missed the deadline" if record.on_time is False else "",
        f"{record.attempts} attempts" if record.attempts > 1 else "",
        f"missing {missing}" if record.missing and not record.error else "",
        f"incomplete {incomplete}" if record.incomplete and not record.error else "",
        f"new plan: {record.replanned.reason}" if record.replanned else "",
        *(f"fault: {fault_text(fault)}" for fault in record.faults[:3]),
    ]
    return list(filter(None, notes))


def _expected(predicted_s: float | None) -> str:
    return f", predicted {amount(predicted_s, SECONDS)}" if predicted_s else ""
