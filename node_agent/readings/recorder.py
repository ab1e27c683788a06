"""Sees to it that a live sensor is read once in every slot, whether or not a round asks.

The timetable and the job are noted in the spool, so a restarted agent goes on without the
basestation. A reboot ends the clock that the timetable was on. The agent then keeps the period on a
timetable of its own, whose readings are `ADRIFT`. When the basestation's timetable comes, these get
the slots in which they were taken. So do readings that were numbered by an epoch that had ended.
Whatever cannot be given a slot of its own is counted as unplaced.

A stream's samples are in memory until their period ends, or until the agent is stopped. A killed
agent cannot say that it lost them. So the spool counts the agents that began a stream and did not
spool its last samples, and all but this one were interrupted.
An agent that was held up cuts the slots that it missed in turn, so each sample gets its own slot.
"""

import contextlib
import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import msgpack

from node_agent.errors import BadInput
from node_agent.model.config import RunConfig, stored_config
from node_agent.model.slots import Holdings, KnownSlots, Timetable
from node_agent.model.spans import common
from node_agent.model.work import Read, WorkFailed
from node_agent.readings.records import Sensed, is_unfinished, replayed
from node_agent.readings.sensor import Call, Key, Sensor
from node_agent.readings.spool import ADRIFT, Move, Spool
from node_agent.runtime.host import clock_id

# How long after a slot's instant the agent waits for a Start, if that is under half a period.
_GRACE_S = 1.0
# How soon a stream's next slot is tried again, while the one before it is being spooled.
_BUSY_S = 0.02
# The share of a period by which the noted timetable may be off before it is noted again.
_DRIFT = 0.1
_REPORTED_SPANS = 100
_LOGS_REMEMBERED = 4
_FOREVER = 1 << 62
_SPOOL_FULL = "its spool was full, or its disk nearly so; make room, or raise --spool-files"
UNPLACED = "their slots cannot be known, since a clock restarted or the period changed meanwhile"
INTERRUPTED = "its agent ended before it could spool the samples that its stream had in memory"


