"""`report` and `explain`, as the commands and notebooks call them."""

import logging
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from basestation.common.writing import write_csv, write_text
from basestation.display.formats import FigureFormat, check_formats
from basestation.display.notebook import Rows
from basestation.reports import exports, perfetto, results
from basestation.reports.page.html import OPENING, render
from basestation.reports.summary import Summary, summarize
from basestation.runlog.history import load_history
from basestation.runlog.traces import choose_round, load_trace
from node_agent.errors import BadInput

if TYPE_CHECKING:
    from basestation.reports.explain.explanation import Explanation

log = logging.getLogger("rootward")
File = Path | str


def report(
    *runs: File,
    since: str | None = None,
    html: File | None = None,
    round: str | float | None = None,
    csv: File | None = None,
    summary_csv: File | None = None,
    results_csv: File | None = None,
    figures: File | None = None,
    figure_format: FigureFormat = None,
    force: bool = False,
) -> list[Summary]:
    """Sum up each run, and write the files that are asked for. The timeline shows `round`."""
    if round is not None and html is None and figures is None:
        raise BadInput(
            "--round chooses the timeline; add --html FILE or --figures DIR, or use `explain`"
        )
    if figure_format is not None and figures is None:
        raise BadInput("--figure-format needs a folder for the figures; add --figures DIR")
    formats, figures = check_formats(figure_format), _path(figures)
    html, csv, summary_csv, results_csv = map(_path, (html, csv, summary_csv, results_csv))
    histories = [load_history(run, _text(since)) for run in runs]
    targets = {
        "--html": (html, OPENING),
        "--csv": (csv, exports.csv_opening(exports.ROUNDS)),
        "--summary-csv": (summary_csv, exports.csv_opening(exports.SUMMARIES)),
        "--results-csv": (results_csv, exports.csv_opening(results.RESULTS)),
    }
    exports.check_targets(targets, histories, force)
    summaries = [summarize(history) for history in histories]
    if figures:
        # Matplotlib takes long to load, and the rest of a report can do without it.
        from basestation.reports.figures.files import write_figures

        write_figures(histories, _text(round), figures, formats, force)
    if html:
        write_text(html, render(histories, summaries, _text(round)))
    if csv:
        write_csv(csv, exports.ROUNDS, chain(*map(exports.round_rows, histories)))
    if summary_csv:
        write_csv(summary_csv, exports.SUMMARIES, map(exports.summary_row, summaries))
    if results_csv:
        write_csv(results_csv, results.RESULTS, chain(*map(results.result_rows, histories)))
    for written in filter(None, (html, csv, summary_csv, results_csv, figures)):
        log.info("wrote %s", written)
    return Rows(summaries)


def explain(
    run: File,
    round: str | float | None = None,
    slowest: bool = False,
    trace: File | None = None,
    force: bool = False,
) -> "Explanation":
    """Explain one round, by default the latest that has a trace; export that to `trace`."""
    # The simulator brings Numba, which a report can do without.
    from basestation.reports.explain.explanation import explain_round

    if slowest and round is not None:
        raise BadInput("--round and --slowest each choose a round; give one of them")
    history, trace = load_history(run), _path(trace)
    exports.check_targets({"--trace": (trace, perfetto.OPENING)}, [history], force)
    traced = load_trace(history, choose_round(history, _text(round), slowest))
    if trace:
        perfetto.write_trace(trace, traced)
        log.info("wrote %s; open it in Perfetto", trace)
    return explain_round(history.as_of(traced.record), traced)


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _text(label: str | float | None) -> str | None:
    return None if label is None else str(label)
