"""Shows that the judge can fail: each forgery of a real history must add a case to one offence."""

import copy
from datetime import UTC, datetime

from benchmarks.soak_ledger import judge
from benchmarks.soak_ledger.history import Interval, Seen


def missed(history, verdict):
    """The names of the forgeries that went unnoticed."""
    names = []
    for forge, offence in _FORGERIES.items():
        if offence == judge.HOLE and not history.design.is_stream:
            continue
        forged = copy.copy(history)
        for log in ("live", "late", "dropped", "doubts"):
            setattr(forged, log, copy.deepcopy(getattr(history, log)))
        forge(forged, *_two_calm_records(forged))
        if len(judge.Verdict(forged).offences[offence]) <= len(verdict.offences[offence]):
            names.append(forge.__name__)
    return names


def _two_calm_records(history):
    """The last two complete records from before the first calm, which no fault has touched."""
    calm = [line for at, line in history.live if at < history.calms[0].since]
    return [record for record in calm if record["status"] == "complete"][-2:]


def _of_node(record, node="1"):
    return [text for text in record["result"] if text.startswith(f"{node}/")]


def _redate(record, seconds):
    record["slot_at"] = datetime.fromtimestamp(judge.date(record) + seconds, UTC).isoformat()


def _invent(history, first, second):
    first["result"].append("1/0.0000")


def _count_twice(history, first, second):
    second["result"].append(first["result"][0])


def _swap_slots(history, first, second):
    early, late = _of_node(first), _of_node(second)
    first["result"] = [text for text in first["result"] if text not in early] + late
    second["result"] = [text for text in second["result"] if text not in late] + early


def _misdate(history, first, second):
    _redate(second, 0.5)


def _misdate_in_doubt(history, first, second):
    _redate(second, 0.5)
    history.doubts.append(Interval(judge.date(first) - 2, judge.date(second) + 2))


def _go_back(history, first, second):
    _redate(second, -2)


def _shrink(history, first, second):
    history.late.append(Seen(0.0, second | {"result": second["result"][1:]}))


def _use_the_other_reducer(history, first, second):
    second["result"].reverse()


def _hide_a_missing_node(history, first, second):
    second["result"] = [text for text in second["result"] if text not in _of_node(second)]


def _lose_the_end_of_a_period(history, first, second):
    for text in _of_node(second)[-4:]:
        second["result"].remove(text)


def _lose_one_reading(history, first, second):
    second["result"].remove(_of_node(second)[0])


def _report_a_counted_slot(history, first, second):
    slots = [[second["slot"], second["slot"]]]
    history.dropped.append(Seen(0.0, {"node": "1", "periods": 1, "slots": slots}))


_FORGERIES = {
    _invent: judge.INVENTED,
    _count_twice: judge.TWICE,
    _swap_slots: judge.MISFILED,
    _misdate: judge.MISDATED,
    _misdate_in_doubt: judge.UNHINTED,
    _go_back: judge.BACKWARDS,
    _shrink: judge.SHRUNK,
    _use_the_other_reducer: judge.MIXED,
    _hide_a_missing_node: judge.MISLISTED,
    _lose_the_end_of_a_period: judge.HOLE,
    _lose_one_reading: judge.SILENT,
    _report_a_counted_slot: judge.FALSE_LOSS,
}