class Recorder:
    def __init__(self, node: str, reference: str, spool: Spool) -> None:
        self._spool, self._sensor = spool, Sensor(node, reference, spool)
        self._timetable: Timetable | None = None
        # None while the sensor is not to be read unasked.
        self._config: RunConfig | None = None
        self._next, self._failure = 0, ""
        # The basestation has been told that no slot of this series before this one will be read.
        self._closed = ADRIFT, 0
        self._stream_counted = False
        # Without a period, a stream's slot begins when the one before was read.
        self._read_at = -math.inf
        if spool.facts.get("timetable"):
            self._go_on()

    @property
    def due_at(self) -> float | None:
        timetable = self._timetable
        if not (self._config and timetable and timetable.period):
            return None
        due_at = timetable.instant(self._next) + min(_GRACE_S, timetable.period / 2)
        return max(due_at, time.monotonic() + _BUSY_S) if self._is_cutting else due_at

    @property
    def is_stream(self) -> bool:
        return self._sensor.is_stream

    @property
    def _is_cutting(self) -> bool:
        return self.is_stream and self._sensor.pending is not None

    def read_if_due(self, now: float) -> None:
        if (due_at := self.due_at) is not None and now >= due_at:
            assert self._config and self._timetable
            if not self.is_stream:
                self._next = max(self._next, self._timetable.slot(now))
            self._read_next(self._config, self._timetable)

    def prepare(self, config: RunConfig, timetable: Timetable | None) -> None:
        """Raises BadInput or OSError. Slots are put right even if the sensor is refused.

        Without a timetable, a new log is about to begin, and no slot of the old one is read.
        """
        self._config = None
        if timetable:
            self._follow(config, timetable)
        self._load(config)
        self._config = config if timetable else None

    async def read(self, read: Read) -> Sensed:
        """The slot's readings: the same ones however often this is called."""
        key, timetable = (read.series, read.round), read.timetable
        if timetable:
            self._follow(read.config, timetable)
        while True:
            # Asked before the spool, or a call that ends in between would be made twice.
            call = self._sensor.pending
            records = self._spool.replay(*key)
            may_grow = self.is_stream and bool(timetable and timetable.period)
            may_grow &= self._next <= read.round or bool(call and call.key == key)
            if records and not (may_grow and is_unfinished(records)):
                return replayed(records, read.config)
            if read.replay_only and not records:
                raise WorkFailed("it has no readings of this slot in its spool")
            if call is None:
                is_behind = bool(records) or (self.is_stream and self._next < read.round)
                if not (is_behind and timetable and timetable.period):
                    break
                self._read_next(read.config, timetable)
                continue
            if call.key == key and not records:
                return await call.readings()
            if time.monotonic() > call.deadline:
                raise WorkFailed("its sensor has still not answered for an earlier round")
            with contextlib.suppress(WorkFailed):
                await call.readings()
        return await self._call_for(read).readings()

    def standing(self, now: float) -> KnownSlots | None:
        timetable, spool = self._timetable, self._spool
        epoch, position, series = None, 0.0, spool.last_series
        if timetable and timetable.series != ADRIFT and timetable.period:
            epoch, position, series = timetable.epoch, timetable.position(now), timetable.series
        if series is None:
            return None
        highest = max((last for _, last in spool.held(series)), default=0)
        return KnownSlots(series, highest, max(0.0, now - spool.kept_at), epoch, position)

    def holdings(self, first: int, until: int) -> Holdings:
        """Of the slots from `first` on, in the log that it follows. `until` is at most as given."""
        assert self._timetable is not None
        series, call = self._timetable.series, self._sensor.pending
        until = min(until, self._next, call.key[1] if call and call.key else until)
        held = common(self._spool.held(series), [(first, _FOREVER)])
        if len(held) > _REPORTED_SPANS:
            held, until = held[:_REPORTED_SPANS], min(until, held[_REPORTED_SPANS][0])
        self._closed = series, max(until, self._closed[1] if self._closed[0] == series else 0)
        dropped = common(self._spool.dropped(series), [(first, _FOREVER)])
        interrupted = self._spool.facts.get("streams", 0) - self._stream_counted
        counts = {UNPLACED: self._spool.unplaced, INTERRUPTED: interrupted}
        lost = {reason: count for reason, count in counts.items() if count > 0}
        return Holdings(held, [(*span, _SPOOL_FULL) for span in dropped], until, 0, lost)

    def stop(self) -> None:
        """Spool the samples that a stream has in memory, and close. It waits for the disk."""
        config, timetable = self._config, self._timetable
        try:
            if self.is_stream and config and timetable and timetable.period:
                self._spool_the_rest(config, timetable)
        except (OSError, ValueError, msgpack.UnpackException, WorkFailed) as error:
            logging.getLogger("rootward").info("its stream's last samples are lost: %s", error)
        finally:
            self.close()

    def close(self) -> None:
        """Samples that are in memory are lost, as in a kill."""
        self._config = None
        self._sensor.close()

    def _spool_the_rest(self, config: RunConfig, timetable: Timetable) -> None:
        self._sensor.stop_sampling()
        now = time.monotonic()
        while True:
            if call := self._sensor.pending:
                call.exception(config.patience)
            key, until = (timetable.series, self._next), timetable.instant(self._next)
            if until > now and self._is_wanted(key, until - timetable.period):
                break
            self._read_next(config, timetable)
        last = self._sensor.call(config, key, until, until - timetable.period, is_last=True)
        last.result(config.patience)
        self._spool.note(streams=max(0, self._spool.facts.get("streams", 0) - 1))
        self._stream_counted = False

    def _is_wanted(self, key: Key, since: float) -> bool:
        """Whether the sensor has yet to be read for the slot whose period began at `since`."""
        if not self._spool.holds(*key):
            return True
        # Only the first slots of a stream are looked up, since that takes a scan of the file.
        return self._sensor.began_after(since) and is_unfinished(self._spool.replay(*key))

    def _call_for(self, read: Read) -> Call:
        key, timetable, now = (read.series, read.round), read.timetable, time.monotonic()
        if not (timetable and timetable.period):
            since = None if read.round == 1 else self._read_at
            self._read_at = now
            return self._sensor.call(read.config, key, now, since)
        until = timetable.instant(read.round)
        closed = self._closed[0] == read.series and read.round < self._closed[1]
        if closed or now > until + timetable.period + read.config.patience:
            raise WorkFailed("it had not read its sensor when the round's period ended")
        return self._sensor.call(read.config, key, until, until - timetable.period)

    def _read_next(self, config: RunConfig, timetable: Timetable) -> None:
        key, until = (timetable.series, self._next), timetable.instant(self._next)
        self._next += 1
        if self._sensor.pending is None and self._is_wanted(key, until - timetable.period):
            call = self._sensor.call(config, key, until, until - timetable.period)
            call.add_done_callback(self._log_failure)

    def _log_failure(self, call: Future[Any]) -> None:
        """No round is there to report it."""
        failure = str(call.exception() or "")
        if failure not in ("", self._failure):
            logging.getLogger("rootward").info("%s", failure)
        self._failure = failure

    def _go_on(self) -> None:
        spool, now = self._spool, time.monotonic()
        timetable = Timetable(*spool.facts["timetable"])
        config = stored_config(spool.facts["config"])
        if not timetable.period:
            return
        if spool.facts["clock"] != clock_id():
            # A period on, so that the first reading cannot share a slot with the last one before.
            timetable = Timetable(ADRIFT, [1], timetable.period, now + timetable.period)
            moves = [Move(ADRIFT, *span, ADRIFT, 0) for span in spool.held(ADRIFT)]
            unplaced = spool.unplaced + _unplaced(moves)
            spool.note(timetable=timetable, clock=clock_id(), moves=moves, unplaced=unplaced)
        self._timetable, self._next = timetable, max(timetable.epoch, timetable.slot(now))
        # The basestation will hear of a sensor that cannot be loaded, when it assigns the node.
        with contextlib.suppress(BadInput, OSError):
            self._load(config)
            self._config = config

    def _load(self, config: RunConfig) -> None:
        self._sensor.load(config.dataset)
        if self._sensor.is_stream and not self._stream_counted:
            self._spool.note(streams=self._spool.facts.get("streams", 0) + 1)
            self._stream_counted = True

    def _follow(self, config: RunConfig, timetable: Timetable) -> None:
        spool, before = self._spool, self._timetable
        noted = spool.facts.get("timetable")
        if before is None or before[:3] != timetable[:3]:
            with spool.lock:
                self._change_over(config, timetable)
            if timetable.period:
                self._next = max(timetable.epoch, timetable.slot(time.monotonic()))
        elif timetable.period and (
            not noted
            or abs(noted[3] - timetable.at) > _DRIFT * timetable.period
            or msgpack.packb(spool.facts["config"]) != msgpack.packb(config)
        ):
            spool.note(timetable=timetable, config=config, clock=clock_id())
        self._timetable = timetable

    def _change_over(self, config: RunConfig, timetable: Timetable) -> None:
        spool, series = self._spool, timetable.series
        epochs: dict[int, int] = dict(spool.facts.get("epochs", ()))
        same_log = series == next(reversed(epochs), series)
        followed = epochs.pop(series, timetable.epoch)
        later = [first for first in timetable.epochs if first > followed]
        wrong_from = min(later, default=_FOREVER) if followed in timetable.epochs else followed
        moves = list(self._moves(timetable, wrong_from))
        if (call := self._sensor.pending) and (key := call.key):
            for move in moves:
                if move.series == key[0] and move.first <= key[1] <= move.last:
                    call.key = (series, move.to + key[1] - move.first) if move.to else None
        spool.note(
            timetable=timetable,
            config=config,
            clock=clock_id(),
            epochs=[*epochs.items(), (series, timetable.epoch)][-_LOGS_REMEMBERED:],
            moves=moves,
            unplaced=spool.unplaced * same_log + _unplaced(moves),
            streams=spool.facts.get("streams", 0) if same_log else int(self._stream_counted),
        )

    def _moves(self, timetable: Timetable, wrong_from: int) -> Iterator[Move]:
        """For readings that are adrift or of slots from `wrong_from` on, and a call under way."""
        spool, before, call = self._spool, self._timetable, self._sensor.pending
        right = common(spool.held(timetable.series), [(0, wrong_from - 1)])
        taken = right[-1][1] if right else 0
        # A reboot may be over within the period in which the agent was stopped.
        taken -= is_unfinished(spool.replay(timetable.series, taken))
        taken = max(timetable.epoch - 1, taken)
        for series, start in ((timetable.series, wrong_from), (ADRIFT, 0)):
            spans = spool.held(series)
            if call and call.key and call.key[0] == series:
                spans.append((call.key[1], call.key[1]))
            for first, last in common(spans, [(start, _FOREVER)]):
                move = Move(series, first, last, timetable.series, 0)
                if before and before.series == series and timetable.period:
                    for slot in range(first, last + 1):
                        # It was read this long after its instant, as `due_at` says.
                        to = timetable.slot(before.instant(slot) + min(_GRACE_S, before.period / 2))
                        to, taken = to * (to > taken), max(to, taken)
                        if slot > first and to != (move.to and move.to + slot - move.first):
                            yield move._replace(last=slot - 1)
                            move = move._replace(first=slot, to=to)
                        elif slot == first:
                            move = move._replace(to=to)
                yield move


def _unplaced(moves: list[Move]) -> int:
    return sum(move.last - move.first + 1 for move in moves if not move.to)
