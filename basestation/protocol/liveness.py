"""Tells a dead node from a slow one, and a restarted agent from a second one with the same id.

Silence alone proves little, because on a slow link a probe and its answer wait behind data. So
silence counts against a node only while the whole network is quiet:

- Nodes report `Progress` in the same stream as their data. While those reports come, no probe goes
  out, and everyone's silence starts again from zero.
- While the answers to one probe are still arriving, the next one waits.
- The root answers through the broker too. While it does not, the broker is to blame.
- The time between probes, and the silence that is allowed, grow with the delay of past answers.
  Those that waited behind assignments are far slower than the links, which a round then shows.

The pause between probes starts at `interval`, and doubles up to a second or a fifth of `patience`.
It is never under twice the delay of the slowest node's answers. A silent node is therefore given up
on after `patience` and five to seven such delays.

A last will is different. The broker has seen the connection end, so the node has `patience` to
come back, however busy the links are.

A node also sits out a round, with a hint, in these cases:

- Its packets do not arrive: it answers probes for twice `patience` while its parent awaits one
  segment.
- Its agent keeps dying: two boots ended without a finished round.
- Two agents use its id: two boots were alive at once. It returns when one has been silent for 5 s.
- It never gets ready: loading takes over 30 s, or six times `patience` if that is more.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median_high
from typing import NamedTuple

_BOOTS_REMEMBERED = 4
# A node that has died this often without finishing a round in between is not waited for again.
_CRASH_LOOP = 2
# Longer than an agent's pause before it reconnects, in case the broker lets in one twin at a time.
_TWIN_S = 5.0
# Data that is too small to be reported can fill a queue about five times as much as a probe does.
_DELAYS_ALLOWED = 5
_IDLE_S = 2.5
# An answer crosses all links to the root, where a partial may cross only one.
_ROUNDS_AN_ANSWER = 2


class _Life(NamedTuple):
    """A boot began before `heard_at`, and still ran at `alive_at`."""

    heard_at: float
    alive_at: float


@dataclass(slots=True)
class Health:
    """What is known of one node's agent. `gone_at` is when its last will came."""

    boot: int = 0
    present: bool = False
    gone_at: float | None = None
    has_twin: bool = False
    crashes: int = 0
    unanswered: bool = False
    silent_s: float = 0.0
    delays: tuple[float, ...] = ()
    _lives: dict[int, _Life] = field(default_factory=dict)
    _switched_at: float = 0.0
    _heard_alone: int = 0
    _crashed_boot: int = 0

    @property
    def gone(self) -> bool:
        return self.gone_at is not None

    @property
    def crash_looping(self) -> bool:
        return self.crashes >= _CRASH_LOOP and not self.has_twin

    def hear(self, boot: int, alive_at: float, now: float) -> bool:
        """Take word from a boot. False if it is a late word from one that has been replaced."""
        known = self._lives.pop(boot, None)
        life = (
            _Life(known.heard_at, max(known.alive_at, alive_at)) if known else _Life(now, alive_at)
        )
        # No restart, and no delay of messages, can make two lives overlap.
        self.has_twin |= any(
            other.heard_at <= life.alive_at and life.heard_at <= other.alive_at
            for other in self._lives.values()
        )
        self._lives = dict([*self._lives.items(), (boot, life)][-_BOOTS_REMEMBERED:])
        if boot != self.boot:
            if known and not self.has_twin and alive_at < self._switched_at:
                return False
            self.count_crash()
            self.boot, self._switched_at, self._heard_alone = boot, now, 0
        self._heard_alone += 1
        if self.has_twin and self._heard_alone > 3 and now - self._switched_at > _TWIN_S:
            self.has_twin, self.crashes, self._lives = False, 0, {boot: life}
        self.present, self.gone_at, self.silent_s = True, None, 0.0
        return True

    def count_crash(self) -> None:
        """Once for each boot, since a connection can also break while the agent lives."""
        if self.boot != self._crashed_boot:
            self.crashes, self._crashed_boot = self.crashes + 1, self.boot


