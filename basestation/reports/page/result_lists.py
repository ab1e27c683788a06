"""The lists in each job's results, such as a spectrum or a histogram, for as many rounds as fit."""

from collections.abc import Iterator
from typing import Any, TypeGuard

from basestation.outputs import tidy
from basestation.outputs.tidy import Grouped, TidyRow, is_reading, is_spectrum
from basestation.reports.formatting import MAX_TEXT
from basestation.reports.page.timelines import to_script
from basestation.reports.result_lines import ResultLine

# A longer list is only a curve of its own, and its entries are no series over time.
LONGEST_SERIES = 12
_LARGEST = 1e300
_MAX_ROUNDS, _MAX_LISTS, _MAX_VALUES = 1000, 240, 20_000

Chart = dict[str, Any]
# By job, and by the position of a line.
ByJob = dict[str, dict[int, dict[str, Any]]]


def result_lists(lines: list[ResultLine], grouped: Grouped, room: int) -> tuple[ByJob, bool]:
    """In about `room` bytes, of which the first and the last line may each take a half. Also
    whether every line had room."""
    jobs: ByJob = {}
    listing = [at for at, line in enumerate(lines) if b"[" in bytes(line.result)]
    share = room // min(2, len(listing) or 1)
    for rank, at in enumerate(_coarse_to_fine(listing)):
        found = _of_round(lines[at], grouped, share)
        room -= len(to_script(found))
        if rank == _MAX_ROUNDS or (room < 0 and rank > 1):
            return jobs, False
        for job, lists in found.items():
            jobs.setdefault(job, {})[at] = lists
    return jobs, True


def is_drawable(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < _LARGEST


def origin(row: TidyRow) -> str:
    """Where and when a value was read, if the result says so."""
    if not row.nodes:
        return ""
    nodes = f"{'nodes' if row.nodes[1:] else 'node'} {row.node_text}"[:MAX_TEXT]
    return f"{nodes} at {row.at[:MAX_TEXT]}" if row.at else nodes


def _coarse_to_fine(positions: list[int]) -> list[int]:
    """The ends first. Wherever this order is cut, the rest are spread evenly."""
    strides = (2**power for power in range(len(positions).bit_length(), -1, -1))
    spread = (at for stride in strides for at in positions[::stride])
    return list(dict.fromkeys([*positions[-1:], *spread]))


def _of_round(line: ResultLine, grouped: Grouped, room: int) -> dict[str, dict[str, Any]]:
    """For each job, the lists that fit, and the number of the others."""
    by_job: dict[str, list[Chart]] = {}
    record = line.as_record()
    for job, group, tree in tidy.trees(record, grouped):
        for path, chart in _charts(tree, ()):
            name = ": ".join(filter(None, (group[-MAX_TEXT:], "/".join(path)[-MAX_TEXT:])))
            by_job.setdefault(job, []).append(_cut(chart) | {"name": name or "result"})
    statuses = tidy.statuses(record)
    return {
        job: _fitting(charts, room // len(by_job)) | {"complete": statuses[job] == "complete"}
        for job, charts in by_job.items()
    }


def _fitting(charts: list[Chart], room: int) -> dict[str, Any]:
    kept = []
    for chart in charts[:_MAX_LISTS]:
        size = len(to_script(chart))
        if size <= room:
            kept.append(chart)
            room -= size
    return {"lists": kept, "omitted": len(charts) - len(kept)}


def _cut(chart: Chart) -> Chart:
    # The sign turns true and false into numbers.
    values = [+each if is_drawable(each) else None for each in chart["values"][:_MAX_VALUES]]
    beside = {name: each[: _MAX_VALUES + 1] for name, each in chart.items()}
    return beside | {"values": values, "length": len(chart["values"])}


def _charts(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Chart]]:
    """Lists go by their shape, so a user's reducer can have an axis as the built-in ones do."""
    if isinstance(tree, dict):
        pair = _values_and_axis(tree)
        if pair:
            yield (*path, pair[0]), {"values": tree[pair[0]], pair[1]: tree[pair[1]]}
        for key, branch in tree.items():
            if key not in pair:
                yield from _charts(branch, (*path, key))
    elif isinstance(tree, list):
        nested = any(isinstance(each, list | dict) and not is_reading(each) for each in tree)
        has_long_rows = any(isinstance(row, list) and len(row) > LONGEST_SERIES for row in tree)
        if has_long_rows or (nested and len(tree) <= LONGEST_SERIES):
            for index, branch in enumerate(tree):
                yield from _charts(branch, (*path, str(index)))
        elif len(tree) > 1:
            yield from _columns(tree, path)


def _values_and_axis(tree: dict[str, Any]) -> tuple[str, ...]:
    """The keys of a spectrum or of a histogram, if this is one."""
    if is_spectrum(tree) and _rises(tree["frequencies"]):
        return "power", "frequencies"
    edges, counts = tree.get("edges"), tree.get("counts")
    if isinstance(edges, list) and isinstance(counts, list) and len(edges) == len(counts) + 1:
        return ("counts", "edges") if _rises(edges) else ()
    return ()


def _rises(axis: list[Any]) -> bool:
    return bool(axis) and all(map(is_drawable, axis)) and axis == sorted(axis) != axis[::-1]


def _columns(entries: list[Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Chart]]:
    """A list for each number that the entries have. Their nodes and their texts are its labels."""
    if all(isinstance(each, int | float | None) for each in entries):
        yield path, {"values": entries}
        return
    columns: dict[str, dict[int, Any]] = {}
    labels = []
    for index, entry in enumerate(entries):
        rows = list(tidy.leaves(entry))
        texts = (row.value if isinstance(row.value, str) else origin(row) for row in rows)
        labels.append(", ".join(filter(None, texts))[:MAX_TEXT])
        for row in rows:
            if is_drawable(row.value):
                columns.setdefault(row.field, {})[index] = row.value
    # A long list of texts has nothing to draw, but can be read and saved as a table.
    if not columns and len(entries) > LONGEST_SERIES:
        columns["value"] = {}
    for field, column in columns.items():
        values = [column.get(index) for index in range(len(entries))]
        named = path if field == "value" else (*path, "*", field)
        yield named, {"values": values} | ({"labels": labels} if any(labels) else {})
