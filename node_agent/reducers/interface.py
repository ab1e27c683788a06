"""What the rest of the program expects of a reducer, and how a user's class meets it."""

import functools
import inspect
from typing import Any, Protocol

from node_agent.errors import BadInput
from node_agent.runtime import usercode


class Reducer(Protocol):
    """It keeps nothing between calls, since threads share it. `merge` may reuse its arguments."""

    def lift_many(self, readings: list[Any]) -> Any:
        """The state for one or more readings."""

    def merge(self, a: Any, b: Any) -> Any: ...

    def finish(self, state: Any) -> Any: ...

    def empty(self) -> Any:
        """The result of a round with no readings."""


class UserReducer:
    """A user's `lift`, `merge` and `finish`, with the optional `lift_many` and `empty`."""

    def __init__(self, reference: str, digest: str = "") -> None:
        cls = usercode.load(reference, digest)
        if not inspect.isclass(cls):
            raise BadInput(f"{reference} is not a class; write one with lift, merge and finish")
        for method in ("lift", "merge", "finish"):
            if not callable(getattr(cls, method, None)):
                raise BadInput(
                    f"{reference} has no {method} method; it needs lift, merge and finish"
                )
        try:
            self.own: Any = cls()
        except usercode.FAILURES as error:
            raise BadInput(
                f"{reference}: creating it raised {usercode.describe(error)}; "
                "its constructor must work with no arguments"
            ) from error

    def lift_many(self, readings: list[Any]) -> Any:
        if hasattr(self.own, "lift_many"):
            # A copy, since the node must be able to replay its readings.
            return self.own.lift_many(list(readings))
        return functools.reduce(self.own.merge, map(self.own.lift, readings))

    def merge(self, a: Any, b: Any) -> Any:
        return self.own.merge(a, b)

    def finish(self, state: Any) -> Any:
        return self.own.finish(state)

    def empty(self) -> Any:
        return self.own.empty() if hasattr(self.own, "empty") else None
