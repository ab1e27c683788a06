"""Applies a reducer to buffered chunks. Outside this package, a partial is opaque bytes."""

import functools
import importlib
from typing import Any

from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.config import ReducerSpec
from node_agent.reducers.catalog import BUILT_INS, options_of
from node_agent.reducers.grouped import Grouped
from node_agent.reducers.interface import Reducer, UserReducer
from node_agent.reducers.serialization import as_json, pack, unpack
from node_agent.runtime import usercode

# Built-ins that import no library, and whose work grows only with the size of their input.
LIGHT = ("stats", "histogram", "top-k", "extremes")
_LIGHT_READINGS = 20_000
_BYTES_A_READING = 2


def is_light(spec: ReducerSpec, chunks: list[Chunk]) -> bool:
    """Whether this work is sure to take so little time that the event loop may do it."""
    if spec.digest or spec.name not in LIGHT:
        return False
    raw = sum(chunk.units for chunk in chunks if isinstance(chunk.body, list))
    packed = sum(len(chunk.body) for chunk in chunks if isinstance(chunk.body, bytes))
    bins = spec.options.get("bins", 0)
    if type(bins) is not int:
        return False
    if spec.name == "extremes":
        # Its readings are lists, which it sorts twice.
        raw *= 4
    # At worst, each reading is a group of its own.
    lifting = raw * (10 + bins) if spec.options.get("grouped") else raw + bins
    return lifting + packed // _BYTES_A_READING <= _LIGHT_READINGS


def build_reducer(spec: ReducerSpec, own: str | None = None) -> Reducer:
    options = options_of(spec)
    grouped = options.pop("grouped")
    options.pop("origin", None)
    reducer = _users(spec, own) if spec.digest else _built_in(spec.name, options)
    return Grouped(reducer) if grouped else reducer


class Aggregator:
    """`own` is the node's own `file.py:Name`, for a spec that names a user's reducer.

    Construction raises BadInput. `reduce` and `finish` let the reducer's exceptions through.
    """

    def __init__(self, spec: ReducerSpec, own: str | None = None) -> None:
        self._reducer = build_reducer(spec, own)

    def reduce(self, chunks: list[Chunk]) -> bytes | None:
        """One partial for all the chunks; None if they carry no reading."""
        states = [unpack(c.body) for c in chunks if isinstance(c.body, bytes)]
        if raw := [x for c in chunks if isinstance(c.body, list) for x in c.body]:
            states.append(self._reducer.lift_many(raw))
        return pack(functools.reduce(self._reducer.merge, states)) if states else None

    def finish(self, state: bytes | None) -> Any:
        """The round's result, as plain data that strict JSON can hold."""
        reducer = self._reducer
        return as_json(reducer.empty() if state is None else reducer.finish(unpack(state)))


def _built_in(name: str, options: dict[str, Any]) -> Reducer:
    module, cls = BUILT_INS[name].place.split(".")
    try:
        reducer: Reducer = getattr(importlib.import_module(f"{__package__}.builtin.{module}"), cls)(
            **options
        )
    except ImportError as error:
        needs = " ".join(repr(each) for each in BUILT_INS[name].requires)
        raise BadInput(
            f"reducer {name!r} cannot import {error.name}; run `pip install {needs}` on this node"
        ) from error
    return reducer


def own_copy(references: tuple[str, ...], spec: ReducerSpec) -> str | None:
    """Which of a node's own reducers the spec names, or else the likeliest, for the error."""
    named = [each for each in references if each.rpartition(":")[2] == spec.name]
    same = [each for each in named if spec.digest and usercode.digest(each) == spec.digest]
    return next(iter(same or named or references), None)


def _users(spec: ReducerSpec, own: str | None) -> Reducer:
    name = spec.name[:60]
    if own is None:
        raise BadInput(
            f"the job needs your reducer {name!r}, and code is never sent over MQTT; "
            "copy its file to this node and start the agent with --reducer file.py:Name"
        )
    own_name = usercode.split(own)[1]
    if own_name != spec.name:
        raise BadInput(
            f"the job needs the reducer {name!r}, but this node has {own_name!r}; "
            "start the agent with the job's reducer"
        )
    return UserReducer(own, spec.digest)
