"""Rounds under `kill` and `slow` in virtual time, with the basestation's own reactions.

The clock counts seconds. An attempt takes what the simulator says, and messages of control take
no time. A node that dies is awaited until it is back or `patience` is over, and the round then
begins again. The `Predictor` of real runs hears the simulated reports, and plans again as it would.

A trace of the links acts between rounds. A node whose link goes down is awaited and then absent,
as a dead one is.
"""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

from basestation.network.replay import Moment, note_coverage
from basestation.planning.hardware import DEFAULT_STEP_MS
from basestation.planning.model import Model, Schedule
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import schedule
from basestation.planning.simulator import Simulated
from basestation.planning.usage import Usage
from basestation.protocol.round import RoundResult
from basestation.rounds.prediction.predictor import Predictor
from basestation.runlog.schema import Replanned
from basestation.scenario.faults import (
    Fault,
    fault_text,
    is_simulated,
    slowdown,
    unreachable_target,
)
from node_agent.errors import BadInput
from node_agent.model import rule

log = logging.getLogger("rootward")


class SimulatedRound(NamedTuple):
    """`schedule` is that of the last attempt: the live nodes, at their true speeds."""

    schedule: Schedule
    attempts: int = 1
    faults: tuple[Fault, ...] = ()
    predicted_steps: float | None = None
    replanned: Replanned | None = None
    steps: float | None = None
    stranded: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    usage: Usage | None = None


class _Span(NamedTuple):
    begin: float
    end: float
    fault: Fault


