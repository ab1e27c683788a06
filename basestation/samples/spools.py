"""Reads the spools that are on this machine, without changing them. Their agents may be running."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from node_agent.model.names import token
from node_agent.model.slots import Timetable
from node_agent.readings.source import SPOOL_BYTES, SPOOL_FILES
from node_agent.spool import format1
from node_agent.spool.files import SpoolFiles
from node_agent.spool.notes import read_notes
from node_agent.spool.samples import NOT_OF_THE_LOG, Held, Wanted, held_samples
from node_agent.spool.spool import Spool

# The most that an agent's --spool-mb may be.
_LARGEST_FILE = 16 * SPOOL_BYTES


class LocalSpools:
    """Those in these folders, or one level below. Copies of format 1 are converted in `scratch`."""

    def __init__(self, folders: Sequence[Path], timetable: Timetable | None, scratch: Path) -> None:
        self._timetable, self._scratch = timetable, scratch
        self._paths: dict[str, set[Path]] = {}
        self._spools: dict[str, list[Spool]] = {}
        for folder in folders:
            for file in (*folder.glob("*.spool*"), *folder.glob("*/*.spool*")):
                name = file.name.partition(".")[0]
                self._paths.setdefault(name, set()).add(file.with_name(f"{name}.spool"))

    def held(self, node: str, wanted: Wanted) -> Held | None:
        """The most that any of the node's spools has. None if none is of this log."""
        if node not in self._spools:
            paths = sorted(self._paths.get(token(node), ()))
            self._spools[node] = [spool for path in paths for spool in self._opened(path)]
        best = None
        for spool in self._spools[node]:
            held = held_samples(spool, spool.notes.logs.get(wanted.series), node, wanted)
            if not held.problem:
                return held
            if held.problem != NOT_OF_THE_LOG:
                best = fuller(best, held)
        return best

    def _opened(self, path: Path) -> list[Spool]:
        """`deploy fetch` keeps a file that its host no longer has under a number, as NAME.1."""
        if format1.is_format_1(path):
            path = self._converted(path)
        notes = read_notes(path)
        for log in notes.logs.values():
            timetable = self._timetable
            is_ours = timetable and timetable.series == log.clock.timetable.series
            if timetable and is_ours and log.numbered_in is not None:
                format1.place_numbered(log, timetable, notes.highest)
        kept = [each for each in path.parent.glob(f"{path.name}.*") if each.suffix[1:].isdecimal()]
        spools = [Spool(each, _LARGEST_FILE, SPOOL_FILES) for each in (path, *sorted(kept))]
        for spool in spools:
            spool.notes = notes
        return spools

    def _converted(self, path: Path) -> Path:
        folder = self._scratch / str(len(list(self._scratch.iterdir())))
        folder.mkdir()
        for file in path.parent.glob(f"{path.name}*"):
            shutil.copyfile(file, folder / file.name)
        copy = folder / path.name
        format1.convert(SpoolFiles(copy, _LARGEST_FILE, SPOOL_FILES), read_notes(copy).serial, 0)
        return copy


def fuller(first: Held | None, second: Held) -> Held:
    """The one with more readings, or else the first."""
    return second if first is None or _count(second) > _count(first) else first


def _count(held: Held) -> int:
    return sum(len(readings) for readings in held.by_job if isinstance(readings, list))
