"""An asyncio event loop whose clock jumps to the next event, shared by many pretend processes."""

import asyncio
import contextlib
import contextvars
import heapq
import itertools
from types import SimpleNamespace

PROCESS = contextvars.ContextVar("process", default=None)


WALL = 1.7e9


class Host:
    """One boot. Its uptime runs `offset` ahead of the true time and at `rate`."""

    def __init__(self, offset, rate=1.0, wall_error=0.0):
        self.id, self.offset, self.rate, self.wall_error = str(offset), offset, rate, wall_error


class Process:
    """All that its main coroutine sets off is its own. Its clocks are those of `host`."""

    def __init__(self, loop, node, host):
        self.loop, self.node, self.host = loop, node, host
        self.paused_until = self.cut_until = 0
        self.context = contextvars.Context()
        self.context.run(PROCESS.set, self)

    def start(self, main):
        self.task = self.loop.create_task(main, context=self.context)
        self.task.add_done_callback(lambda task: task.cancelled() or task.result())

    def kill(self):
        self.paused_until = 0
        self.task.cancel()


def uptime():
    process = PROCESS.get()
    return process.loop.now * process.host.rate + process.host.offset


# Stands in for the `time` module.
CLOCK = SimpleNamespace(
    monotonic=uptime, time=lambda: WALL + PROCESS.get().loop.now + PROCESS.get().host.wall_error
)
# Stands in for what `node_agent.runtime.host` has.
HOST = {"uptime": uptime, "clock_id": lambda: PROCESS.get().host.id}


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now, self.events, self.order = 0.0, [], itertools.count()

    def step(self):
        self.now, _, handle, context = heapq.heappop(self.events)
        process = context.get(PROCESS)
        if process and self.now < process.paused_until:
            heapq.heappush(self.events, (process.paused_until, next(self.order), handle, context))
        elif not handle.cancelled():
            handle._run()

    @contextlib.contextmanager
    def running(self):
        asyncio._set_running_loop(self)
        try:
            yield
        finally:
            asyncio._set_running_loop(None)

    def call_at(self, when, callback, *args, context=None):
        context = contextvars.copy_context() if context is None else context
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self.events, (max(when, self.now), next(self.order), handle, context))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def call_soon(self, callback, *args, context=None):
        return self.call_at(self.now, callback, *args, context=context)

    call_soon_threadsafe = call_soon

    def is_closed(self):
        return False

    def run_in_executor(self, executor, function, *args):
        (future := self.create_future()).set_result(function(*args))
        return future

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def call_exception_handler(self, context):
        raise context.get("exception") or AssertionError(context["message"])

    def time(self):
        return self.now

    def get_debug(self):
        return False

    def _timer_handle_cancelled(self, handle):
        pass
