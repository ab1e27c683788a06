"""The child of a `ReduceExecutor`: a thread for each request, until its parent's pipe closes."""

import contextlib
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import msgpack

from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.config import MAX_JOBS, ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.reducers.aggregator import Aggregator, own_copy
from node_agent.runtime import console, usercode

_loading = threading.Lock()


@functools.lru_cache(maxsize=2 * MAX_JOBS)
def _aggregator(packed_spec: bytes, own: tuple[str, ...]) -> Aggregator:
    spec = ReducerSpec(*msgpack.unpackb(packed_spec, strict_map_key=False))
    return Aggregator(spec, own_copy(own, spec))


def perform(own: tuple[str, ...], spec: ReducerSpec, step: str, argument: Any) -> Any:
    """The step "time" gives the seconds of another step, with those of packing its argument."""
    if step == "time":
        start = time.perf_counter()
        perform(own, spec, *msgpack.unpackb(msgpack.packb(argument), strict_map_key=False))
        return time.perf_counter() - start
    try:
        with _loading:
            aggregator = _aggregator(msgpack.packb(spec), own)
        if step == "reduce":
            return aggregator.reduce([Chunk(*chunk) for chunk in argument])
        return aggregator.finish(argument) if step == "finish" else None
    except BadInput as error:
        raise WorkFailed(str(error)) from error
    except usercode.FAILURES as error:
        raise WorkFailed(f"the reducer raised {usercode.describe(error)}") from error


def main(own: tuple[str, ...], perform: Callable[..., Any] = perform) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    console.guard_streams()
    # What a user's reducer prints must not end up among the replies.
    replies, writing = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def answer(number: int, *request: Any) -> None:
        try:
            reply = msgpack.packb((number, perform(own, *request), None))
        except (WorkFailed, OverflowError) as error:
            reply = msgpack.packb((number, None, str(error)))
        # If the agent has died, the main thread is about to find that out.
        with writing, contextlib.suppress(BrokenPipeError):
            replies.write(reply)
            replies.flush()

    requests = msgpack.Unpacker(strict_map_key=False, max_buffer_size=0)
    while data := os.read(0, 1 << 16):
        requests.feed(data)
        for request in requests:
            threading.Thread(target=answer, args=request, daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
