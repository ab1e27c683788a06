"""The basestation's side of the protocol, free of I/O. See docs/protocol.md.

The driver reports messages and the root's result, calls `advance` after each and at `wake_at`,
and publishes `messenger.outbox`. A round goes through these states:

    IDLE --> ASSIGNING --> NEGOTIATING --> RUNNING --> IDLE
                 ^              |             |
                 +-- SETTLING <-+-------------+

ASSIGNING    A tree of the usable nodes has been built. Those whose place in it is new have been
             told, and have yet to accept. In a steady network there are none.
NEGOTIATING  Only with the distributed scheduler: the nodes settle their roles among themselves.
RUNNING      An attempt has been announced, and the root's result is awaited.
SETTLING     The tree no longer holds, since a node restarted, was given up on or must sit out.
             Any of the three states leads here. Changes come in bursts, so the next tree is built
             a moment later.

A restarted node has lost the data of its whole subtree, so nothing of an attempt is ever kept:
the next one begins again from each node's own readings. Hence these invariants:

- An attempt starts only when every boot in the tree has accepted its place in that tree.
- Only the result of the newest attempt is taken, once, and only if its counts agree.
- A node that sits out does so for the rest of the round, so no node can restart it for ever.
- Every round ends by its deadline, which only the progress of data can move.

A late round, which gathers spooled readings, is a round like any other, but may be abandoned.

A round with a cut-off ends then, from any state, with the best interim result that the root has
given. It has no `patience`: see deadline.py, and the methods under "With a cut-off".

Who is alive, and when to ask, is for liveness.py to say. roster.py keeps what each node has been
told, and round.py what is known of the round. verdicts.py judges each job's result, reasons.py
words what went wrong, and messenger.py encodes and decodes. starts.py says how an attempt begins:
announced, or booked ahead.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto

from basestation.common.text import listed
from basestation.network.adoption import STRANDED
from basestation.network.tree import Network
from basestation.planning.model import Model
from basestation.protocol.deadline import has_failed, overdue_nodes
from basestation.protocol.epochs import Heard
from basestation.protocol.liveness import FailureDetector
from basestation.protocol.messenger import Messenger
from basestation.protocol.numbering import Numbering
from basestation.protocol.reasons import (
    CUT_OFF,
    DISCONNECTS,
    RESTARTS,
    TWINS,
    UNREADY,
    refusals,
    why_late,
)
from basestation.protocol.roster import Member, Roster
from basestation.protocol.round import DETOUR, ActiveRound, RoundRequest
from basestation.protocol.starts import Starts
from basestation.protocol.verdicts import Verdicts
from node_agent.model.config import RunConfig
from node_agent.model.names import token
from node_agent.model.slots import Timetable, lead_s
from node_agent.protocol import messages as m
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.topics import Topics

# A connection that ends this often in one round will not carry it.
_MAX_WILLS = 6
# A slow host can take this long to load a reducer's libraries.
_PREPARE_S = 30.0
# However slow a node finds its link, the others report too, or are probed after this long.
_LONGEST_PAUSE_S = 15.0
# Two hosts' clocks may run at rates that differ by less than this.
_DRIFT = 1e-3


class State(Enum):
    IDLE = auto()
    SETTLING = auto()
    ASSIGNING = auto()
    NEGOTIATING = auto()
    RUNNING = auto()


class Coordinator:
    """`boot` is also that of the root's agent, which runs in the same process.

    With `brokers`, the hop brokers' URLs by node, a Start goes down the tree and is not broadcast.
    """

    def __init__(
        self,
        model: Model,
        config: RunConfig,
        topics: Topics,
        boot: int,
        brokers: Mapping[str, str | None],
        leavers: Sequence[str] = (),
    ) -> None:
        self.detector = FailureDetector((*model.network.ids, *leavers), config.patience)
        self.roster = Roster(self.detector.nodes, brokers, leavers)
        self.state = State.IDLE
        pruned = set(map(token, model.network.pruned))
        self.messenger = Messenger(self.roster, topics, config.max_message, pruned)
        self.wake_at = 0.0
        self.answers = 0
        self.traces: dict[str, m.NodeTrace] = {}
        self._timetable: Timetable | None = None
        # By node and era, the standings that have come and that nobody has taken yet.
        self.standings: dict[tuple[str, int], Heard] = {}
        self.spool_reports: dict[str, m.SpoolReport] = {}
        self._model, self._config = model, config
        self._boot, self._numbers = boot, Numbering(boot)
        self.starts = Starts(
            self.messenger, self.roster, self._numbers, config, boot, bool(brokers)
        )
        self._lead_s = lead_s(len(model.network))
        self._round: ActiveRound
        self._tree = model.network
        self._stranded: list[str] = []
        self._unready: set[str] = set()
        self._late_at = self._settled_at = self._called_at = -math.inf
        self._ready_by = math.inf
        self._root_has_twin = False
        self._traced_attempt = 0

    @property
    def tree(self) -> Network:
        """The tree that the agents were last assigned."""
        return self._tree

    @property
    def current_round(self) -> ActiveRound | None:
        """The live round that is under way."""
        is_live = self.state is not State.IDLE and self._round.request.replay is None
        return self._round if is_live else None

    def begin(self, request: RoundRequest, now: float) -> ActiveRound:
        self._round = ActiveRound(request, now, now + request.timeout_s, Verdicts(request.counts))
        self.detector.not_back(now)
        self._ready_by = math.inf
        if request.cutoff:
            self.detector.give_up_gone()
        self._ask_absent(now)
        self._assign_tree(now)
        return self._round

    def follow(self, timetable: Timetable | None) -> None:
        """With a live sensor, before a live round. Every node is assigned anew."""
        self._timetable = timetable
        self.starts.cancel()
        for member in self.roster.everyone.values():
            member.position = None

    def abandon(self, now: float) -> None:
        """The nodes go on with the attempt until the next one begins."""
        self._end(now, "it was abandoned")

    def request_spool(self, node: str, first: int, until: int) -> None:
        self.messenger.send(
            self.roster.tokens[node], m.SpoolRequest(self.roster[node].since, first, until)
        )

    def request_status(self, now: float, recipient: str | None = None) -> None:
        self.messenger.send(recipient, m.StatusRequest(self._clock(now), False))

    def request_traces(self, attempt: int) -> None:
        self.traces, self._traced_attempt = {}, attempt
        self.messenger.send(None, m.TraceRequest(attempt))

    def connected(self, now: float) -> None:
        self.detector.forgive(now)
        self.request_status(now)
        self._suspect_loss(now)

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        opened = self.messenger.open(topic, payload)
        if opened is None:
            return
        member, message = opened
        match message:
            case m.Status():
                self._hear(member, message, now)
            case m.Progress():
                self._note_progress(message, now)
            case m.SpoolReport():
                if message.since == member.since:
                    self.spool_reports[member.id] = message
            case m.LastWill():
                if message.boot == member.health.boot:
                    self._note_will(member, now)
            case m.NodeTrace():
                if (message.boot, message.attempt) == (member.health.boot, self._traced_attempt):
                    self.traces[member.id] = message
            case _:
                self.messenger.dropped += 1

    def root_finished(self, root_result: RootResult, now: float) -> None:
        if not self._is_running(root_result.attempt):
            return
        if root_result.is_interim:
            return self._note_interim(root_result, now)
        tokens = {node: self.roster.tokens[node] for node in self._tree.ids}
        judged = self._round.verdicts.judge(root_result, tokens, self._round.attempts)
        if judged:
            self._end(now, judged)
        else:
            self._unsettle(now, is_over=True)

    def advance(self, now: float) -> None:
        if self.state is not State.IDLE:
            self._keep_deadline(now)
        if now >= self.wake_at:
            self._do_what_is_due(now)
        if self.state is not State.IDLE:
            self._wake_by(self._ready_by)
            if self._round.interim or self._round.needs_retry:
                self._wake_by(self._round.cut_at)

    def _do_what_is_due(self, now: float) -> None:
        detector = self.detector
        self.wake_at = now + detector.interval
        self._give_up(detector.not_back(now), now)
        if self.state is State.IDLE:
            self.wake_at = now + max(1.0, detector.interval)
            # While answers are coming in, the rest may be queued behind them.
            if now - detector.last_word_at > 1.0:
                self._ask_absent(now)
        elif now >= self._round.deadline:
            self._time_out(now)
        elif self.state is State.SETTLING:
            self._assign_tree(now)
        elif now < (probe_at := max(self._late_at, detector.probe_at)):
            self._wake_by(probe_at)
        elif not (self.state is State.NEGOTIATING and detector.is_moving(now)):
            self._probe(now)

    # What the nodes say.

    def _hear(self, member: Member, status: m.Status, now: float) -> None:
        health, echo = member.health, status.echo
        echo_at = echo.now if echo and echo.boot == self._boot else -math.inf
        if member is self.roster.root and status.boot != self._boot:
            self._root_has_twin = True
            return
        was_usable, seemed_alive = member.usable, health.present and not health.gone
        if not health.hear(status.boot, echo_at + status.held_s * (1 - _DRIFT), now):
            return
        self.answers += 1
        if member.id in self._tree.index:
            self.starts.hear(status)
        if status.standing:
            # A node that kept an earlier era's time has only its first Status to say so.
            era = status.standing.timetable.era if status.standing.timetable else 0
            self.standings[member.id, era] = Heard(member.id, now, status.standing)
        delay_s = now - echo_at - status.held_s
        self.detector.answered(member.id, delay_s if delay_s < math.inf else None, now)
        displaced = member.hear(status, now)
        if displaced and seemed_alive and member.usable and not health.crash_looping:
            # No will has come. If the other boot still runs, it must get the time to say so.
            self.request_status(now, self.roster.tokens[member.id])
            self._settled_at = now + self.detector.answer_s
        if status.seen > member.since and not self._numbers.is_ours(status.seen):
            # It last obeyed another basestation, and ignores numbers below that one's.
            self._numbers.overtake(status.seen)
            displaced, member.position = displaced or member.position is not None, None
        if self.state is State.IDLE or member.id in self._round.sitting_out:
            return
        in_tree = member.id in self._tree.index
        if self.roster.root.refusal:
            self._end(now, f"the root cannot take part: {self.roster.root.refusal}")
        elif self.state is State.RUNNING and not in_tree:
            pass
        elif displaced and in_tree and health.crash_looping:
            self._sit_out(member.id, RESTARTS, now)
        elif member.usable != was_usable or (displaced and member.usable):
            self._unsettle(now)
        elif self.state is State.RUNNING:
            if status.error and self._is_running(status.attempt):
                self._note_error(member, status.error, now)
            elif self.starts.has_gone_on(status):
                self._unsettle(now)
        elif in_tree and self.state is not State.SETTLING:
            if status.seen < member.since and echo_at > member.assigned_at:
                # A later message has overtaken the assignment, which is therefore lost.
                self._assign(member, now)
            self._acknowledge(member, now)

    def _note_will(self, member: Member, now: float) -> None:
        self.detector.will_came(member.id, now)
        if self.state is not State.IDLE and member.id in self._tree.index:
            self._round.wills[member.id] += 1
            if member.health.crash_looping:
                self._sit_out(member.id, RESTARTS, now)
            elif self._round.wills[member.id] >= _MAX_WILLS:
                self._sit_out(member.id, DISCONNECTS, now)
            self._suspect_loss(now)

    def _note_progress(self, progress: m.Progress, now: float) -> None:
        self.detector.moved(now, min(progress.next_ms / 1000, _LONGEST_PAUSE_S))
        if self._is_running(progress.attempt) and self._round.request.sliding:
            self._round.deadline = now + self._round.request.timeout_s

    def _note_error(self, member: Member, error: str, now: float) -> None:
        """A link cannot carry a packet, and any job's readings may be the cause."""
        every_job = range(len(self._round.request.specs or self._config.jobs))
        if self._round.verdicts.suspect(every_job, {self.roster.tokens[member.id]: error}):
            self._unsettle(now)
        else:
            self._end(now, f"node {member.id!r}: {error}")

    def _suspect_loss(self, now: float) -> None:
        self._late_at = min(self._late_at, now + self.detector.interval)
        self._wake_by(now + self.detector.interval)

    # From state to state.

    def _give_up(self, nodes: Iterable[str], now: float) -> None:
        if self.state is not State.IDLE and any(node in self._tree.index for node in nodes):
            self._unsettle(now)

    def _sit_out(self, node: str, reason: str, now: float) -> None:
        self._round.sitting_out[node] = reason
        self._unsettle(now)

    def _unsettle(self, now: float, is_over: bool = False) -> None:
        """Near a cut-off, an attempt that is not over gives more than a new one could."""
        current = self._round
        if self.state is State.RUNNING and not is_over:
            current.needs_retry = current.interims_at <= now < current.cut_at
            if current.needs_retry:
                return
        self.state, self._ready_by, current.needs_retry = State.SETTLING, math.inf, False
        self._wake_by(now + self._lead_s)

    def _assign_tree(self, now: float) -> None:
        """Build the tree of the usable nodes, and tell those whose place in it is new."""
        self._settled_at = min(self._settled_at, self._in_time(now))
        if now < self._settled_at:
            self.state, self.wake_at = State.SETTLING, self._settled_at
            return
        roster, current = self.roster, self._round
        network = current.request.schedule.model.network
        for node in network.ids:
            health = self.detector.nodes[node]
            if health.has_twin or (health.gone and health.crash_looping):
                current.sitting_out[node] = TWINS if health.has_twin else RESTARTS
        away = {node for node in network.ids if not roster[node].usable} | {*current.sitting_out}
        self._tree = tree = network.without(away, self._model.max_children)
        self._stranded = [n for n in network.ids if n not in away and n not in tree.index]
        schedule, negotiates = current.request.schedule, bool(self._config.scheduler)
        moved = roster.assign(tree, schedule, negotiates, self._numbers.next(), self.starts.latest)
        for member in moved:
            self._assign(member, now)
        members = (roster[node] for node in self._tree.ids)
        self._unready = {each.id for each in members if not each.accepted or each.health.gone}
        self._enter(State.ASSIGNING, now, now, [member.id for member in moved])
        self._acknowledge(roster.root, now)

    def _acknowledge(self, member: Member, now: float) -> None:
        accepted = member.accepted and not member.health.gone
        if member.ready or (accepted and self.state is State.ASSIGNING):
            self._unready.discard(member.id)
        if self._unready:
            return
        self._unready = {node for node in self._tree.ids if not self.roster[node].ready}
        if not self._unready:
            self._announce(now)
        elif self.state is State.ASSIGNING:
            self.messenger.send(None, m.StatusRequest(self._clock(now), True))
            self._enter(State.NEGOTIATING, now, now + 2 * self._config.progress_s, [])

    def _announce(self, now: float) -> None:
        current, request, at = self._round, self._round.request, now + self._lead_s
        # A late round is no measurement, so its nodes need not begin together.
        if self._config.timing == "real" and request.replay is None:
            # On slow links, the Start needs about as long as a request and its answers. Those
            # may have been timed in a bad moment, but it never needs much longer than a round.
            self.detector.hurry()
            at += min(self.detector.delay_s, request.expected_s / 2)
        slot = current.start.slot if current.start else request.slot
        is_first = request.replay is None and not current.start
        is_in_time = now < current.cut_at < math.inf
        if is_first and not is_in_time and self._timetable and self._timetable.period:
            # If the tree took long to settle, the slots that have passed are left to late rounds.
            slot = max(slot, self._timetable.slot(now))
        start = self.starts.begin(current, slot, max(at, request.at), now)
        # Probes would disturb the measurement, so none goes out before the round is late.
        self._enter(State.RUNNING, now, start.at + request.expected_s, [])

    def _enter(self, state: State, now: float, due_at: float, asked: list[str]) -> None:
        self.detector.hurry()
        if asked:
            self.detector.asked(asked, due_at)
        self.state, self._late_at = state, due_at + self.detector.answer_s
        self._called_at, self._ready_by = now, self._in_time(now)
        if state is State.RUNNING:
            # At the cut-off, probes must have shown who is down.
            self._late_at, self._ready_by = min(self._late_at, self._round.interims_at), math.inf
        self.wake_at = min(self._late_at, self._round.deadline)

    def _probe(self, now: float) -> None:
        """Ask the nodes that the round waits for how they are. That also makes up for losses."""
        start, asked = self._round.start, list(self._tree.ids)
        stalled = is_pressed = False
        if self.state is State.RUNNING and start:
            stalled = not self.detector.is_moving(now) and self._judge_stalls(start.attempt, now)
            # Near a cut-off, there is no time to wait out a parent's broker that has frozen.
            # It takes two probes to get around one, so those follow each other closely.
            is_near = now + 2 * self.detector.answer_s >= self._round.interims_at
            is_pressed = is_near and not self.detector.is_moving(now)
            idle = is_pressed or self.detector.is_idle(start.at, now)
            self.starts.cancel()
            self.messenger.send(None, start._replace(clock=self._clock(now), probe=True, idle=idle))
        elif self.state is State.NEGOTIATING:
            self.messenger.send(None, m.StatusRequest(self._clock(now), True))
        else:
            asked = sorted({self.roster.root.id, *self._unready})
            for node in asked:
                self._remind(self.roster[node], now)
        self._give_up(self.detector.probe(asked, now), now)
        if stalled or is_pressed:
            self.detector.hurry()

    def _judge_stalls(self, attempt: int, now: float) -> bool:
        """A node that answers, but whose packets never get through, sits this round out."""
        limit = 2 * max(3, round(self._config.patience / self.detector.answer_s))
        stalls = list(self.roster.stalls(self._tree, attempt))
        for node, probes in stalls:
            if probes > limit:
                self._sit_out(node, CUT_OFF, now)
        return bool(stalls)

    def _remind(self, member: Member, now: float) -> None:
        self.request_status(now, self.roster.tokens[member.id])
        allowed_s = max(_PREPARE_S, 6 * self._config.patience)
        preparing = member.status and member.status.seen == member.since and not member.accepted
        if preparing and member.heard_at - member.assigned_at > allowed_s:
            member.refusal = f"it has not loaded its reducer and readings in {allowed_s:g} s"
            self._unsettle(now)

    def _time_out(self, now: float) -> None:
        has_started = self.state is State.RUNNING
        awaited = (
            self.roster.laggards(self._tree, self.starts.latest) if has_started else self._unready
        )
        why = why_late(self.detector, awaited, has_started, now)
        self._end(now, f"no result in {self._round.request.timeout_s:.3g} s: {why}")

    def _end(self, now: float, ending: RootResult | str) -> None:
        tree, left_out = self._tree, self._left_out(has_result=isinstance(ending, RootResult))
        if isinstance(ending, RootResult) and ending.is_interim:
            assert self._round.interim is not None
            _, tree, left_out = self._round.interim
        elif isinstance(ending, RootResult):
            for node in self._tree.ids:
                self.detector.nodes[node].crashes = 0
            if start := self._round.start:
                # A round that is booked has the way up, but not the Start's way down.
                ways = 2 if start.booked else 1
                self.detector.round_took(self._tree.ids, ways * max(0.0, now - start.at))
        if isinstance(ending, str) or ending.early_s or ending.is_interim:
            self.starts.cancel()
        hints: tuple[str, ...] = ()
        if parents := self.roster.detours(self._tree):
            hints += (f"the broker of {listed(parents)} {DETOUR}",)
        if self._root_has_twin:
            hints += (f"an agent uses the root's id, {self.roster.root.id!r}, and is ignored",)
            self._root_has_twin = False
            self.request_status(now, self.roster.tokens[self.roster.root.id])
        self._round.end(now, ending, tree, left_out, hints)
        self.state = State.IDLE

    def _left_out(self, has_result: bool) -> dict[str, str]:
        """What has become of a node since the attempt began takes no readings out of a result."""
        reasons = self._round.sitting_out | dict.fromkeys(self._stranded, STRANDED)
        reasons |= refusals(self.roster)
        counted = self._tree.index if has_result else {}
        return {node: why for node, why in reasons.items() if node not in counted}

    def _is_running(self, attempt: int) -> bool:
        return self.state is State.RUNNING and attempt == self.starts.latest

    # With a cut-off.

    def _in_time(self, now: float) -> float:
        """Until when the nodes may take to get ready."""
        cutoff, cut_at = self._round.request.cutoff, self._round.cut_at
        if cutoff is None or cut_at == math.inf:
            return math.inf
        return now + cutoff.readying_s(cut_at - now)

    def _keep_deadline(self, now: float) -> None:
        current = self._round
        if current.interim and now >= current.cut_at:
            self._cut_off(*current.interim, now)
        elif current.needs_retry and now >= current.cut_at:
            self._unsettle(now)
        elif now >= self._ready_by:
            self._leave_out_unready(now)

    def _leave_out_unready(self, now: float) -> None:
        """Nodes that negotiate wait for each other, so only the silent ones are to blame."""
        late = self._unready - {self.roster.root.id}
        is_negotiating = self.state is State.NEGOTIATING
        if is_negotiating:
            members = (self.roster[node] for node in self._tree.ids[1:])
            late = {member.id for member in members if member.heard_at < self._called_at}
        if not late or self.detector.broker_is_silent(now):
            self._called_at, self._ready_by = now, self._in_time(now)
            self.messenger.send(None, m.StatusRequest(self._clock(now), is_negotiating))
            return
        for node in sorted(late):
            self._sit_out(node, UNREADY, now)
        self._suspect(late, now)

    def _note_interim(self, interim: RootResult, now: float) -> None:
        current, tree = self._round, self._tree
        if current.verdicts.accepts(interim):
            lacking = self._left_out(has_result=True) | overdue_nodes(interim, tree)
            current.offer(interim, tree, lacking)

    def _cut_off(
        self, interim: RootResult, tree: Network, lacking: dict[str, str], now: float
    ) -> None:
        """The next round does not wait for those that are down, and their children are adopted."""
        current = self._round
        assert current.start is not None
        awaited = [node for node in tree.ids if node in lacking]
        failed = [node for node in awaited if has_failed(self.roster, node, current.start.at)]
        self._end(now, interim)
        self._suspect(failed, now)

    def _suspect(self, nodes: Collection[str], now: float) -> None:
        self.detector.give_up(nodes)
        for node in sorted(nodes):
            self.request_status(now, self.roster.tokens[node])

    # What the basestation says.

    def _ask_absent(self, now: float) -> None:
        for name, member in self.roster.members.items():
            if not member.health.present or member.health.has_twin:
                self.request_status(now, name)

    def _assign(self, member: Member, now: float) -> None:
        assert member.position is not None
        member.assigned_at = now
        self.starts.cancel()
        assignment = m.Assignment(
            self._clock(now),
            member.since,
            member.position,
            self._config_of(member.id),
            self._timetable,
            is_urgent=self._round.request.cutoff is not None,
        )
        self.messenger.send(self.roster.tokens[member.id], assignment)

    def _config_of(self, node: str) -> RunConfig:
        """A removed node need not have the present sensor."""
        config = self._config.for_node(node)
        return (
            config._replace(dataset="", is_removed=True) if node in self.roster.leavers else config
        )

    def _wake_by(self, instant: float) -> None:
        self.wake_at = min(self.wake_at, instant)

    def _clock(self, now: float) -> m.Clock:
        return m.Clock(self._boot, now)
