"""Which figures a report draws, and the folder that they go into."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from basestation.common.files import check_output
from basestation.display.formats import file_names, is_our_figure, remove_figures
from basestation.display.saving import Drawing, save_figures
from basestation.display.series import STYLES
from basestation.network.overview import MAX_DRAWN, headline
from basestation.network.picture import tree_figure
from basestation.reports.figures.latencies import latency_figures
from basestation.reports.figures.timeline import timeline_figure
from basestation.runlog.history import History
from basestation.runlog.since import find_round
from basestation.runlog.traces import choose_round, load_trace
from node_agent.errors import BadInput

_NAMES = re.compile(r"latency|distribution|prediction|(tree|timeline)-\d+")


def write_figures(
    histories: Sequence[History],
    round_label: str | None,
    folder: Path,
    formats: Sequence[str],
    force: bool,
) -> None:
    """The figures of an earlier report go, since they would pass for figures of these runs."""
    if len(histories) > len(STYLES):
        raise BadInput(f"--figures can tell {len(STYLES)} runs apart; name fewer at a time")
    if not any(history.rounds for history in histories):
        raise BadInput("no round is logged yet, so there is nothing to draw; leave out --figures")
    figures = dict([*latency_figures(histories), *_of_each_run(histories, round_label)])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}; give --figures a folder") from None
    inputs = [file for history in histories for file in history.files()]
    for name in file_names(figures, formats):
        check_output(folder / name, inputs, force or is_our_figure(folder / name))
    remove_figures(folder, {path.stem for path in folder.iterdir() if _NAMES.fullmatch(path.stem)})
    for name, draw in figures.items():
        save_figures(draw, folder, name, formats)


def _of_each_run(
    histories: Sequence[History], round_label: str | None
) -> Iterator[tuple[str, Drawing]]:
    """A round that was asked for need not be in every run, but must be in one."""
    has_round = [find_round(each.rounds, round_label or "") is not None for each in histories]
    for number, (history, has) in enumerate(zip(histories, has_round, strict=True), 1):
        if (tree := history.plan) and len(tree) <= MAX_DRAWN:
            yield f"tree-{number}", partial(tree_figure, tree, headline(tree))
        asked = round_label if has or not any(has_round) else None
        if history.traces or asked is not None:
            trace = load_trace(history, choose_round(history, asked))
            yield f"timeline-{number}", partial(timeline_figure, trace)
