"""A node's side of the protocol, free of I/O. See docs/protocol.md.

The driver reports messages, connections and finished work. After each, or after a burst of data,
it calls `advance`, then publishes `outbox`, keeps sessions at `router.urls`, sees to `work` and
sets a timer for `wake_at`. One boot of a node goes through these states:

    unassigned --> preparing --> negotiating --> ready --> in an attempt --> in a newer attempt
                       |
                       +--> refusing

preparing      It has an Assignment, and checks that it has a reducer and the readings for it.
               If its parent's broker is new to it, it also waits a little to get through there,
               unless a deadline leaves no time for that.
refusing       It lacks one of them. It says why in each Status, and joins no attempt.
               It prepares again if its sensor can be loaded after all.
negotiating    Only if the assignment gave it no roles: it settles them with its neighbours.
ready          It waits for a Start, or for the instant of a round that is booked.
in an attempt  An `Attempt` does the work. It is kept after the node has sent its last packet,
               because the parent may have lost some, and the basestation may ask for the trace.

A newer Assignment leads from any state back to preparing. A node never decides by itself that a
neighbour is dead or that an attempt is over, since only the basestation sees the whole tree. It
just answers, and forgets whatever a larger number has replaced. Hence these invariants:

- A boot joins an attempt only under an assignment made for that boot, by that basestation.
- It joins each attempt at most once, and a newer attempt or assignment clears the older.
- It takes packets only from the boots that its assignment lists as children.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from node_agent.model.config import DEFAULT_MAX_MESSAGE
from node_agent.model.node import FULL_SPEED
from node_agent.model.slots import Holdings, Standing, Timetable
from node_agent.model.work import Prepare, Work
from node_agent.protocol import messages as m
from node_agent.protocol import wire
from node_agent.protocol.attempt import Attempt, RootResult
from node_agent.protocol.booking import BookedRounds
from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.negotiation import Negotiation
from node_agent.protocol.routing import Router
from node_agent.protocol.topics import BASE, Topics, sender_of
from node_agent.protocol.transport import Window

# Segments that outran their attempt's Start, for each child. Any beyond these count as lost.
_MAX_EARLY = 10_000
# How long a new assignment waits for the way through the parent's broker.
_CONNECT_S = 5.0
# For each link on its way, an idle connection may stay unchecked for this long, or for four rounds.
_QUIET_S = 120.0


class Peer:
    def __init__(self, token: str, topics: Topics, boot: int, clock: BasestationClock) -> None:
        self.token, self.topics, self.boot = token, topics, boot
        # A hop broker's URL or None, a topic and a payload.
        self.outbox: list[tuple[str | None, str, bytes]] = []
        self.router = Router(self._send_via)
        # By the topic at a hop broker on which it is heard, each neighbour.
        self.hop_senders: dict[str, str] = {}
        self.attempt: Attempt | None = None
        # With a live sensor: what to say of it in a Status, and a request that awaits the disk.
        self.standing: Callable[[float], Standing] | None = None
        self.spool_request: m.SpoolRequest | None = None
        # The kernel's counts for the session at a hop broker's URL, or at None.
        self.tcp_counts: Callable[[str | None], m.TcpCounts | None] = lambda url: None
        self.dropped = 0
        # Factors on the compute and the send time, for hardware that the scenario does not know.
        self.slowdown = FULL_SPEED
        self._clock = clock
        self._booked = BookedRounds(boot, clock, self._send)
        self._seen = 0
        self._assignment: m.Assignment | None = None
        self.negotiation: Negotiation | None = None
        self._preparing: Prepare | None = None
        self._refusal: str | None = None
        # With the time at which each came.
        self._early: dict[str, deque[tuple[m.Data, float]]] = {}
        self._window, self._decoder = Window(), wire.Decoder()
        self._echo: m.Clock | None = None
        self._echo_at = 0.0
        self._error_told = self._detour_told = False
        self._connecting_until = 0.0
        # When the last two rounds began that were booked, or whose Starts came down the tree.
        self._started_at: tuple[float, ...] = ()

    @property
    def work(self) -> Work | None:
        return self.attempt.work if self.attempt else self._preparing

    @property
    def wake_at(self) -> float | None:
        wake_at = self._booked.wake_at
        if self.attempt and self.attempt.interim:
            wake_at = min(wake_at, self.attempt.interim.wake_at)
        if self.attempt and self.attempt.wake_at is not None:
            return min(wake_at, self.attempt.wake_at)
        return wake_at if wake_at < math.inf else None

    @property
    def timetable(self) -> Timetable | None:
        """On this node's clock. None while it last heard the clock of another basestation."""
        if self._assignment is None or self._assignment.clock.boot != self._clock.reading(0).boot:
            return None
        timetable = self._assignment.timetable
        return timetable and timetable._replace(origin=self._clock.local(timetable.origin))

    def will(self) -> tuple[str, bytes]:
        return self.topics.to(BASE, self.token), wire.encode(m.LastWill(self.boot))

    def quiet_s(self, url: str | None, now: float) -> float | None:
        """How long the session at that broker may be idle without a check, if that is long.

        Rounds that keep coming show that all is well, and a check of the session at the
        basestation's broker would cross every link on the way there.
        """
        if not (self._started_at and self._assignment):
            return None
        period = self._started_at[-1] - self._started_at[0]
        if now - self._started_at[-1] > 2 * period + _QUIET_S / 6:
            return None
        return max(_QUIET_S, 4 * period) * (1 if url else self._assignment.position.depth)

    def hop_lost(self, url: str, now: float) -> None:
        """The session at that hop broker has ended, or could not begin."""
        self.router.disconnected(url)
        is_parents = self._assignment and url == self._assignment.position.parent_broker
        if is_parents and now < self._connecting_until:
            self._connecting_until = now
            self.send_status(now)

    def connected(self, now: float) -> None:
        """The subscriptions are in place. What was sent before may have been lost."""
        self._booked.cancel()
        self.send_status(now)
        if self.attempt:
            self.attempt.poll()

    def receive(self, topic: str, payload: bytes, now: float) -> bool:
        """True for a child's data, after which more may be received before `advance`."""
        sender, attempt = self.hop_senders.get(topic) or sender_of(topic), self.attempt
        try:
            # Only the basestation sends a node anything long enough to come in fragments.
            message = (
                self._decoder.decode(BASE, payload) if sender == BASE else wire.decode(payload)
            )
        except wire.Malformed:
            self.dropped += 1
            return False
        self.router.heard(sender, message, topic in self.hop_senders)
        match message:
            case m.Data():
                is_taken = attempt and attempt.receive(sender, message, now)
                if (
                    not is_taken
                    and self._assignment
                    and sender in self._assignment.position.children
                ):
                    self._early.setdefault(sender, deque(maxlen=_MAX_EARLY)).append((message, now))
            case m.Poll():
                if attempt:
                    attempt.receive(sender, message, now)
            case m.Hello() | None:
                pass
            case m.Ack():
                if attempt and sender == attempt.position.parent:
                    attempt.acknowledge(message, now)
            case m.Booking():
                self._book(sender, message, now)
            case m.ClockCheck() | m.Cancel():
                self._booked.receive(sender, message, now)
            case m.ScheduleMessage():
                if self.negotiation and self.negotiation.roles is None:
                    self.negotiation.receive(sender, message)
                    if self.negotiation.roles is not None or self.negotiation.error:
                        self.send_status(now)
            case m.Assignment() | m.StatusRequest() | m.Start() if sender == BASE:
                if self._assignment and message.clock.boot != self._assignment.clock.boot:
                    self._booked.cancel()
                if self._moves_log_time(message):
                    self._clock.forget()
                self._clock.observe(message.clock, now)
                self._echo, self._echo_at = message.clock, now
                self._handle_request(message, now, broadcast=topic == self.topics.everyone)
            case m.Start():
                if self._assignment and sender == self._assignment.position.parent:
                    self._clock.observe(message.clock, now)
                    self._join(message, now, pass_on=True)
            case m.SpoolRequest() if sender == BASE:
                is_ready = self._assignment and not (self._preparing or self._refusal)
                if is_ready and self._assignment and self._assignment.since == message.since:
                    self.spool_request = message
            case m.TraceRequest() if sender == BASE:
                if attempt and message.attempt == attempt.number:
                    self._send(BASE, self._trace(attempt))
                    self.dropped = 0
            case _:
                self.dropped += 1
        return isinstance(message, m.Data)

    def done(self, result: Any, now: float) -> RootResult | None:
        """`work` has given this result. The root's last work gives that of the attempt."""
        if self.attempt:
            return self.attempt.done(result, now)
        self._preparing = self._refusal = None
        self.send_status(now)
        return None

    def failed(self, reason: str, now: float) -> RootResult | None:
        """`work` could not be done. The attempt may have a result even so."""
        if self.attempt:
            return self.attempt.failed(reason, now)
        self._preparing, self._refusal = None, reason
        self.send_status(now)
        return None

    def prepare_again(self) -> None:
        """What the node lacked for its assignment may be there now."""
        if self._assignment and self._refusal:
            self._preparing = Prepare(self._assignment.config, self.timetable)

    def report_spool(self, request: m.SpoolRequest, holdings: Holdings) -> None:
        self._send(BASE, m.SpoolReport(request.since, request.first, holdings))

    def advance(self, now: float) -> None:
        if now >= self._booked.wake_at:
            self._follow_booking(now)
        if self._detour_told != self.router.on_detour and not self._preparing:
            self.send_status(now)
            if self.attempt:
                self.attempt.poll()
        if attempt := self.attempt:
            attempt.advance(now, self.slowdown)
            if attempt.error and not self._error_told:
                self._error_told = True
                self.send_status(now)

    def _handle_request(
        self, message: m.Assignment | m.StatusRequest | m.Start, now: float, broadcast: bool
    ) -> None:
        if isinstance(message, m.Start):
            self._join(message, now, pass_on=not (broadcast or message.booked))
            if not message.probe:
                return
            self._booked.forget(before=message.attempt)
            if self.attempt and self.attempt.number == message.attempt:
                if message.idle and message.interim:
                    self.router.check_parent()
                elif message.idle and self.attempt.awaits_ack:
                    self.router.polling_in_vain()
                self.attempt.poll()
        elif isinstance(message, m.StatusRequest):
            if message.negotiate and self.negotiation:
                self.negotiation.call()
        elif message.position.boot == self.boot and message.since > self._seen:
            self._booked.cancel()
            self._assignment, self._seen = message, message.since
            neighbours = filter(None, (message.position.parent, *message.position.children))
            self.hop_senders = {self.topics.hop(self.token, each): each for each in neighbours}
            is_untried = self.router.assign(message.position)
            if message.is_urgent:
                self._connecting_until = now
            elif is_untried:
                self._connecting_until = now + min(_CONNECT_S, message.config.patience)
            # No poll would show that a hop broker has frozen, so repeats go the other way.
            self.negotiation = Negotiation(message, self._send, partial(self._send_via, None))
            self._preparing = Prepare(message.config, self.timetable)
            self._refusal, self.attempt, self.spool_request = None, None, None
            return
        self.send_status(now)

    def _may_join(self, clock: m.Clock, number: int) -> bool:
        is_ready = self.negotiation and self.negotiation.choices is not None
        if self._assignment is None or not is_ready or self._preparing or self._refusal:
            return False
        return clock.boot == self._assignment.clock.boot and number > self._seen

    def _book(self, sender: str, booking: m.Booking, now: float) -> None:
        if self._assignment and sender == (self._assignment.position.parent or BASE):
            self._clock.observe(booking.first.clock, now)
            if self._may_join(booking.first.clock, booking.number):
                self._seen = booking.number
                self._booked.follow(booking, self._assignment.position, now)

    def _follow_booking(self, now: float) -> None:
        if start := self._booked.advance(now, is_free=not self.attempt or self.attempt.is_finished):
            self._join(start, now, pass_on=False)
        elif not self._booked.number:
            self.send_status(now)

    def _join(self, start: m.Start, now: float, pass_on: bool) -> None:
        if not self._may_join(start.clock, start.attempt):
            return
        assert self._assignment and self.negotiation and self.negotiation.choices is not None
        assignment, choices = self._assignment, self.negotiation.choices
        if assignment.config.is_removed and start.replay is None:
            return
        if not start.booked:
            self._booked.forget(before=start.attempt)
        if start.replay is None and (pass_on or (start.booked and self.router.urls)):
            self._started_at = (*self._started_at[-1:], now)
        clock = self._booked if self._booked.number and assignment.position.parent else self._clock
        self._seen, origin = start.attempt, clock.local(start.at)
        links, timetable = (self._window, self.router, self._send), self.timetable
        self.attempt = Attempt(self.token, start, origin, assignment, choices, *links, timetable)
        self._error_told = False
        self.router.try_parent_again()
        if pass_on:
            self._pass_on(start, list(assignment.position.children), now)
        for child, early in self._early.items():
            for data, came_at in early:
                self.attempt.receive(child, data, came_at)
        self._early.clear()

    def _trace(self, attempt: Attempt) -> m.NodeTrace:
        trace, parent = attempt.trace(self.dropped), attempt.position.parent
        if parent and self._assignment and self._assignment.config.timing == "real":
            return trace._replace(tcp=self.tcp_counts(self.router.via(parent)))
        return trace

    def _moves_log_time(self, message: m.Message) -> bool:
        """A basestation that finds that its clock has stood still assigns every node anew."""
        before = self._assignment
        if not (isinstance(message, m.Assignment) and before and message.since > self._seen):
            return False
        is_same = message.clock.boot == before.clock.boot
        return is_same and before.timetable not in (None, message.timetable)

    def _pass_on(self, start: m.Start, children: list[str], now: float) -> None:
        # A child's clock is as good as its quickest Start, so each gets its turn to be first.
        first = start.round % max(1, len(children))
        for child in children[first:] + children[:first]:
            self._send(child, start._replace(clock=self._clock.reading(now)))

    def send_status(self, now: float) -> None:
        self._detour_told = self.router.on_detour
        connecting = self._detour_told and now < self._connecting_until
        assignment, attempt = self._assignment, self.attempt
        status = m.Status(
            boot=self.boot,
            seen=self._seen,
            since=assignment.since if assignment and not (self._preparing or connecting) else 0,
            roles=self.negotiation.roles if self.negotiation else None,
            attempt=attempt.number if attempt else 0,
            sent=attempt.sent if attempt else 0,
            awaited=attempt.awaited() if attempt else {},
            refusal=self._refusal or (self.negotiation.error if self.negotiation else None),
            error=attempt.error if attempt else None,
            echo=self._echo,
            held_s=now - self._echo_at if self._echo else 0,
            standing=self.standing(now) if self.standing else None,
            on_detour=self._detour_told,
            booking=self._booked.number,
        )
        self._send(BASE, status)

    def _send(self, recipient: str, message: m.Message) -> None:
        self._send_via(self.router.via(recipient), recipient, message)

    def _send_via(self, url: str | None, recipient: str, message: m.Message) -> None:
        limit = self._assignment.config.max_message if self._assignment else DEFAULT_MAX_MESSAGE
        topic = (self.topics.hop if url else self.topics.to)(recipient, self.token)
        for payload in wire.encode_within(message, limit):
            self.outbox.append((url, topic, payload))
