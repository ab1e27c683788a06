"""Rounds that a node begins by its own clock, so that no Start has to cross its link.

A `Booking` stands for the Starts of many rounds, each with an attempt number of its own. A node
makes each Start when its time has come, and joins it like any other. So nothing here bears on
exactly-once: a node that follows a booking which the basestation has given up only sends packets
of an attempt that nobody awaits, and one that misses a round is found by the probes.

A node stops following a booking when
- a probe comes, or a Start with a larger number. These reach every node.
- it has not sent all of one round when the next is due, or has slept through a round.
- its parent leaves several questions for the time unanswered, or sends a `Cancel`.
- it is assigned anew, reconnects, or hears another basestation.
In all but the first case, it sends its children a `Cancel`.

The node asks its parent for the time when the links are idle: at once, in the first few periods,
and then ever more rarely. A parent answers once it has had an answer itself, and the root has the
basestation's own clock. Until the first answer, the node is late by the time that the booking took.
"""

import math
from collections.abc import Callable

from node_agent.protocol.clock import BasestationClock, RoundTripClock
from node_agent.protocol.messages import (
    Booking,
    Cancel,
    Clock,
    ClockCheck,
    Message,
    Start,
    TreePosition,
)

# From one number of a basestation to its next. The bits below are from its boot id.
NUMBER_STEP = 1 << 30
MOST_ROUNDS = 1000
# Booked rounds take less than this share of their period, and clocks are checked in the rest.
BUSY_SHARE = 0.5
# The most rounds from one check of the clock to the next.
ROUNDS_A_CHECK = 100

_MOST_UNANSWERED = 3
# A node joins a round ahead of its instant by this time, or by this share of a short period.
_LEAD_S, _LEAD_SHARE = 0.02, 0.1
# An answer waits this long, or this share of a period. Otherwise it would queue behind TCP's
# acknowledgement of the question, and seem to have the longer way.
_HOLD_S, _HOLD_SHARE = 0.05, 0.02


def nth_start(booking: Booking, index: int) -> Start:
    first, later_s = booking.first, index * booking.period
    return first._replace(
        attempt=first.attempt + index * NUMBER_STEP,
        round=first.round + index,
        at=first.at + later_s,
        slot=first.slot + index,
        date=None if first.date is None else first.date + later_s,
    )


class BookedRounds:
    """Call `advance` at `wake_at`. The root only passes a booking on, and tells the time."""

    def __init__(
        self, boot: int, one_way: BasestationClock, send: Callable[[str, Message], None]
    ) -> None:
        self._one_way, self._send = one_way, send
        # Nodes ask at different moments, so that their messages do not queue behind each other.
        self._turn = boot * 0x9E3779B1 % 2**32 / 2**32
        self._booking: Booking | None = None
        self._position: TreePosition
        self._clock, self._basestation = RoundTripClock(), 0
        self._is_checked, self._unchecked_offset = False, 0.0
        self._begun = self._unanswered = 0
        self._join_at = self._ask_at = self._answer_at = math.inf
        self._asked_at = self._checked_at = -math.inf
        # By child, the question that is yet to be answered, and when it came.
        self._questions: dict[str, tuple[ClockCheck, float]] = {}

    @property
    def number(self) -> int:
        return self._booking.number if self._booking else 0

    @property
    def wake_at(self) -> float:
        return min(self._join_at, self._ask_at, self._answer_at)

    def local(self, instant: float) -> float:
        """An instant of the basestation's clock on ours, while the node follows a booking."""
        return self._clock.local(instant) if self._is_checked else instant + self._unchecked_offset

    def follow(self, booking: Booking, position: TreePosition, now: float) -> None:
        self._drop()
        self._booking, self._position = booking, position
        if self._basestation != booking.first.clock.boot:
            self._clock, self._basestation = RoundTripClock(), booking.first.clock.boot
        self._unchecked_offset = now - booking.first.clock.now
        for child in position.children:
            self._send(child, booking)
        if position.parent:
            self._plan_join()
            self._ask_at = now + self._turn * min(self._join_at - now, booking.period) / 2

    def forget(self, before: int) -> None:
        """Every node hears of that number, so the children need not be told."""
        if self.number < before:
            self._drop()

    def cancel(self) -> None:
        if self._booking:
            for child in self._position.children:
                self._send(child, Cancel(self._booking.number))
        self._drop()

    def receive(self, sender: str, message: ClockCheck | Cancel, now: float) -> None:
        if self._booking is None:
            return
        is_parent = sender == self._position.parent
        if isinstance(message, Cancel):
            if is_parent and message.number == self.number:
                self.cancel()
        elif is_parent and message.asked_at == self._asked_at:
            self._clock.observe(message, now)
            self._is_checked, self._checked_at = True, now
            self._asked_at, self._unanswered = -math.inf, 0
            self._plan_join()
        elif sender in self._position.children:
            self._questions[sender] = message, now
        if self._booking and self._questions and (self._is_checked or not self._position.parent):
            hold_s = min(_HOLD_S, _HOLD_SHARE * self._booking.period)
            self._answer_at = min(self._answer_at, now + hold_s)

    def advance(self, now: float, is_free: bool) -> Start | None:
        """The Start of a round that is due. The node `is_free` if it has sent all of the last."""
        booking = self._booking
        assert booking
        if now >= self._answer_at:
            self._answer(now)
        if now >= self._ask_at and self._position.parent:
            self._ask_at, self._asked_at = math.inf, now
            self._unanswered += 1
            self._send(self._position.parent, ClockCheck(now))
        if now < self._join_at:
            return None
        has_slept = now > self._join_at + booking.period
        if has_slept or not is_free or self._unanswered >= _MOST_UNANSWERED:
            self.cancel()
            return None
        start = nth_start(booking, self._begun)
        self._begun += 1
        if self._is_checked:
            # No Start comes to keep that clock right, and live readings get their slots by it.
            self._one_way.observe(Clock(self._basestation, self._clock.cautious(now)), now)
        self._plan_join()
        self._ask_at = math.inf
        if self._is_check_due(booking.period, now) and self._begun < booking.rounds:
            idle_share = 1 - BUSY_SHARE - 2 * _LEAD_SHARE
            share = BUSY_SHARE + self._turn * idle_share
            self._ask_at = self.local(start.at) + share * booking.period
        return start

    def _is_check_due(self, period: float, now: float) -> bool:
        if not (self._is_checked and self._clock.are_final):
            return True
        return now + period > self._checked_at + min(self._clock.holds_s, ROUNDS_A_CHECK * period)

    def _plan_join(self) -> None:
        booking, self._join_at = self._booking, math.inf
        if booking and self._begun < booking.rounds:
            at = self.local(booking.first.at + self._begun * booking.period)
            self._join_at = at - min(_LEAD_S, _LEAD_SHARE * booking.period)

    def _answer(self, now: float) -> None:
        questions, self._questions, self._answer_at = self._questions, {}, math.inf
        for child, (question, came_at) in questions.items():
            latest, earliest, is_final = came_at, now, True
            if self._position.parent:
                latest, earliest = self._clock.bounds(came_at)[1], self._clock.bounds(now)[0]
                is_final = self._clock.are_final
            self._send(child, ClockCheck(question.asked_at, latest, earliest, is_final))

    def _drop(self) -> None:
        self._booking, self._is_checked, self._questions = None, False, {}
        self._begun = self._unanswered = 0
        self._join_at = self._ask_at = self._answer_at = math.inf
