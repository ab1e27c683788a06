"""A progress bar on a terminal. Elsewhere it shows nothing: each round's line is enough."""

import sys
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from basestation.planning.prepared import PreparedRun
from basestation.rounds.observer import Observer
from basestation.runlog.folder import RunFolder
from node_agent.runtime import host


class RoundDisplay(Observer):
    def __init__(self) -> None:
        self._text = "reading the scenario and planning"
        self._rounds = 0
        self._span: tuple[float, float] | None = None
        self._spinner = Spinner("dots")
        # Piped standard output must not be drawn into the display on standard error.
        self.display = Live(
            get_renderable=self._render,
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            refresh_per_second=5,
            redirect_stdout=sys.stdout.isatty(),
        )

    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        self._text, self._rounds = "connecting the agents", int(prepared.rounds())

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        self._text = f"round {number} of {self._rounds}"
        self._span = (at, predicted_s) if predicted_s else None

    def _render(self) -> RenderableType:
        row = Table.grid(padding=(0, 1))
        row.add_row(self._spinner, self._text, *self._bar())
        return row

    def _bar(self) -> Iterable[RenderableType]:
        if span := self._span:
            elapsed = max(0.0, host.uptime() - span[0])
            yield ProgressBar(span[1], elapsed, width=30)
            yield f"{elapsed:.1f} s of {span[1]:.1f} s predicted"
