"""Each reading's node and time, for the jobs that keep them; and groups that go by node."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from basestation.readings.partition import ByNode, Label, assign_rounds
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.values import span
from basestation.tables.columns import Column
from node_agent.reducers.catalog import TimeForm

# A window that joins no two times. Like any other, it says that the cells are times.
_INSTANT = "0.001ms"
_DAY_S = 86_400


class RowTimes(NamedTuple):
    """`at` has each row's Unix time or plain number, or None where the table gives neither."""

    at: Sequence[float | None]
    form: TimeForm


def row_times(column: Column, keys: ReadingsKeys, series: Sequence[Column]) -> RowTimes:
    """Each row as a round of its own, so that its time follows the same rules as a round's."""
    holds_times = bool(keys.window and span(keys.window)[1])
    labels, numbers = assign_rounds(
        column, replace(keys, window=_INSTANT if holds_times else None, time_marks=None), series
    )
    try:
        times = [_time(label) for label in labels]
    except ValueError:
        return RowTimes([None] * len(numbers), "number")
    at = [times[number - 1][0] if number else None for number in numbers]
    return RowTimes(at, times[0][1] if times else "number")


def own_times(column: Column, keys: ReadingsKeys, series: Sequence[Column]) -> RowTimes:
    """From a column that is not the rounds', and must give every row a time."""
    times = row_times(column, replace(keys, window=None), series)
    if None in times.at:
        raise column.refuse_row(times.at.index(None), "give the reading's time, or a number")
    return times


def _time(label: Label) -> tuple[float, TimeForm]:
    """Raises ValueError for a label that is only text. A time with no zone counts as UTC."""
    if not isinstance(label, str):
        return label, "number"
    if "T" in label:
        moment = datetime.fromisoformat(label)
        if moment.tzinfo:
            return moment.timestamp(), "utc"
        return moment.replace(tzinfo=UTC).timestamp(), "local"
    if ":" not in label:
        raise ValueError(label)
    day, _, clock = label.removeprefix("day ").rpartition(" ")
    moment = datetime.fromisoformat(f"1970-01-01T{clock}").replace(tzinfo=UTC)
    return (int(day or 1) - 1) * _DAY_S + moment.timestamp(), "clock"


def name_nodes(by_node: ByNode, grouped: bool) -> None:
    """Fills in the node of each [value, node, at], which is known once rows are dealt out."""
    for node, rounds in by_node.items():
        for readings in rounds.values():
            for reading in readings:
                stamped = reading[1] if grouped else reading
                stamped[1] = node


def in_node_groups(by_node: ByNode, groups: Mapping[str, str]) -> ByNode:
    return {
        node: {n: [[groups[node], each] for each in held] for n, held in rounds.items()}
        for node, rounds in by_node.items()
    }
