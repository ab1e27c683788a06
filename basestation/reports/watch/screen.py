"""A Board as a picture for a terminal. Text objects keep users' words from being markup."""

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from basestation.common.text import listed
from basestation.reports.watch.board import Beacon, Board, nodes_up, outcome, remarks
from basestation.reports.wording import amount
from basestation.rounds.printing import printable
from basestation.runlog.reader import RoundLine
from basestation.runlog.schema import SECONDS

_COLOURS = {"complete": "green", "partial": "yellow", "failed": "red"}
_BLOCKS = "▁▂▃▄▅▆▇█"
_BAR, _LISTED = 24, 8


def draw(board: Board, title: str, now: float, width: int) -> RenderableType:
    rows: list[RenderableType] = [_text(title, "bold")]
    if board.silent:
        rows.append(Text(board.silence(now), "bold red"))
    elif board.beacon is None:
        rows.append(_text("waiting for the basestation", "dim"))
    if board.unreadable:
        rows.append(_text(board.unreadable, "yellow"))
    if board.beacon:
        rows += ["", _gauges(board, board.beacon, now)]
    rounds = list(board.rounds)
    if rounds:
        rows += ["", *_sparkline(rounds[-max(1, width - 10) :]), ""]
    for record in rounds[-_LISTED:]:
        line = _text(f"round {record.round}: {outcome(record)}", _COLOURS[record.status])
        rows.append(line + _text("".join(f"; {note}" for note in remarks(record)), "dim"))
    return Group(*rows)


def _gauges(board: Board, beacon: Beacon, now: float) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(width=7, style="bold")
    grid.add_column(width=_BAR)
    grid.add_column(overflow="fold")
    colour = "dim" if board.silent else "yellow" if beacon.down else "green"
    nodes = nodes_up(beacon) + (", when last heard" if board.silent else "")
    nodes += f"; down: {listed(beacon.down, 8)}" if beacon.down else ""
    grid.add_row("Nodes", _bar(beacon.nodes - len(beacon.down), beacon.nodes, colour), Text(nodes))
    if board.silent or board.ended:
        return grid
    ended = bool(board.rounds) and board.rounds[-1].round == beacon.round
    if beacon.elapsed_s is None or ended:
        grid.add_row("Round", _bar(0, 1, "cyan"), _text("waiting for the next", "dim"))
        return grid
    elapsed = beacon.elapsed_s + now - board.heard_at
    results = [record.latency_s for record in board.rounds if record.status != "failed"]
    expected = beacon.predicted_s or (results[-1] if results else None)
    words = f"{beacon.round}: {elapsed:.1f} s"
    words += f" of about {amount(expected, SECONDS)}" if expected else ""
    words += f", attempt {beacon.attempts}" if beacon.attempts > 1 else ""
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
