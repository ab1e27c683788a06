"""Compares a site's logs with its ledger and the true clock. See docs/benchmarks.md."""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from benchmarks.soak_ledger.history import PATIENCE
from benchmarks.soak_ledger.sensor import SAMPLE_S

# An agent's idea of the time is as late as the messages that gave it.
SLACK_S = 0.25
# The manual calls a longer pause of a stream a gap.
_STALL_S = PATIENCE / 5
# From a sensor's answer until its agent has spooled it.
_SPOOLING_S = 0.25

INVENTED = "readings that no sensor gave"
TWICE = "readings counted twice"
MISFILED = "slots with readings of another slot"
MISDATED = "slots with a wrong slot_at, though a clock knew the time"
UNHINTED = "slots with a wrong slot_at and no hint"
BACKWARDS = "slots whose slot_at goes back or changes"
SHRUNK = "late records that hold less than the one before"
MISLISTED = "records that list the wrong nodes as missing"
MIXED = "records with the nodes or the reducer of another stage"
HOLE = "holes in a stream that a record calls complete"
SILENT = "losses without a line in dropped.jsonl"
FALSE_LOSS = "slots reported as dropped, and counted too"
MISHAP = "programs that ended or stalled, or never caught up"
TRACEBACK = "tracebacks"
OFFENCES = (
    *(INVENTED, TWICE, MISFILED, MISDATED, UNHINTED, BACKWARDS, SHRUNK, MISLISTED),
    *(MIXED, HOLE, SILENT, FALSE_LOSS, MISHAP, TRACEBACK),
)

COUNTED = "counted"
REPORTED = "reported as dropped"
CUT_SHORT = "excused: a call that a kill cut short"
TOO_SLOW = "excused: a call that took longer than patience"
TRACELESS = "excused: only ever in memory, which a reboot then emptied"
SECOND_CALL = "excused: a slot's second call, next to a reported loss"
OUTSIDE = "taken while the node was removed from the network"
FATES = COUNTED, REPORTED, OUTSIDE, CUT_SHORT, TOO_SLOW, TRACELESS, SECOND_CALL


class _Anchor(NamedTuple):
    """The true time at which a slot's readings begin."""

    at: float
    slot: int


