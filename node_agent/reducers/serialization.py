"""States as msgpack, and results as strict JSON. Nothing is ever pickled."""

import math
from typing import Any

import msgpack


def pack(state: Any) -> bytes:
    packed: bytes = msgpack.packb(state, default=_scalar)
    return packed


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, strict_map_key=False)


def exact(number: float) -> float:
    """A float, unless that would round a whole number.

    Equal numbers come out alike, as do 0.0 and -0.0, so a result cannot show which came first.
    """
    return number + 0.0 if float(number) == number else number


def as_json(result: Any) -> Any:
    """NaN and infinities become None, keys text, and tuples, sets and arrays lists."""
    if hasattr(result, "tolist"):
        result = result.tolist()
    if isinstance(result, float):
        return result if math.isfinite(result) else None
    if result is None or isinstance(result, int | str):
        return result
    if isinstance(result, dict):
        return {str(key): as_json(value) for key, value in result.items()}
    if isinstance(result, set | frozenset):
        result = sorted(result)
    if isinstance(result, list | tuple):
        return [as_json(item) for item in result]
    raise TypeError(f"finish returned a {type(result).__name__}, which JSON cannot hold")


def _scalar(value: Any) -> Any:
    """Only NumPy's scalars are converted: an array would come back as a list, whose + joins."""
    if getattr(value, "shape", None) == ():
        return value.item()
    what = "whole number of over 64 bits" if isinstance(value, int) else type(value).__name__
    raise TypeError(
        f"msgpack cannot carry the {what} in the state; use numbers, text, bytes, lists and dicts"
    )