class VirtualRun:
    """Ask for the rounds in order. `faults` are those of the scenario that it applies.

    In a run that `is_steady`, no round depends on those before it.
    """

    def __init__(self, prepared: PreparedRun) -> None:
        self._prepared, run = prepared, prepared.scenario.run
        self.faults = list(filter(is_simulated, prepared.scenario.faults))
        for number, fault in enumerate(prepared.scenario.faults, 1):
            problem = unreachable_target(fault, prepared.model.network.ids, prepared.rounds())
            if problem and fault in self.faults:
                raise BadInput(f"fault {number} ({fault.kind}): {problem}")
        if run.step_ms is None and any(fault.at or fault.duration for fault in self.faults):
            log.warning(
                f"[run] has no step_ms, so faults' seconds count {DEFAULT_STEP_MS:g} ms a timestep"
            )
        self._tick_s = (run.step_ms or DEFAULT_STEP_MS) / 1000 / rule.TICKS
        self._predictor = Predictor(prepared)
        self._slowdowns: list[_Span] = []
        self._outages: list[_Span] = []
        self._now = self._slot = 0.0
        self._links: Moment | None = None
        self.is_steady = not (self.faults or prepared.model.network.trace)
        note_coverage(prepared.model.network, prepared.rounds(), run.period)

    def round(self, number: int) -> SimulatedRound:
        prepared = self._prepared
        if self.is_steady:
            met = SimulatedRound(prepared.in_round(number))
        else:
            met = self._with_faults(number)
        model, plan = met.schedule
        return met._replace(usage=model.usage(prepared.scenario, plan, number))

    def _with_faults(self, number: int) -> SimulatedRound:
        prepared, predictor = self._prepared, self._predictor
        replanned, hints, ended = predictor.replan(), predictor.take_hints(), self._now
        self._now = max(self._now, self._slot)
        attempts = 1
        if self._follow_trace(number):
            self._now, attempts = self._now + prepared.scenario.run.patience, 2
        if self._links:
            hints += self._links.hints(prepared.model.network)
        self._await_the_dead()
        predicted = predictor.predict(number, list(self._dead()))
        dead, unheard = self._dead(), self._strike(number)
        unheard += [span for span in self._outages if span.begin > self._now]
        while True:
            attempt = self._attempt(number, dead)
            model, done = attempt.model, attempt.trace(number)
            if (given_up_at := self._interruption(model, done, unheard)) is None:
                break
            self._now, attempts = given_up_at, attempts + 1
            self._await_the_dead()
            dead, unheard = self._dead(), [span for span in unheard if span.begin > self._now]
        began, self._now = self._now, self._now + done.ticks * self._tick_s
        self._note_unseen_changes(began)
        if period := prepared.scenario.run.period:
            self._slot += period * (1 + math.floor((self._now - self._slot) / period))
        reports = dict(zip(model.network.ids, done.reports, strict=True))
        predictor.learn(number, RoundResult(None, None, model.network, 0, attempts, {}), reports)
        spans = (*self._slowdowns, *self._outages)
        met = tuple(f for begin, end, f in spans if begin <= self._now and end >= ended)
        self._slowdowns = [span for span in self._slowdowns if span.end > self._now]
        self._outages = [span for span in self._outages if span.end > self._now]
        alive = (node for node in prepared.model.network.ids if node not in dead)
        stranded = tuple(node for node in alive if node not in model.network.index)
        return SimulatedRound(
            attempt, attempts, met, predicted, replanned, done.steps, stranded, hints
        )

    def _follow_trace(self, number: int) -> bool:
        """True if that cuts off a node that was not absent before."""
        network, absent = self._prepared.model.network, self._dead()
        if network.trace:
            self._links = Moment(network, number, self._prepared.scenario.run.period)
        return not self._dead() <= absent

    def _strike(self, number: int) -> list[_Span]:
        """Time this round's faults from now. Returns the deaths at the very start."""
        at_once = []
        for fault in (each for each in self.faults if each.round == number):
            begin = self._now + fault.at
            span = _Span(
                begin, math.inf if fault.duration is None else begin + fault.duration, fault
            )
            (self._slowdowns if fault.kind == "slow" else self._outages).append(span)
            if fault.kind != "slow" and begin == self._now:
                at_once.append(span)
        return at_once

    def _dead(self) -> set[str]:
        dead = {str(f.node) for begin, end, f in self._outages if begin <= self._now < end}
        model = self._prepared.model
        return self._links.cut_off(model.network, dead, model.max_children) if self._links else dead

    def _decided_at(self, outage: _Span) -> float:
        return min(outage.end, outage.begin + self._prepared.scenario.run.patience)

    def _await_the_dead(self) -> None:
        for outage in sorted(self._outages, key=lambda span: span.begin):
            if outage.begin <= self._now:
                self._now = max(self._now, self._decided_at(outage))

    def _attempt(self, number: int, dead: set[str]) -> Schedule:
        prepared = self._prepared
        planned = Schedule(prepared.model, self._predictor.plan)
        model, plan = prepared.in_round(number, planned).without(dead)
        if dead and prepared.negotiated_by:
            # The agents that are left settle their roles anew, and know of no slowdown.
            keys = replace(prepared.scenario.schedule, budget=None, max_children=None)
            plan = schedule(planned.without(dead).model, keys).plan
        if self._links:
            model = model.on(self._links.of(model.network))
        for begin, end, fault in self._slowdowns:
            i = model.network.index.get(str(fault.node))
            if begin <= self._now < end and i is not None:
                compute, send = slowdown([fault])
                model = model.slowed({(i, rule.COMPUTE): compute, (i, rule.SEND): send})
        return model.follow(plan)

    def _interruption(self, model: Model, done: Simulated, deaths: list[_Span]) -> float | None:
        """When the attempt that begins now is given up, if it is."""
        ends_at, instants = self._now + done.ticks * self._tick_s, []
        for death in deaths:
            if (i := model.network.index.get(str(death.fault.node))) is not None:
                busy = max((action.end for action in done.reports[i].actions), default=0)
                still_needed = death.begin <= self._now + busy * self._tick_s
                if still_needed or self._decided_at(death) < ends_at:
                    instants.append(self._decided_at(death))
        return min(instants, default=None)

    def _note_unseen_changes(self, began: float) -> None:
        for begin, end, fault in self._slowdowns:
            if began < begin < self._now or began < end < self._now:
                log.warning(
                    f"'{fault_text(fault.as_table())}' begins or ends within a round, but a "
                    "simulated round keeps the speeds that it starts with"
                )
