"""Records as lines for people, or as JSON."""

import json
import sys
from typing import Any

from basestation.common.text import byte_size, counted, listed
from basestation.rounds.observer import Observer
from basestation.runlog.logfile import Record
from basestation.runlog.punctuality import SlotCounter
from basestation.scenario.faults import fault_text

_MAX_RESULT = 150
_MAX_ALARMS = 8


class Printer(Observer):
    """Prints each record as it is logged, and works out the exit status."""

    def __init__(self, as_json: bool) -> None:
        self.exit_status = 0
        self._json = sys.stdout if as_json else None
        self._slots = SlotCounter()

    def logged(self, record: Record) -> None:
        self.exit_status |= record["status"] != "complete"
        self._slots.add(record)
        print(json.dumps(record) if self._json else describe(record), file=self._json, flush=True)
        for line in _remarks(record):
            print(f"  {printable(line)}", file=sys.stderr, flush=True)

    def print_deadline(self) -> None:
        if self._slots.counts.slots:
            line = f"deadline: {self._slots.counts}"
            print(line, file=sys.stderr if self._json else None, flush=True)


def describe(record: Record) -> str:
    measured, predicted = record["latency_s"], record["predicted_s"]
    if measured is None:
        timing = _simulated(record)
    else:
        timing = f"measured {measured:.3f} s"
        if predicted:
            timing += f", predicted {predicted:.3f} s ({measured / predicted - 1:+.1%})"
        if span := record.get("predicted_range_s"):
            timing += f" in a range of {span[0]:.3f} to {span[1]:.3f} s"
        timing += f", {byte_size(record['link_bytes'])} on links" if "link_bytes" in record else ""
    timing += f", {record['attempts']} attempts" if record["attempts"] > 1 else ""
    if record.get("on_time") is False:
        timing += ", missed the deadline"
        if "after_s" in record:
            timing += f" ({record['after_s']:.3f} s into its slot)"
    name = f"round {record['round']}"
    if "slot" in record and record["slot"] != record["number"]:
        name += f" (slot {record['slot']})"
    line = printable(f"{name}: {record['status']}, {timing}")
    if record["status"] == "failed":
        return line
    if "jobs" not in record:
        return "\n  ".join([line, *_result_lines(record["result"])])
    for name, job in record["jobs"].items():
        label = name if job["status"] == "complete" else f"{name} ({job['status']})"
        for text in _result_lines(record["result"][name]):
            line += f"\n  {printable(label)}: {text}"
    return line


def _result_lines(result: Any) -> list[str]:
    """Groups with readings outside the limits of `extremes` come first, so no cut hides them."""
    groups = result if isinstance(result, dict) else {}
    alarms = {group: texts for group, own in groups.items() if (texts := _outside_limits(own))}
    first, others = list(alarms)[:_MAX_ALARMS], list(alarms)[_MAX_ALARMS:]
    lines = [_cut(f"{group}: {text}") for group in first for text in alarms[group]]
    if others:
        lines.append(printable(f"also outside the limits: {listed(map(str, others))}"))
    return [*lines, _cut(result)]


def _outside_limits(result: Any) -> list[str]:
    if not isinstance(result, dict):
        return []
    texts = []
    for side, end in ("above", "highest"), ("below", "lowest"):
        match result.get(side), result.get(f"nodes_{side}"), result.get(end):
            case int(count), [_, *more], [furthest, *_]:
                nodes = f" on {len(more) + 1:,} nodes" if more else ""
                readings = f"{counted(count, 'reading')} {side} the limit{nodes}"
                texts.append(f"{readings}, {end} {_brief(furthest)}")
    return texts


def _cut(result: Any) -> str:
    text = printable(_brief(result))
    return text if len(text) <= _MAX_RESULT else f"{text[:_MAX_RESULT]}... (the log has it all)"


def _simulated(record: Record) -> str:
    """Under faults, a round may take another time than was predicted."""
    steps, step_ms = record["latency_steps"] or record["predicted_steps"], record["step_ms"]
    seconds = step_ms and f"{steps * step_ms / 1000:.3f} s"
    if "link_bytes" not in record:
        return f"{steps:,.1f} steps" + (f" = {seconds}" if seconds else "")
    text = f"{seconds}, {byte_size(record['link_bytes'])} on links"
    if "energy_j" in record:
        text += f", {record['energy_j']:,.4g} J in {record['energy_period_s']:,.4g} s (computed)"
    return text


def printable(text: str) -> str:
    """Ids and labels are users' text, and must not steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _remarks(record: Record) -> list[str]:
    remarks = [record["error"]] if "error" in record else []
    for name, job in record.get("jobs", {}).items():
        if job.get("error") not in (None, record.get("error")):
            remarks.append(f"job {name!r} failed: {job['error']}")
    if record["status"] == "partial" and record["missing"]:
        remarks.append(f"missing: {listed(record['missing'])}")
    if "incomplete" in record:
        remarks.append(f"incomplete: {listed(record['incomplete'])}")
    if "skipped_readings" in record:
        remarks.append(f"skipped {counted(record['skipped_readings'], 'reading')}")
    if "unknown_rows" in record:
        rows = counted(record["unknown_rows"], "row")
        remarks.append(f"left out {rows} of unknown nodes: {listed(record['unknown_nodes'])}")
    remarks += [f"fault: {fault_text(fault)}" for fault in record.get("faults", [])[:8]]
    remarks += [f"change: {change}" for change in record.get("changes", ())]
    if "replanned" in record:
        remarks.append(f"new plan: {record['replanned']['reason']}")
    return remarks + list(record.get("hints", ()))


def _brief(value: Any, nested: bool = False) -> str:
    if isinstance(value, dict) and value.keys() == {"value", "node", "at"}:
        when = "" if value["at"] is None else f" at {value['at']}"
        return f"{_brief(value['value'], True)} from node {value['node']}{when}"
    if isinstance(value, dict):
        text = ", ".join(f"{name} {_brief(each, True)}" for name, each in value.items())
        return f"{{{text}}}" if nested else text
    if isinstance(value, list):
        return f"[{', '.join(_brief(each, True) for each in value[:_MAX_RESULT])}]"
    return f"{value:.7g}" if isinstance(value, float) else "none" if value is None else str(value)
