"""An agent whose hardware and link can be made to misbehave."""

import math
import random
from collections import deque

from basestation.scenario.faults import Fault, slowdown
from node_agent.agent import Agent
from node_agent.protocol import wire
from node_agent.protocol.messages import Data


class FaultyAgent(Agent):
    """Without faults, it is the agent that a Pi runs."""

    _paused = _cut = False
    _loss = 0.0
    _backlog: deque[tuple[str, bytes]] | None = None

    def suffer(self, faults: list[Fault]) -> None:
        """Be under exactly these faults from now on."""
        kinds = {fault.kind for fault in faults}
        self._paused, self._cut = "pause" in kinds, "cut" in kinds
        self._loss = 1 - math.prod(1 - fault.share for fault in faults if fault.share)
        self.peer.slowdown = slowdown(faults)
        while self._backlog and not self._paused:
            self.receive(*self._backlog.popleft())
        self.step()

    def lose_memory(self) -> None:
        """Before a kill, which must not spool a stream's samples as an orderly stop does."""
        if self._recorder:
            self._recorder.is_killed = True

    def receive(self, topic: str, payload: bytes) -> None:
        if self._paused:
            self._backlog = self._backlog or deque(maxlen=10_000)
            self._backlog.append((topic, payload))
        elif not self._cut:
            super().receive(topic, payload)

    def step(self) -> None:
        if not self._paused:
            super().step()

    def transmit(self, url: str | None, topic: str, payload: bytes) -> None:
        lost = (
            self._loss and random.random() < self._loss and isinstance(wire.decode(payload), Data)
        )
        if not (self._cut or lost):
            super().transmit(url, topic, payload)
