"""What the basestation publishes as JSON for others: each record, and its status for watchers."""

import asyncio
import contextlib
import json
import math
from collections import deque
from collections.abc import AsyncIterator

from basestation.rounds.basestation import Basestation
from basestation.runlog.folder import FORMAT
from basestation.runlog.logfile import Record
from basestation.runlog.punctuality import SlotCounter
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol import wire
from node_agent.protocol.topics import Topics
from node_agent.runtime import host

# A watcher asks for the status this often, and is answered no more often than that.
STATUS_PERIOD_S = 0.5
_BRIEF = "round", "status", "latency_s", "predicted_s"
_MOST_MISSING, _MOST_FAULTS, _LONGEST_ERROR = 5, 3, 200


class Publisher:
    """`current` describes the round or the wait under way. `logged` of `rounds` are done."""

    def __init__(
        self, basestation: Basestation, max_message: int, logged: int, rounds: float
    ) -> None:
        self.current: Record = {}
        self._logged, self._rounds = logged, None if rounds == math.inf else int(rounds)
        self._basestation, self._size = basestation, wire.max_body(max_message)
        self._recent: deque[Record] = deque(maxlen=30)
        self._slots = SlotCounter()

    def publish(self, record: Record) -> None:
        self._recent.append(_recalled(record))
        self._slots.add(record)
        self._logged = record["number"]
        self._publish(self._basestation.topics.results, "number", record)

    def publish_late(self, record: Record) -> None:
        self._publish(self._basestation.topics.late, "slot", record)

    def _publish(self, topic: str, key: str, record: Record) -> None:
        """A record that is over the broker's limit goes in parts, and then in brief."""
        session = self._basestation.session
        payload = json.dumps(record).encode()
        if len(payload) > self._size:
            starts = range(0, len(payload), self._size)
            for part, start in enumerate(starts, 1):
                session.publish(
                    f"{topic}/{record[key]}/{part}", payload[start : start + self._size], 1
                )
            brief = {name: record[name] for name in ("format", "number", "slot", *_BRIEF)}
            payload = json.dumps(brief | {"parts": len(starts)}).encode()
        session.publish(topic, payload, 1)

    @contextlib.asynccontextmanager
    async def answering(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer_watchers())
            yield
            answering.cancel()

    async def _answer_watchers(self) -> None:
        """Nothing is sent unasked, since the broker may be at the far end of a slow link."""
        basestation = self._basestation
        while await basestation.watched.wait():
            basestation.watched.clear()
            basestation.session.publish(basestation.topics.status, self._status())
            await asyncio.sleep(STATUS_PERIOD_S)

    def _status(self) -> bytes:
        coordinator = self._basestation.coordinator
        members = coordinator.roster.members.values()
        current = coordinator.current_round
        started = current and current.first_start
        down = [each.id for each in members if each.health.gone or not each.usable]
        recent = list(self._recent)
        status = {
            "format": FORMAT,
            "nodes": len(members),
            "up": len(members) - len(down),
            "logged": self._logged,
            "rounds": self._rounds,
            **self.current,
            "elapsed_s": max(0.0, host.uptime() - started) if started else None,
            "attempts": current.attempts if current else 0,
        }
        if self._slots.counts.slots:
            status["on_time"] = vars(self._slots.counts)
        # The two lists give way to the broker's limit.
        while True:
            payload = json.dumps(status | {"down": down, "recent": recent}).encode()
            if len(payload) <= self._size or not (down or recent):
                return payload
            down, recent = down[: len(down) // 2], recent[(len(recent) + 1) // 2 :]


def _recalled(record: Record) -> Record:
    """What a watcher shows of a round. It goes out with every status, so its lists are cut."""
    detail = {
        "attempts": record["attempts"] > 1 and record["attempts"],
        "missing": record["missing"][:_MOST_MISSING],
        "more_missing": len(record["missing"][_MOST_MISSING:]),
        "incomplete": record.get("incomplete", ())[:_MOST_MISSING],
        "more_incomplete": len(record.get("incomplete", ())[_MOST_MISSING:]),
        "error": record.get("error", "")[:_LONGEST_ERROR],
        "replanned": record.get("replanned"),
        "faults": record.get("faults", ())[:_MOST_FAULTS],
    }
    brief = {name: record[name] for name in ("number", "started_at", *_BRIEF)}
    if "on_time" in record:
        brief["on_time"] = record["on_time"]
    return brief | {name: value for name, value in detail.items() if value}


async def is_answering(broker: Broker, topics: Topics) -> bool:
    """Whether a basestation of this name is running on that broker already."""
    asked, heard = asyncio.Event(), asyncio.Event()

    def ask() -> None:
        session.publish(topics.watch, b"")
        asked.set()

    session = MqttSession(
        broker, topics.client_id("rival"), [topics.status], lambda *_: heard.set(), ask
    )
    async with asyncio.TaskGroup() as tasks:
        listening = tasks.create_task(session.run(must_connect=True))
        await asked.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2 * STATUS_PERIOD_S):
                await heard.wait()
        listening.cancel()
    return heard.is_set()