class FailureDetector:
    """Decides when to probe, and whom to give up on. The first of `ids` is the root."""

    def __init__(self, ids: tuple[str, ...], patience: float) -> None:
        self.nodes = {node: Health() for node in ids}
        self.root = self.nodes[ids[0]]
        # A probe costs a message a node, so larger networks get longer.
        self.interval = max(min(0.25, patience / 5), len(ids) * 1e-3)
        self.answer_s = self.interval
        self._patience, self.delay_s, self._pause_s = patience, 0.0, 0.0
        self._asked_at = self._answered_at = self._moving_until = -math.inf
        self.last_word_at = self._moved_at = -math.inf
        self._gone: set[str] = set()

    @property
    def probe_at(self) -> float:
        pause = max(self._pause_s, 8 * self.interval * self.root.unanswered)
        draining_until = self._answered_at + self.answer_s / 2
        moving_until = self._moving_until
        if not any(each.unanswered and each.present for each in self.nodes.values()):
            # Where answers come quickly, a probe costs little, and may find a loss.
            moving_until = min(moving_until, self._moved_at + 2 * self.answer_s)
        return max(self._asked_at + pause, draining_until, moving_until)

    def broker_is_silent(self, now: float) -> bool:
        return self.root.unanswered and now - self._answered_at > self.interval

    def asked(self, nodes: Iterable[str], now: float) -> None:
        """These nodes have been sent something that they will answer."""
        for node in nodes:
            self.nodes[node].unanswered = True
        self._asked_at = now

    def answered(self, node: str, delay_s: float | None, now: float) -> None:
        health = self.nodes[node]
        if health.unanswered:
            health.unanswered, self._answered_at = False, now
        self.last_word_at = now
        if delay_s is not None:
            health.delays = (*health.delays[-2:], delay_s)

    def round_took(self, nodes: Iterable[str], seconds: float) -> None:
        """Nodes begin late by their Start's way, so this time covers the way there and back."""
        longest_s = _ROUNDS_AN_ANSWER * seconds
        for health in map(self.nodes.__getitem__, nodes):
            health.delays = tuple(min(delay_s, longest_s) for delay_s in health.delays)

    def is_moving(self, now: float) -> bool:
        return now < self._moving_until

    def is_idle(self, since: float, now: float) -> bool:
        """Whether no data has moved for longer than a slow link explains."""
        quiet_s = now - max(since, self._moved_at)
        return not self.is_moving(now) and quiet_s > min(self._patience / 2, _IDLE_S) + self.delay_s

    def moved(self, now: float, next_s: float) -> None:
        self._moved_at, self._moving_until = now, max(self._moving_until, now + next_s)

    def will_came(self, node: str, now: float) -> None:
        health = self.nodes[node]
        health.gone_at = now if health.gone_at is None else health.gone_at
        health.count_crash()
        self._gone.add(node)

    def forgive(self, now: float) -> None:
        """The broker was out of reach, perhaps for everyone."""
        for health in self.nodes.values():
            health.unanswered, health.silent_s = False, 0.0
            health.gone_at = now if health.gone else None

    def hurry(self) -> None:
        """Probe as often as the links allow: something has changed, or is known to be lost."""
        delays = (
            median_high(each.delays) for each in self.nodes.values() if each.present and each.delays
        )
        # What holds up the root's answers as well is the broker or this host, and no link.
        self.delay_s = max(0.0, max(delays, default=0.0) - median_high(self.root.delays or [0.0]))
        self._pause_s = self.answer_s = max(self.interval, 2 * self.delay_s)

    def probe(self, nodes: Iterable[str], now: float) -> list[str]:
        """Call before each probe of these nodes. Returns those that are now given up on."""
        root, lost = self.root, []
        for node in nodes:
            health = self.nodes[node]
            if self._moved_at > self._asked_at:
                health.silent_s = 0.0
            elif health.unanswered and not root.unanswered:
                health.silent_s += self._pause_s
            if health.silent_s > self._allowed_s:
                health.present = False
                lost.append(node)
            health.unanswered = health.unanswered or health is not root
        root.unanswered, self._asked_at = True, now
        longer = min(2 * self._pause_s, 1.0, self._patience / 5)
        self.hurry()
        self._pause_s = max(self._pause_s, longer)
        return lost

    def give_up(self, nodes: Iterable[str]) -> None:
        """At once, since a deadline leaves no time for patience. Any word brings a node back."""
        for node in nodes:
            self.nodes[node].present = False

    def give_up_gone(self) -> None:
        self.give_up([node for node in self._gone if self.nodes[node].gone])

    def not_back(self, now: float) -> list[str]:
        """The nodes that are now given up on because they have not returned since their will."""
        lost = []
        for node in sorted(self._gone):
            health = self.nodes[node]
            if health.gone_at is None:
                self._gone.remove(node)
            elif self.broker_is_silent(now):
                health.gone_at = now
            elif now - health.gone_at > self._allowed_s:
                health.present = False
                self._gone.remove(node)
                lost.append(node)
        return lost

    @property
    def _allowed_s(self) -> float:
        return self._patience + _DELAYS_ALLOWED * self.delay_s
