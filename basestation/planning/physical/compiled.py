"""The physical model as machine code, for those that try many plans."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from basestation.planning.compiling import called, entry
from basestation.planning.paper import kernel  # noqa: F401  (it lets compiled code call the rule)
from basestation.planning.physical import (
    agent,
    engine,
    events,
    links,
    radios,
    recovery,
    tcp,
    transport,
)
from basestation.planning.physical.simulation import Simulation
from basestation.planning.physical.state import Tables
from node_agent.model import partials, window

for _module in (partials, window, events, radios, links, recovery, tcp, transport, agent, engine):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            called(_function)

_run_events = entry(engine.run_events)


def _dtype(kind: type) -> np.dtype[Any]:
    return np.dtype(list(kind.__annotations__.items()), align=True)


class CompiledSimulation(Simulation):
    def run_events(self, tables: Tables, quota: int) -> bool:
        return _run_events(tables, quota)

    def table(self, rows: list[Any]) -> Any:
        dtype = _dtype(type(rows[0]))
        return np.array([tuple(getattr(row, n) for n in dtype.names or ()) for row in rows], dtype)

    def pool(self, kind: type, size: int) -> Any:
        return np.zeros(size, _dtype(kind))

    def numbers(self, values: list[Any], kind: type) -> Any:
        return np.array(values, kind)

    def copy(self, table: Any) -> Any:
        # As bytes, since NumPy copies records field by field.
        return np.frombuffer(bytearray(table.tobytes()), table.dtype)

    def column(self, table: Any, name: str) -> list[Any]:
        values: list[Any] = table[name].tolist()
        return values

    def fill(self, table: Any, name: str, values: Sequence[Any]) -> None:
        table[name] = values
