"""Calls functions in a child process. Run as a module, this is the child.

The child is a fresh interpreter that imports nothing from the working folder and does not run the
parent's `__main__`, so a notebook or a script without a guard can use it. It ends when its pipe
closes, even in mid-call and after a kill -9 of the parent. The standard executor needs the guard,
and loky's workers outlive such a kill.

Pickle here crosses only a pipe between two processes of ours.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from node_agent.errors import RootwardError
from node_agent.reducers.executor import child_environment
from node_agent.runtime import console

Result = TypeVar("Result")


class Child(subprocess.Popen[bytes]):
    """Takes one call at a time. `explain` words the error for a child that ends in mid-call."""

    def __init__(self, explain: Callable[["Child"], str]) -> None:
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, env=child_environment(), process_group=0)
        self._explain = explain

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """A RootwardError is raised again here. Any other exception ends the child."""
        assert self.stdin and self.stdout
        try:
            pickle.dump((function, arguments), self.stdin)
            self.stdin.flush()
            reply: Result | RootwardError = pickle.load(self.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            self.wait()
            raise RootwardError(self._explain(self)) from None
        if isinstance(reply, RootwardError):
            raise reply
        return reply

    def __exit__(self, *_: object) -> None:
        self.kill()
        with contextlib.suppress(BrokenPipeError):
            super().__exit__(None, None, None)
        self.wait()


def _receive(calls: queue.SimpleQueue[Any]) -> None:
    with os.fdopen(0, "rb") as pipe:
        try:
            while True:
                calls.put(pickle.load(pipe))
        except (EOFError, pickle.UnpicklingError):
            os._exit(0)
        except Exception:
            sys.excepthook(*sys.exc_info())
            os._exit(1)


def _serve() -> None:
    console.guard_streams()
    # Whatever users' code prints must stay out of the replies.
    replies = os.dup(1)
    os.dup2(2, 1)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[calls], daemon=True).start()
    with contextlib.suppress(BrokenPipeError), os.fdopen(replies, "wb") as pipe:
        for function, arguments in iter(calls.get, None):
            try:
                reply = function(*arguments)
            except RootwardError as error:
                reply = error
            # The parent may kill this process as soon as it has the reply.
            sys.stdout.flush()
            pickle.dump(reply, pipe)
            pipe.flush()


if __name__ == "__main__":
    _serve()
