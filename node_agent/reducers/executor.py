"""Does a process's reduces: the light ones at once, the others in a child process.

A thread would not do. Python code in one holds the interpreter's lock for milliseconds at a
time, which would shift the timing of every agent on the event loop.
"""

import asyncio
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import msgpack

from node_agent.model.config import ReducerSpec
from node_agent.model.work import Finish, Load, Reduce, WorkFailed
from node_agent.reducers.aggregator import is_light
from node_agent.reducers.process import perform

ReducerWork = Load | Reduce | Finish


class ReduceExecutor:
    """`own` has the `file.py:Name` of each of the user's reducers on this host."""

    program = "node_agent.reducers.process"

    def __init__(self, own: tuple[str, ...]) -> None:
        self._own = own
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        self._server: asyncio.Task[None] | None = None

    async def __aenter__(self) -> "ReduceExecutor":
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._server:
            self._server.cancel()
            await asyncio.wait([self._server])

    def is_light(self, work: ReducerWork) -> bool:
        return is_light(work.reducer, work.chunks if isinstance(work, Reduce) else [])

    def at_once(self, work: ReducerWork) -> Any:
        return perform(self._own, *_request(work))

    async def elsewhere(self, work: ReducerWork) -> Any:
        return await self._ask(*_request(work))

    async def seconds_elsewhere(self, work: ReducerWork) -> float:
        """Timed in the child, since on a busy machine the way there varies by more than that."""
        spec, *step = _request(work)
        return float(await self._ask(spec, "time", step))

    async def _ask(self, *request: Any) -> Any:
        if self._server is None or self._server.done() or self._server.cancelling():
            self._requests, self._answers = asyncio.Queue(), {}
            self._server = asyncio.create_task(self._serve(self._requests, self._answers))
        number, answers, server = next(self._numbers), self._answers, self._server
        answer = answers[number] = asyncio.get_running_loop().create_future()
        self._requests.put_nowait(msgpack.packb((number, *request)))
        try:
            return await answer
        finally:
            del answers[number]
            # Work that nobody wants may never end, and only killing the process stops it.
            if answer.cancelled() and not answers:
                server.cancel()

    async def _serve(
        self, requests: asyncio.Queue[bytes], answers: dict[int, asyncio.Future[Any]]
    ) -> None:
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self.program, *self._own),
            stdin=pipe,
            stdout=pipe,
            env=child_environment(),
        )
        assert child.stdin and child.stdout
        feeding = asyncio.create_task(_feed(requests, child.stdin))
        try:
            replies = msgpack.Unpacker(max_buffer_size=0)
            while data := await child.stdout.read(1 << 16):
                replies.feed(data)
                for number, result, error in replies:
                    _settle(answers.get(number), result, error)
            status = await child.wait()
            for answer in answers.values():
                _settle(answer, None, f"the reducer ended its process with status {status}")
        finally:
            feeding.cancel()
            if child.returncode is None:
                child.kill()
            child.stdin.close()
            await child.wait()


def child_environment() -> dict[str, str]:
    """Lets a child started with `python -P` find this package where its parent did."""
    here = Path(__file__).absolute().parents[2]
    installed = here.name in ("site-packages", "dist-packages")
    paths = filter(None, (None if installed else str(here), os.environ.get("PYTHONPATH")))
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


async def _feed(requests: asyncio.Queue[bytes], pipe: asyncio.StreamWriter) -> None:
    while request := await requests.get():
        if not pipe.is_closing():
            pipe.write(request)


def _settle(answer: asyncio.Future[Any] | None, result: Any, error: str | None) -> None:
    if answer is None or answer.done():
        return
    if error is None:
        answer.set_result(result)
    else:
        answer.set_exception(WorkFailed(error))


def _request(work: ReducerWork) -> tuple[ReducerSpec, str, Any]:
    if isinstance(work, Load):
        return work.reducer, "load", None
    return work.reducer, "reduce" if isinstance(work, Reduce) else "finish", work[1]
