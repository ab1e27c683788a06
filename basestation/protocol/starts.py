"""How the nodes learn that an attempt begins: it is announced, or it has been booked ahead.

A booking is for the tree and the plan of the last round, and for one round in each slot. It is
given up at the first sign that a node may not follow it, and whenever a larger number goes out.
The next round is then announced, unless there is time to book again. For the nodes' side, see
node_agent/protocol/booking.py.

A `Start` is sent ahead of its instant by 10 ms plus 0.4 ms per node. With `real` timing, the
slowest node's answering delay is added.
"""

from collections.abc import Callable

from basestation.protocol.deadline import Cutoff
from basestation.protocol.messenger import Messenger
from basestation.protocol.numbering import Numbering
from basestation.protocol.roster import Roster
from basestation.protocol.round import ActiveRound, RoundRequest
from node_agent.model.config import RunConfig
from node_agent.protocol import messages as m
from node_agent.protocol.booking import MOST_ROUNDS, NUMBER_STEP, nth_start
from node_agent.reducers.catalog import keeps_origin

# Two instants that are this close differ only by rounding.
_SAME_S = 1e-5


class Starts:
    """`latest` is the number of the latest attempt or booking.

    With `follows_tree`, a Start goes down the tree and is not broadcast.
    """

    def __init__(
        self,
        messenger: Messenger,
        roster: Roster,
        numbers: Numbering,
        config: RunConfig,
        boot: int,
        follows_tree: bool,
    ) -> None:
        self.latest, self.follows_tree = 0, follows_tree
        # Gives a slot's Unix time, if the nodes need it to date their readings.
        self.date_of: Callable[[int], float] | None = None
        self._messenger, self._numbers, self._boot = messenger, numbers, boot
        self._jobs, self._roster = config.jobs, roster
        self._root = roster.tokens[roster.root.id]
        self._booking: m.Booking | None = None

    def book(self, first: RoundRequest, period: float, rounds: float, now: float) -> None:
        rounds = int(min(rounds, MOST_ROUNDS))
        self.latest = self._numbers.next(reserved=rounds)
        start = self._start(first, self.latest + NUMBER_STEP, first.slot, first.at, now)
        if first.cutoff:
            start = start._replace(interim=self._interim_times(first.cutoff, first.cutoff.within_s))
        self._booking = m.Booking(self.latest, start._replace(booked=True), period, rounds)
        self._messenger.send(self._root, self._booking)

    def is_booked(self, request: RoundRequest) -> bool:
        return self._booked(request) is not None

    def cancel(self) -> None:
        """The nodes need not be told. They go on until the next Start or booking comes."""
        self._booking = None

    def hear(self, status: m.Status) -> None:
        """From a node of the tree."""
        booking = self._booking
        if booking and status.booking != booking.number:
            self.cancel()

    def has_gone_on(self, status: m.Status) -> bool:
        """Whether the node has left the latest attempt for a later one that was booked."""
        return status.attempt > self.latest and self._numbers.is_ours(status.attempt)

    def begin(self, current: ActiveRound, slot: int, at: float, now: float) -> m.Start:
        """The round's next attempt: the booked one if that holds, or else a new one for `at`."""
        request, booking = current.request, self._booking
        start = self._booked(request)
        if start and booking and slot == start.slot and now < start.at + booking.period:
            # The root begins only now, so that its result cannot come before it is awaited.
            start = start._replace(clock=m.Clock(self._boot, now))
            self._messenger.send(self._root, start)
        else:
            self.cancel()
            start = self._start(request, self._numbers.next(), slot, at, now)
            start = start._replace(check=self._to_check(current))
            if request.cutoff and request.replay is None:
                times = self._interim_times(request.cutoff, current.time_left(at))
                start = start._replace(interim=times)
            self._messenger.send(self._root if self.follows_tree else None, start)
        self.latest = start.attempt
        current.announced(start)
        return start

    def _booked(self, request: RoundRequest) -> m.Start | None:
        """The booked Start for that round, unless it has been used."""
        booking = self._booking
        if booking is None or request.replay is not None:
            return None
        index = request.number - booking.first.round
        start = nth_start(booking, index)
        if index >= booking.rounds or start.attempt <= self.latest or start.slot != request.slot:
            return None
        if (start.interim is None) != (request.cutoff is None):
            return None
        if abs((self._date(request, start.slot) or 0) - (start.date or 0)) > _SAME_S:
            return None
        return start if abs(start.at - request.at) <= _SAME_S else None

    def _start(
        self, request: RoundRequest, attempt: int, slot: int, at: float, now: float
    ) -> m.Start:
        replay = None
        if request.replay is not None:
            model = request.schedule.model
            bits = sum(1 << model.network.index[node] for node in request.replay)
            jobs = request.only_jobs or tuple(range(len(self._jobs)))
            replay = m.Replay(bits.to_bytes(len(model.network) // 8 + 1), jobs, request.specs)
        clock, step_s, due_s = m.Clock(self._boot, now), request.step_s, request.expected_s
        start = m.Start(clock, attempt, request.number, at, step_s, due_s, replay=replay, slot=slot)
        return start._replace(date=self._date(request, slot))

    def _interim_times(self, cutoff: Cutoff, left_s: float) -> m.InterimTimes:
        positions = (member.position for member in self._roster.members.values())
        return cutoff.interim_times(left_s, max((p.depth for p in positions if p), default=1))

    def _date(self, request: RoundRequest, slot: int) -> float | None:
        if self.date_of and any(keeps_origin(job.reducer) for job in request.specs or self._jobs):
            return self.date_of(slot)
        return None

    def _to_check(self, current: ActiveRound) -> tuple[int, ...]:
        """Nodes may lack a user's reducer that only an earlier slot's job has."""
        jobs = current.request.specs or self._jobs
        known = [job.reducer for job in self._jobs]
        suspects = ((at, jobs[at].reducer) for at in current.verdicts.suspects)
        return tuple(at for at, reducer in suspects if not reducer.digest or reducer in known)
