"""What the rest of the program expects of a reducer, and how a user's class meets it."""

import functools
import inspect
from typing import Any, Protocol

from node_agent.errors import BadInput
from node_agent.reducers.serialization import pack, unpack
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
    """A user's `lift`, `merge` and `finish`, with the optional `lift_many` and `empty`.

    `asks` are the parameters by which `lift` asks for a reading's node and time. If it has any,
    each reading is [value, node, at].
    """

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
        self.asks = _asks(self.own)

    def lift(self, reading: Any) -> Any:
        if not self.asks:
            return self.own.lift(reading)
        value, node, at = reading
        origin = {"node": node, "at": at}
        return self.own.lift(value, **{name: origin[name] for name in self.asks})

    def lift_many(self, readings: list[Any]) -> Any:
        if list in set(map(type, readings)):
            # `lift` may return its list as the state, which `merge` may then change.
            readings = unpack(pack(readings))
        if hasattr(self.own, "lift_many"):
            # A copy, since the node must be able to replay its readings.
            return self.own.lift_many(list(map(tuple, readings) if self.asks else readings))
        return functools.reduce(
            self.own.merge, map(self.lift if self.asks else self.own.lift, readings)
        )

    def merge(self, a: Any, b: Any) -> Any:
        return self.own.merge(a, b)

    def finish(self, state: Any) -> Any:
        return self.own.finish(state)

    def empty(self) -> Any:
        return self.own.empty() if hasattr(self.own, "empty") else None


def _asks(own: Any) -> list[str]:
    try:
        _, *others = inspect.signature(own.lift).parameters
    except ValueError:
        # It has no named parameter, or is a built-in such as float.
        return []
    return [name for name in others if name in ("node", "at")]
