"""The event loop of a sensor that is written with `async def`."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from concurrent.futures import Future
from types import AsyncGeneratorType
from typing import Any, TypeVar

T = TypeVar("T")


class LastingLoop:
    """One loop for all of a worker's calls, so that connections and tasks outlive a call."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner()

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        return self._runner.get_loop().run_until_complete(awaitable)

    def run_during(self, wait: Callable[[], T]) -> T:
        """The sensor's own tasks go on while `wait` blocks."""
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()
        threading.Thread(target=lambda: result.set_result(wait()), daemon=True).start()
        return self.wait_for(asyncio.wrap_future(result, loop=self._runner.get_loop()))

    def for_each(self, values: AsyncIterable[Any], take: Callable[[Any], None]) -> None:
        """All in one task, which a timeout or a task group in the generator relies on."""

        async def take_all() -> None:
            try:
                async for value in values:
                    take(value)
            finally:
                await _close(values)

        self.wait_for(take_all())

    def iterate(self, values: AsyncIterable[Any]) -> Iterator[Any]:
        iterator = aiter(values)
        try:
            with contextlib.suppress(StopAsyncIteration):
                while True:
                    yield self.wait_for(anext(iterator))
        finally:
            self.wait_for(_close(values))

    def close(self) -> None:
        """Cancels the tasks that are left, which runs their `finally` blocks."""
        self._runner.close()


async def _close(values: AsyncIterable[Any]) -> None:
    if isinstance(values, AsyncGeneratorType):
        await values.aclose()