class Verdict:
    """`offences` has a list of cases for each of OFFENCES, and `fates` counts the readings.

    `doubtful` are the slots whose wrong dates are excused. Among the other slots, no reading is
    further than `worst_date_s` from its own. `kill_costs` are the seconds that streams lost.
    """

    def __init__(self, history):
        self.offences = {offence: [] for offence in OFFENCES}
        self.fates, self.doubtful, self.kill_costs = Counter(), [], []
        self.worst_date_s = 0.0
        self._history, self._is_stream = history, history.design.is_stream
        ledger = history.ledger
        if self._is_stream:
            # A sample's time is when it is yielded, and a suspend can strike just before that.
            ledger = sorted(sample._replace(at=sample.answered) for sample in ledger)
        self._by_text = {reading.text: reading for reading in ledger}
        self._by_node = defaultdict(list)
        for reading in ledger:
            self._by_node[reading.node].append(reading)
        self.final = self._final_records()
        self._anchors = []
        self._counted = Counter(text for each in self.final.values() for text in _result(each))
        self.offences[INVENTED] = [text for text in self._counted if text not in self._by_text]
        self.offences[TWICE] = [text for text, times in self._counted.items() if times > 1]
        for record in self.final.values():
            self._check_record(record)
        self._anchors.sort()
        self._check_order()
        for node in self._by_node:
            self._check_losses(node)
        self.offences[MISHAP] = history.mishaps
        self.offences[TRACEBACK] = history.said.split("Traceback")[1:]

    def _final_records(self):
        final = {}
        for _, record in (*self._history.live, *self._history.late):
            before = final.get(record["slot"], record)
            if not set(_result(before)) <= set(_result(record)):
                self.offences[SHRUNK].append(record["slot"])
            if before["slot_at"] != record["slot_at"]:
                self.offences[BACKWARDS].append(record["slot"])
            final[record["slot"]] = record
        return dict(sorted(final.items()))

    def _readings(self, record):
        return sorted(self._by_text[text] for text in _result(record) if text in self._by_text)

    def _check_record(self, record):
        slot, readings = record["slot"], self._readings(record)
        if not readings:
            return
        periods = self._history.periods_at(readings[0].at)
        if readings[-1].at - readings[0].at > max(periods) + SLACK_S:
            self.offences[MISFILED].append(slot)
        self._check_date(record, readings, periods)
        self._check_stage(record, readings)
        for node in self._by_node:
            if not self._history.is_member(node, slot):
                continue
            own = [reading for reading in readings if reading.node == node]
            if bool(own) == (node in record["missing"]):
                self.offences[MISLISTED].append((slot, node))
            elif not self._is_stream and len(own) > 1:
                self.offences[MISFILED].append((slot, node))
            elif self._is_stream and own and node not in record.get("incomplete", ()):
                is_whole = any(self._covers(own, period) for period in periods)
                if not is_whole:
                    self.offences[HOLE].append((slot, node))

    def _check_stage(self, record, readings):
        slot, stage = record["slot"], self._history.stage_at(record["slot"])
        job = stage["jobs"][0] if stage else {"version": 1, "spec": {"reducer": ["Collect"]}}
        is_backwards = job["spec"]["reducer"][0] == "CollectBackwards"
        named = {*(reading.node for reading in readings), *record["missing"]}
        if (
            record.get("version", 1) != job["version"]
            or record["result"] != sorted(record["result"], reverse=is_backwards)
            or not all(self._history.is_member(node, slot) for node in named)
        ):
            self.offences[MIXED].append(slot)

    def _check_date(self, record, readings, periods):
        """A call is made in the period after `slot_at`, and a sample in the one before."""
        slot, first, last = record["slot"], readings[0].at, readings[-1].at
        start = date(record) - max(periods) if self._is_stream else date(record)
        error_s = max(start - first, last - start - max(periods))
        # The slot that follows a live record may have begun before that was logged.
        reach = last + 2 * max(self._history.design.periods)
        doubts = [
            each for each in self._history.doubts if each.since < reach and first < each.until
        ]
        if error_s <= SLACK_S and not doubts:
            self.worst_date_s = max(self.worst_date_s, error_s)
            self._anchors.append(_Anchor(date(record), slot + 1 if self._is_stream else slot))
            return
        self._anchors.append(_Anchor(first, slot))
        if error_s <= SLACK_S:
            return
        if not doubts:
            self.offences[MISDATED].append((slot, round(error_s, 2)))
        elif any(self._is_hinted(slot, doubt) for doubt in doubts):
            self.doubtful.append(slot)
        else:
            self.offences[UNHINTED].append((slot, round(error_s, 2)))

    def _is_hinted(self, slot, doubt):
        """In this doubt, and no later than in the first live record from that slot on."""
        for at, record in self._history.live:
            if at > doubt.since and any("slot_at" in hint for hint in record.get("hints", ())):
                return True
            if record["slot"] >= slot:
                break
        return False

    def _covers(self, samples, period):
        """Whether those are all of a node's samples in a period, and its stream ran throughout."""
        ledger = self._by_node[samples[0].node]
        first = bisect.bisect_left(ledger, samples[0])
        end = first + len(samples)
        if ledger[first:end] != samples:
            return False
        before = ledger[first - 1].at if first else -math.inf
        after = ledger[end].at if end < len(ledger) else math.inf
        pauses = [b.at - a.at for a, b in itertools.pairwise(samples)]
        edges_s = min(samples[0].at - before, _STALL_S) + min(after - samples[-1].at, _STALL_S)
        spans_it = sum(pauses) + edges_s >= period - 2 * SAMPLE_S
        return spans_it and max(pauses, default=0) <= _STALL_S + SAMPLE_S

    def _check_order(self):
        for before, after in itertools.pairwise(self.final.values()):
            if date(after) <= date(before):
                self.offences[BACKWARDS].append(after["slot"])
        latest = defaultdict(float)
        for slot, record in self.final.items():
            for reading in self._readings(record):
                if reading.at < latest[reading.node]:
                    self.offences[MISFILED].append((slot, reading.node))
                latest[reading.node] = reading.at

    def _check_losses(self, node):
        history = self._history
        lines = [seen for seen in history.dropped if seen.line["node"] == node]
        spans = (span for seen in lines for span in seen.line["slots"])
        slots = {slot for first, last in spans for slot in range(first, last + 1)}
        for slot in slots:
            if self._counts(slot, node):
                self.offences[FALSE_LOSS].append((slot, node))
        # By when it was logged, the periods of each line without slots that no loss has used up.
        unspent = [[at, line["periods"]] for at, line in lines if not line["slots"]]
        judged = [reading for reading in self._by_node[node] if reading.at in history.judged]
        outside = set(filter(self._is_outside, judged))
        self.fates[OUTSIDE] += len(outside)
        judged = [reading for reading in judged if reading not in outside]
        for is_counted, run in itertools.groupby(judged, lambda each: each.text in self._counted):
            run = list(run)
            if is_counted:
                self.fates[COUNTED] += len(run)
            elif self._is_stream:
                self._account_for_samples(run, slots, unspent)
            else:
                for reading in run:
                    self._account_for_call(reading, slots, unspent)

    def _account_for_call(self, reading, slots, unspent):
        killed_at = self._kill_after(reading)
        if reading.answered - reading.at > PATIENCE:
            self.fates[TOO_SLOW] += 1
        elif slots.intersection(self._slots_of(reading.at)):
            self.fates[REPORTED] += 1
        elif killed_at and killed_at - reading.answered < _SPOOLING_S:
            self.fates[CUT_SHORT] += 1
        elif self._is_traceless(reading):
            self.fates[TRACELESS] += 1
        elif self._spend(unspent, reading.at, 1):
            self.fates[REPORTED] += 1
        elif self._is_second_call(reading, slots):
            self.fates[SECOND_CALL] += 1
        else:
            self.offences[SILENT].append(reading.text)

    def _account_for_samples(self, run, slots, unspent):
        """One period without a slot may stand for both ends of a loss, which lie in two slots."""
        rest = [sample for sample in run if not slots.intersection(self._slots_of(sample.at))]
        traceless = set(filter(self._is_traceless, rest))
        self.fates[TRACELESS] += len(traceless)
        rest = [sample for sample in rest if sample not in traceless]
        periods = len(rest) * SAMPLE_S / (2 * max(self._history.design.periods))
        kills = list(filter(None, map(self._kill_after, run)))
        if kills:
            self.kill_costs.append(kills[0] - run[0].at)
        if rest and self._kill_after(rest[-1]):
            periods = max(1, periods)
        if not rest or self._spend(unspent, rest[0].at, periods):
            self.fates[REPORTED] += len(run) - len(traceless)
        else:
            self.offences[SILENT].append(f"{len(rest)} samples from {rest[0].text}")

    def _is_outside(self, reading):
        if reading.text in self._counted:
            return False
        slots = self._slots_of(reading.at)
        if not slots and self._anchors and reading.at > self._anchors[-1].at:
            slots = [self._anchors[-1].slot]
        return not all(self._history.is_member(reading.node, slot) for slot in slots)

    def _counts(self, slot, node):
        readings = self._readings(self.final[slot]) if slot in self.final else ()
        return any(reading.node == node for reading in readings)

    def _is_second_call(self, reading, dropped_slots):
        """A line gives the slots that lack a reading, which may be fewer than the calls lost."""
        slots = self._slots_of(reading.at)
        is_at_a_loss = any(slot + 1 in dropped_slots for slot in slots)
        return is_at_a_loss and all(self._counts(slot, reading.node) for slot in slots)

    def _is_traceless(self, reading):
        """Whether the disk was read-only for its agent throughout, and for the rest of its boot."""
        starts, ledger = self._history.starts[reading.node], self._by_node[reading.node]
        index = bisect.bisect(starts, reading.at, key=lambda start: start.at)
        own, later = starts[index - 1], starts[index:]
        for node, read_only in self._history.read_only:
            if node == reading.node and reading.at in read_only and later:
                times = [each.at for each in ledger if own.at < each.at < later[0].at]
                boots = {start.booted_at for start in later if start.at > read_only.until}
                return all(at in read_only for at in times) and own.booted_at not in boots
        return False

    def _kill_after(self, reading):
        """The time of the kill before which this was the node's last reading, if there is one."""
        ledger = self._by_node[reading.node]
        following = bisect.bisect_right(ledger, reading)
        until = ledger[following].at if following < len(ledger) else math.inf
        times = (at for node, at in self._history.kills if node == reading.node)
        return next((at for at in times if reading.at - SAMPLE_S < at < until), None)

    def _spend(self, unspent, lost_at, periods):
        """Only a line that came after the loss, and before the site had caught up, reports it."""
        until = next(calm.until for calm in self._history.calms if calm.since >= lost_at)
        for line in unspent:
            if lost_at < line[0] <= until:
                spent = min(line[1], periods)
                line[1] -= spent
                periods -= spent
        return periods < 1e-9

    def _slots_of(self, time):
        """The slots that this true time may lie in, by the nearest that have readings."""
        index = bisect.bisect_right(self._anchors, time, key=lambda anchor: anchor.at)
        if not 0 < index < len(self._anchors):
            return []
        before, after = self._anchors[index - 1 : index + 1]
        for period in self._history.periods_at(time):
            if abs(after.at - before.at - (after.slot - before.slot) * period) < SLACK_S:
                times = time - before.at - SLACK_S, time - before.at + SLACK_S
                return [before.slot + math.floor(each / period) for each in times]
        return range(before.slot, after.slot + 1)


def date(record):
    return datetime.fromisoformat(record["slot_at"]).timestamp()


def _result(record):
    return record["result"] or ()
