"""Cuts each node's samples into the windows that a spectrum takes as its units."""

import logging
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from basestation.common.text import counted
from basestation.readings.partition import ByNode
from node_agent.errors import BadInput

log = logging.getLogger("rootward")


def cut_windows(path: Path, samples: ByNode, segment: int, grouped: bool) -> ByNode:
    """Welch's windows overlap by half. None spans two nodes, rounds or groups, or an empty cell."""
    by_node: ByNode = {}
    hop, unused, longest = segment - segment // 2, 0, 0
    for node, rounds in samples.items():
        for number, readings in rounds.items():
            for group, run in _runs(readings, grouped):
                starts = range(0, len(run) - segment + 1, hop)
                unused += len(run) - (starts[-1] + segment if starts else 0)
                longest = max(longest, len(run))
                for start in starts:
                    window = run[start : start + segment]
                    unit = [group, window] if grouped else window
                    by_node.setdefault(node, {}).setdefault(number, []).append(unit)
    if not by_node:
        raise BadInput(
            f"{path}: the longest unbroken run has {counted(longest, 'sample')}, and a segment "
            f"needs {segment}; lower [job] segment, or make rounds longer"
        )
    if unused:
        log.info(f"{path}: left out {counted(unused, 'sample')} that fill no segment of {segment}")
    return by_node


def _runs(readings: list[Any], grouped: bool) -> Iterator[tuple[str, list[float]]]:
    series: dict[str, list[Any]] = {} if grouped else {"": readings}
    for group, value in readings if grouped else ():
        series.setdefault(group, []).append(value)
    for group, values in series.items():
        for is_gap, run in groupby(values, key=lambda value: value is None):
            if not is_gap:
                yield group, list(run)
