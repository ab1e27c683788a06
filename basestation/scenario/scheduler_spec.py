"""How a scheduler is named: `local`, `random:0.3`, `mine.py:f:threshold=3`, or a function."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from basestation.scenario import values as v
from node_agent.runtime import usercode

Parameters = tuple[tuple[str, Any], ...]

BEST_RANDOM = "random:best"
# The key that a built-in scheduler's setting stands for.
SETTINGS = {"random": "coverage", "optimized": "budget"}
MAX_PARAMETERS_LENGTH = 2000

_FUNCTION = "python:"
_OWN_WITH_PARAMETERS = re.compile(r"(.*?\.py:\w+):(\w+=.*)", re.S)


class FunctionName(str):
    """The name under which a function is logged. Only in this process does it lead to one."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "FunctionName":
        name = cls(_FUNCTION + _label(function))
        name.function = function
        return name

    def __eq__(self, other: object) -> bool:
        same_function = not isinstance(other, FunctionName) or other.function == self.function
        return super().__eq__(other) is True and same_function

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _label(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial):
        settings = (f"{name}={value}" for name, value in function.keywords.items())
        return ":".join([_label(function.func), *settings])
    return getattr(function, "__name__", type(function).__name__)


def is_own(name: str | None) -> bool:
    return name is not None and (name.startswith(_FUNCTION) or usercode.is_reference(name))


def scheduler(*built_in: str) -> v.Check:
    """A name without settings, or a function."""

    def check(value: Any) -> str:
        if callable(value):
            return FunctionName.of(value)
        if isinstance(value, str) and value.startswith(_FUNCTION):
            return value
        if value == BEST_RANDOM:
            raise ValueError("only `compare` and `sweep` try every coverage; give one: random:0.3")
        if re.search(r"\.py:\w+:", str(value)) and not usercode.is_reference(str(value)):
            raise ValueError("write its parameters as file.py:name:threshold=3:role=hold")
        return str(v.code_or(*built_in)(value))

    return check


def split_settings(given: Any) -> tuple[Any, dict[str, Any]]:
    """The scheduler alone, and the keys that its settings stand for, by their flags' names."""
    if not isinstance(given, str) or given == BEST_RANDOM:
        return given, {}
    name, colon, setting = given.partition(":")
    if colon and name in SETTINGS:
        return name, {SETTINGS[name]: setting}
    if own := _OWN_WITH_PARAMETERS.fullmatch(given):
        return own[1], {"parameters": ",".join(re.split(r":(?=\w+=)", own[2]))}
    return given, {}


def parameters(value: Any) -> Parameters:
    """From a table, or from text such as `threshold=3,role=hold`."""
    if isinstance(value, str):
        pairs = [pair.partition("=") for pair in re.split(r",\s*(?=\w+\s*=)", value)]
        if not all(text for *_, text in pairs):
            raise ValueError("write them as threshold=3,role=hold")
        value = {name.strip(): from_text(text.strip()) for name, _, text in pairs}
        if len(value) < len(pairs):
            raise ValueError("give each parameter once")
    if not isinstance(value, Mapping) or not all(str(name).isidentifier() for name in value):
        raise ValueError("give a table of arguments' names and values, such as {threshold = 3}")
    checked = tuple(sorted((name, _plain(each)) for name, each in value.items()))
    if len(repr(checked)) > MAX_PARAMETERS_LENGTH:
        raise ValueError(f"keep them within {MAX_PARAMETERS_LENGTH:,} characters")
    return checked


def from_text(text: str) -> Any:
    """A flag has no types, so what reads as a number, or as true or false, is taken for one."""
    for kind in (int, float, v.boolean):
        with contextlib.suppress(ValueError):
            return kind(text)
    if "," in text:
        return [from_text(item.strip()) for item in text.split(",")]
    return text


def _plain(value: Any) -> Any:
    # NumPy's numbers and arrays.
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    raise ValueError("give each a finite number, text, true or false, or a list of those")
