"""Follows a live basestation through its broker."""

import asyncio
import contextlib
import logging
import secrets
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live

from basestation.reports.watch import screen
from basestation.reports.watch.board import Beacon, Board
from basestation.rounds.printing import printable
from basestation.rounds.publishing import STATUS_PERIOD_S
from basestation.runlog.reader import RoundLine
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.topics import Topics
from node_agent.runtime.event_loop import run

_FRAME_S = 0.2
_MAX_LINE = 1000

Show = Callable[[Board, list[str]], None]


def watch(broker: Broker, topics: Topics, running: Callable[[], bool] | None = None) -> None:
    """Show the run until Ctrl-C, or until `running` says that it is over.

    A terminal gets a live view, and a pipe a line for each event.
    """
    title = f"Watching {topics.name} at {broker.url}"
    with (_live if sys.stdout.isatty() else _lines)(title) as show:
        try:
            run(_follow(broker, topics, running, show))
        except KeyboardInterrupt:
            return
    print("the run has ended", flush=True)


async def _follow(
    broker: Broker, topics: Topics, running: Callable[[], bool] | None, show: Show
) -> None:
    board, news = Board(time.monotonic()), list[str]()

    def hear(topic: str, payload: bytes) -> None:
        kind = Beacon if topic == topics.status else RoundLine
        news.extend(board.hear(kind, payload, time.monotonic()))

    client_id = topics.client_id(f"watch-{secrets.token_hex(4)}")
    session = MqttSession(broker, client_id, [topics.status, topics.results], hear)
    # An emulation takes its broker with it when it ends, which is no cause for a warning.
    log = None if running else logging.getLogger("rootward")
    async with asyncio.TaskGroup() as tasks:
        listening, going = tasks.create_task(session.run(must_connect=True, log=log)), True
        asked_at = 0.0
        while going:
            going = running is None or running()
            if time.monotonic() - asked_at >= STATUS_PERIOD_S:
                session.publish(topics.watch, b"")
                asked_at = time.monotonic()
            await asyncio.sleep(_FRAME_S)
            board.ended = not going
            show(board, news + board.tick(time.monotonic()))
            news.clear()
        listening.cancel()


@contextlib.contextmanager
def _lines(title: str) -> Iterator[Show]:
    def show(board: Board, news: list[str]) -> None:
        for line in news:
            print(time.strftime("%H:%M:%S"), printable(line[:_MAX_LINE]), flush=True)

    logging.getLogger("rootward").info(title)
    yield show


@contextlib.contextmanager
def _live(title: str) -> Iterator[Show]:
    console = Console()
    with Live(console=console, auto_refresh=False) as live:
        yield lambda board, news: live.update(
            screen.draw(board, title, time.monotonic(), console.width), refresh=True
        )
