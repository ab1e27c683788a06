"""What a node table was planned for: scenario keys in one cell, as `c_d=5 packet=100 seed=1`.

A cell survives spreadsheets and data frames, which a comment line would not. It can hold only the
keys in CARRIED and jobs' units, and never names a file, so a table cannot make anything else be
read or run.
"""

import logging
import shlex
from typing import Any

from basestation.common.text import shown
from basestation.scenario.jobs import REDUCER_OPTIONS
from basestation.scenario.keys import HARDWARE_KEYS, KEYS, REDUCERS, Key, Scenario
from basestation.scenario.values import nearest, whole
from node_agent.errors import BadInput
from node_agent.model.rule import MAX_UNITS
from node_agent.runtime import usercode

log = logging.getLogger("rootward")

COLUMN = "planned_for"
_FITTED = "round_spread", "link_burst"
# A plan rests on these only in the physical model, where c_n and t_n say what its cells mean.
_PHYSICAL = (
    *(*HARDWARE_KEYS, "c_n", "c_r", "t_n", *_FITTED),
    *("deadline", "objective", "idle_watts", "compute_watts", "send_watts", "receive_watts"),
    *("battery_wh", "links", "hop_brokers"),
)
_GENERAL = ("seed", "jitter", "timing", "step_ms", "max_children")
CARRIED = {
    key.name: key for key in KEYS if key.table == "job" or key.name in (*_GENERAL, *_PHYSICAL)
}
_OF_JOB = [name for name, key in CARRIED.items() if key.table == "job" and name != "units_period"]
_LONG = ("merge_s", "partial_readings", "partial_bytes")
# Stands for a user's reducer, followed by the name that it has in its file.
_OWN = "own:"
# No key of a scenario: it says where the plan's readings came from, unless they were synthetic.
SOURCE = "source"
SOURCES = {"table": "a table of readings", "sensor": "a sensor"}
# Followed by a job's name, where a sensor gave the jobs units that one column cannot hold.
UNITS_OF = "units:"

Planned = dict[str, Any]


def of_scenario(scenario: Scenario) -> Planned:
    planned = {name: _value(scenario, key) for name, key in CARRIED.items()}
    if planned["timing"] != "real":
        # The others share the paper's model, and would stand in the way of a service's default.
        del planned["timing"]
    if not scenario.run.real_links:
        del planned["links"]
    if planned["hop_brokers"] is None and scenario.run.names_broker:
        planned["hop_brokers"] = False
    if scenario.readings.file or scenario.readings.sensor:
        planned[SOURCE] = "table" if scenario.readings.file else "sensor"
    if scenario.jobs:
        # A table does not describe named jobs, so it always runs with their scenario.
        planned = {name: value for name, value in planned.items() if name not in _OF_JOB}
    planned = {name: value for name, value in planned.items() if value or name not in _FITTED}
    if not scenario.is_measured:
        planned = {name: value for name, value in planned.items() if name not in _PHYSICAL}
    return {name: value for name, value in planned.items() if value is not None}


def as_cell(planned: Planned) -> str:
    return " ".join(f"{name}={shlex.quote(_text(value))}" for name, value in planned.items())


def from_cell(cell: str) -> Planned:
    """Raises ValueError."""
    planned = {}
    for word in shlex.split(cell):
        name, _, text = word.partition("=")
        if name == SOURCE:
            if text not in SOURCES:
                raise ValueError(f"for {SOURCE}, give {' or '.join(SOURCES)}")
            planned[name] = text
            continue
        if name.startswith(UNITS_OF):
            planned[name] = whole(0, MAX_UNITS)(text)
            continue
        if name not in CARRIED:
            raise ValueError(f"{shown(name)} is no key of a plan: {nearest(name, CARRIED)}")
        if name == "reducer" and text not in REDUCERS:
            if not text.startswith(_OWN):
                raise ValueError(f"give a built-in reducer, or {_OWN}Name, but no file")
            planned[name] = text
            continue
        try:
            planned[name] = CARRIED[name].check(text)
        except ValueError as error:
            raise ValueError(f"for {name}, {error}") from None
    return planned


def inherited(scenario: Scenario, planned: Planned) -> Planned:
    """The keys that the scenario takes from the plan: those that the user has not set."""
    unset = CARRIED.keys() - scenario.explicit
    if "units" not in scenario.explicit and not scenario.readings.file:
        unset |= {UNITS_OF + job.name for job in scenario.jobs if job.get("units") is None}
    taken = {name: value for name, value in planned.items() if name in unset}
    reducer = _value(scenario, CARRIED["reducer"])
    if "reducer" in scenario.explicit and planned.get("reducer", reducer) != reducer:
        # What was measured stays, so that it is refused by name rather than silently dropped.
        options = *REDUCER_OPTIONS, "reduce_timeout"
        taken = {name: value for name, value in taken.items() if name not in options}
    if taken.get("reducer", "").startswith(_OWN):
        del taken["reducer"]
    return taken


def lacking_source(scenario: Scenario, planned: Planned) -> str | None:
    """Where the plan's readings came from, if this scenario has only synthetic ones."""
    return None if scenario.readings.file or scenario.readings.sensor else planned.get(SOURCE)


def check_against(scenario: Scenario, planned: Planned) -> None:
    """Say what the plan has changed, and what the user has changed of the plan."""
    path, reducer = scenario.network.file, planned.get("reducer", "")
    if reducer.startswith(_OWN) and "reducer" not in scenario.explicit:
        raise BadInput(
            f"{path} was planned for a reducer of your own, {shown(reducer.removeprefix(_OWN))}; "
            "name it with --reducer file.py:Name, or choose another reducer"
        )
    taken, changed = {}, {}
    for name, value in planned.items():
        if name not in CARRIED:
            continue
        used = _value(scenario, CARRIED[name])
        is_measured = "reading_s" in planned or (scenario.jobs and scenario.is_measured)
        if name == "timing" and is_measured and name not in scenario.explicit:
            continue
        if name == "links" and used != value and name not in scenario.explicit:
            # A service has real links, whatever its plan was tried on.
            continue
        if used != value and (used is not None or name in scenario.explicit):
            changed[name] = "auto" if used is None else used
        elif used != CARRIED[name].default and name not in (*scenario.explicit, *_LONG):
            taken[name] = value
    if taken:
        log.info(f"{path}: using what it was planned for, {as_cell(taken)}")
    if changed:
        was = as_cell({name: planned[name] for name in changed})
        log.warning(f"{path}: planned for {was!r}, but running with {as_cell(changed)!r}")


def _value(scenario: Scenario, key: Key) -> Any:
    value = key.value_in(scenario)
    return _OWN + value.rpartition(":")[2] if key.code and usercode.is_reference(value) else value


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
