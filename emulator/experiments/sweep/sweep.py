"""A grid of scenarios into one tidy CSV file: a row for each round of each point."""

import contextlib
import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from basestation.common.files import check_output
from basestation.common.writing import write_csv
from basestation.display.formats import FigureFormat, check_formats
from basestation.display.notebook import Rows
from basestation.planning.physical.brokers import note_brokers
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import note_unused
from emulator.experiments import repeating
from emulator.experiments.latency import LatencyUnit
from emulator.experiments.points import COLUMNS, Point, PointResult, Row, file_digest, make_points
from emulator.experiments.pool import measure_all
from emulator.experiments.printing import Meter, silent
from emulator.experiments.sweep.dask_backend import measure_on
from emulator.experiments.sweep.effects import check_effects
from emulator.experiments.sweep.files import draw_curves, remove_curves
from emulator.experiments.sweep.grid import check_grid, grid_points
from emulator.experiments.sweep.journal import Journal, open_journal
from emulator.experiments.versions import imported_modules
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

_ROOTWARD = "Rootward"


def sweep(
    scenario: Scenario,
    grid: Mapping[str, Iterable[Any]],
    out: Path | str,
    *,
    emulate: bool = False,
    jobs: int | None = None,
    dask: str | None = None,
    figure_format: FigureFormat = None,
    force: bool = False,
    meter: Meter = silent,
) -> list[Row]:
    """Measure each combination of the grid's values, and give the rows that `out` then holds.

    Points that an earlier call measured into `out` are not measured again. A point that cannot
    run gives one row, whose status is `error`. The curves go into `figures_folder(out)`.
    """
    out, formats = Path(out), check_formats(figure_format)
    if dask is not None and jobs is not None:
        raise BadInput("--jobs counts this machine's processes; with --dask, leave it out")
    grid = check_grid(grid)
    values, scenarios = zip(*grid_points(scenario, grid, jobs), strict=True)
    points = make_points(list(scenarios), out.with_name(out.name + ".runs") if emulate else None)
    keys = [point.key for point in points]
    has_function = any(point.has_function for point in points)
    if has_function and dask is not None:
        raise BadInput("a function cannot go to Dask's workers; name the scheduler as file.py:name")
    check_output(out, {Path(path) for point in points for path in point.digests}, force=True)
    if figures_folder(out).is_file():
        raise BadInput(f"{figures_folder(out)} is a file; move it, or choose another --out")
    check_effects(grid, values, scenarios, emulate)
    note_unused("emulation" if emulate else "simulation", scenarios)
    note_brokers(() if emulate else scenarios)
    sources = _Sources(points)
    with open_journal(out) as journal:
        if force:
            journal.clear()
        elif has_function and journal.rows:
            raise BadInput(
                f"{out} cannot resume, since a function may have changed unnoticed; its results "
                "are kept: choose another `out`, or discard them with force=True"
            )
        else:
            _check_resumable(out, journal, set(keys), sources.of(points))
        left = {key: p for key, p in zip(keys, points, strict=True) if key not in journal.rows}
        if journal.rows:
            log.info(f"resuming: {len(journal.rows):,} points are done, {len(left):,} to go")
        failed: dict[str, PointResult] = {}
        try:
            _measure(left, sources, journal, failed, jobs, dask, meter)
        except KeyboardInterrupt:
            log.info(f"finished points are kept ({len(journal.rows):,}); the same command resumes")
            raise
        finally:
            rows = [
                point_values | {name: row.get(name) for name in (*COLUMNS, "error")}
                for point_values, key in zip(values, keys, strict=True)
                for row in _rows_of(key, journal, failed)
            ]
            if journal.rows:
                _write(out, rows, journal)
        if not journal.rows:
            next(iter(failed.values())).checked()
        folder = figures_folder(out)
        folder.mkdir(exist_ok=True)
        words = ["sweep", *repeating.vary_words(grid, folder), *(["--emulate"] if emulate else [])]
        repeating.store_experiment(folder, words, scenario)
        if formats:
            latency = LatencyUnit.for_scenarios(scenarios, emulate)
            draw_curves(rows, list(values[0]), latency, _scheduler(scenarios), folder, formats)
    return Rows(rows)


def figures_folder(out: Path) -> Path:
    return out.with_name(out.name + ".figures")


def _scheduler(scenarios: Iterable[Scenario]) -> str | None:
    """The one that all points name, if there is one."""
    names = {scenario.schedule.named_scheduler for scenario in scenarios}
    return names.pop() if len(names) == 1 else None


class _Sources:
    """Digests of the code and files that points rest on, as they were when the sweep began."""

    def __init__(self, points: list[Point]) -> None:
        self._by_file: dict[str, dict[str, str]] = {}
        for path, digest in {each for point in points for each in point.digests.items()}:
            modules = imported_modules(Path(path)) if path.endswith(".py") else {}
            self._by_file[path] = {f"the input file {path}": digest} | {
                f"the module {name}, which {path} imports,": each for name, each in modules.items()
            }

    def of(self, points: list[Point]) -> dict[str, str]:
        found = {_ROOTWARD: points[0].version}
        for path in {path for point in points for path in point.digests}:
            found |= self._by_file[path]
        return found


def _check_resumable(out: Path, journal: Journal, keys: set[str], sources: dict[str, str]) -> None:
    if out.exists() and file_digest(out) not in journal.written:
        check_output(out, (), force=False)
    if not journal.rows:
        return
    changed = [name for name, digest in journal.sources.items() if sources.get(name) != digest]
    edited = [name for name in changed if name in sources]
    if journal.sources.get(_ROOTWARD) != sources[_ROOTWARD]:
        problem = "was begun by another version of Rootward, which alone can finish it"
    elif edited:
        problem = f"was begun before {edited[0]} changed"
    elif changed or journal.rows.keys() - keys:
        problem = "holds a sweep of another scenario, grid or input file"
    else:
        return
    raise BadInput(
        f"{out} {problem}; its results are kept: choose another --out, or discard them with --force"
    )


def _measure(
    left: dict[str, Point],
    sources: _Sources,
    journal: Journal,
    failed: dict[str, PointResult],
    jobs: int | None,
    dask: str | None,
    meter: Meter,
) -> None:
    if not left:
        return
    keys, points = list(left), list(left.values())
    total = len(journal.rows) + len(left)
    meter(len(journal.rows), total)
    measured = measure_all(points, jobs) if dask is None else measure_on(dask, points)
    with contextlib.closing(measured):
        for n, result in measured:
            if result.error is None:
                journal.add_point(keys[n], result.rows, sources.of([points[n]]))
            else:
                failed[keys[n]] = result
            meter(len(journal.rows) + len(failed), total)


def _rows_of(key: str, journal: Journal, failed: dict[str, PointResult]) -> list[Row]:
    if key in failed:
        return [{"status": "error", "error": failed[key].error}]
    return journal.rows.get(key, [])


def _write(out: Path, rows: list[Row], journal: Journal) -> None:
    """The journal hears of the file first, so that it knows the file after any crash."""
    with tempfile.TemporaryDirectory(prefix=".sweep-", dir=out.parent) as folder:
        draft = Path(folder, out.name)
        write_csv(draft, list(rows[0]), (list(row.values()) for row in rows))
        if (digest := file_digest(draft)) not in journal.written:
            journal.add(csv=digest)
        if figures_folder(out).is_dir() and not (out.exists() and file_digest(out) == digest):
            remove_curves(figures_folder(out))
        draft.replace(out)
