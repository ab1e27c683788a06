"""A WatchState as a picture for a terminal. Text objects keep users' words from being markup."""

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from basestation.common.text import listed
from basestation.reports.formatting import amount
from basestation.reports.watch.state import StatusMessage, WatchState, nodes_up, outcome, remarks
from basestation.rounds.printing import printable
from basestation.runlog.reader import RoundLine
from basestation.runlog.schema import SECONDS

_COLOURS = {"complete": "green", "partial": "yellow", "failed": "red"}
_BLOCKS = "▁▂▃▄▅▆▇█"
_BAR, _LISTED = 24, 8


def draw(state: WatchState, title: str, now: float, width: int) -> RenderableType:
    rows: list[RenderableType] = [_text(title, "bold")]
    if state.silent:
        rows.append(Text(state.silence(now), "bold red"))
    elif state.status is None:
        rows.append(_text("waiting for the basestation", "dim"))
    if state.unreadable:
        rows.append(_text(state.unreadable, "yellow"))
    if state.status:
        rows += ["", _gauges(state, state.status, now)]
    rounds = list(state.rounds)
    if rounds:
        rows += ["", *_sparkline(rounds[-max(1, width - 10) :]), ""]
    for record in rounds[-_LISTED:]:
        line = _text(f"round {record.round}: {outcome(record)}", _COLOURS[record.status])
        rows.append(line + _text("".join(f"; {note}" for note in remarks(record)), "dim"))
    return Group(*rows)


def _gauges(state: WatchState, status: StatusMessage, now: float) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(width=7, style="bold")
    grid.add_column(width=_BAR)
    grid.add_column(overflow="fold")
    colour = "dim" if state.silent else "yellow" if status.down else "green"
    nodes = nodes_up(status) + (", when last heard" if state.silent else "")
    nodes += f"; down: {listed(status.down, 8)}" if status.down else ""
    grid.add_row("Nodes", _bar(status.nodes - len(status.down), status.nodes, colour), Text(nodes))
    if (slots := status.on_time) and slots.slots > 0:
        grid.add_row("On time", _bar(slots.complete, slots.slots, "green"), Text(str(slots)))
    if state.silent or state.ended:
        return grid
    ended = bool(state.rounds) and state.rounds[-1].round == status.round
    if status.elapsed_s is None or ended:
        awaited = "the agents" if status.waiting else "the next"
        grid.add_row("Round", _bar(0, 1, "cyan"), _text(f"waiting for {awaited}", "dim"))
        return grid
    elapsed = status.elapsed_s + now - state.heard_at
    results = [record.latency_s for record in state.rounds if record.status != "failed"]
    expected = status.predicted_s or (results[-1] if results else None)
    words = f"{status.round}: {elapsed:.1f} s"
    words += f" of about {amount(expected, SECONDS)}" if expected else ""
    words += f", attempt {status.attempts}" if status.attempts > 1 else ""
    late = expected and elapsed > 1.25 * expected
    grid.add_row("Round", _bar(elapsed, expected or 1, "yellow" if late else "cyan"), _text(words))
    return grid


def _sparkline(rounds: list[RoundLine]) -> list[Text]:
    results = sorted(r.latency_s for r in rounds if r.latency_s and r.status != "failed")
    line = Text.assemble(("Latency  ", "bold"))
    for record in rounds:
        mark = "x"
        if record.latency_s and record.status != "failed":
            mark = _BLOCKS[round(record.latency_s / results[-1] * (len(_BLOCKS) - 1))]
        line.append(mark, _COLOURS[record.status])
    if not results:
        return [line]
    middle, most = (amount(results[i], SECONDS) for i in ((len(results) - 1) // 2, -1))
    return [line, _text(f"{'':9}p50 {middle}, max {most}, of the last {len(results)}", "dim")]


def _bar(done: float, total: float, colour: str) -> ProgressBar:
    return ProgressBar(max(total, 1e-9), done, _BAR, complete_style=colour, finished_style=colour)


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words[:500]), style, no_wrap=True, overflow="ellipsis")
