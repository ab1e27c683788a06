"""Scenarios from TOML and flags, and back to TOML."""

import contextlib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.scenario import planned, scheduler_spec
from basestation.scenario.faults import parse_fault
from basestation.scenario.job_list import all_have_units, parse_jobs, with_units
from basestation.scenario.keys import KEYS, TABLES, Key, RunKeys, Scenario
from basestation.scenario.network_file import planned_for
from basestation.scenario.objects import as_file, node_name
from basestation.scenario.storing import note_changed_inputs
from basestation.scenario.values import nearest
from node_agent.errors import BadInput
from node_agent.runtime import usercode

FORMAT = 1
MAX_BYTES = 16 * 2**20

_BY_FLAG = {flag: key for key in KEYS for flag in key.flags}
_BY_TABLE_AND_NAME = {(key.table, key.name): key for key in KEYS}


def load_scenario(path: Path | str | None = None, **flags: Any) -> Scenario:
    """The file's scenario, or the default one, changed as by `override`."""
    scenario = Scenario()
    if not isinstance(path, str | os.PathLike | None):
        raise BadInput(
            f"a scenario's path cannot be a {type(path).__name__}; "
            "give keys by name, as in load_scenario(network=graph, root=0)"
        )
    if path is not None:
        _refuse_folder(Path(path))
        scenario = from_tables(read_toml(Path(path)), str(path), Path(path).parent)
        note_changed_inputs(Path(path).parent)
    return override(scenario, **flags)


def _refuse_folder(path: Path) -> None:
    inside = path / "scenario.toml"
    # Other trouble with the path is reported when it is read.
    with contextlib.suppress(OSError):
        if path.is_dir():
            fix = f"its scenario, {inside}" if inside.is_file() else "a scenario's file"
            raise BadInput(f"{path} is a folder; give {fix}")


def override(scenario: Scenario, **flags: Any) -> Scenario:
    """Set keys by their flags' names, as in `c_n=2`. None leaves a key alone; `faults` add.

    Keys that nobody has set are those that the network's node table was planned for.
    """
    if scenario.inherited:
        scenario = _with_keys(scenario, dict.fromkeys(scenario.inherited))
    if scenario.network.file and any(flags.get(flag) for flag in _BY_FLAG["network"].flags):
        # The encoding was that of the other file, and the node tables that we write are UTF-8.
        scenario = replace(scenario, network=replace(scenario.network, encoding=None, sheet=None))
    if scenario.readings.sensor and not flags.get("sensor"):
        scenario = _in_place_of_sensor(scenario, flags)
    # The settings in a scheduler's name win over the keys that they stand for.
    for name, value in sorted(flags.items(), key=lambda flag: flag[0] == "scheduler"):
        if value is None:
            continue
        flag = "--" + name.replace("_", "-")
        if name == "faults":
            given = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            added = (parse_fault(each, f"--fault {each!r}") for each in given)
            scenario = replace(scenario, faults=(*scenario.faults, *added))
        elif name in _BY_FLAG:
            value = as_file(value)
            value = node_name(value) if name == "root" else value
            scenario = _set(scenario, _BY_FLAG[name], value, flag, Path())
        else:
            raise BadInput(f"unknown key {name!r}; {nearest(name, _BY_FLAG)}")
    if flags.get("units") is not None and all_have_units(scenario):
        raise BadInput(
            "units would not be used, since each of [[jobs]] has its own; change it there"
        )
    taken: planned.Planned = {}
    # A file that cannot be read is refused where the network is needed, which is not everywhere.
    with contextlib.suppress(BadInput):
        taken = planned.inherited(scenario, planned_for(scenario.network))
    if scenario.run.real_links and "timing" not in scenario.explicit:
        taken["timing"] = "real"
    if scenario.run.links == "ns3" and "medium" not in scenario.explicit:
        taken["medium"] = "wifi"
    scenario = replace(_with_keys(scenario, taken), inherited=frozenset(taken))
    # Measured costs are of real time, which is therefore the default wherever they are known.
    implied = scenario.is_measured and "timing" not in scenario.explicit
    return _with_keys(scenario, {"timing": "real"}) if implied else scenario


def _in_place_of_sensor(scenario: Scenario, flags: dict[str, Any]) -> Scenario:
    """A table that a flag names replaces the sensor, and gives the jobs their units."""
    if all(flags.get(flag) is None for flag in _BY_FLAG["readings"].flags):
        return scenario
    jobs = tuple(job.changed(channel=None, units=None) for job in scenario.jobs)
    return replace(scenario, readings=replace(scenario.readings, sensor=None), jobs=jobs)


def _with_keys(scenario: Scenario, values: planned.Planned) -> Scenario:
    """None stands for a key's default."""
    for name, value in values.items():
        if name.startswith(planned.UNITS_OF):
            scenario = with_units(scenario, name.removeprefix(planned.UNITS_OF), value)
            continue
        key = planned.CARRIED[name]
        scenario = _put(scenario, key, key.default if value is None else value)
    return scenario


def as_service(scenario: Scenario) -> Scenario:
    """The model's sleeps would only delay a live sensor's readings, so there they are opt-in."""
    chosen = "timing" in scenario.explicit or scenario.run.timing != RunKeys.timing
    if chosen or not scenario.readings.sensor:
        return scenario
    return replace(scenario, run=replace(scenario.run, timing="real"))


def on_real_hosts(scenario: Scenario, hop_brokers: bool) -> Scenario:
    """There, links are not the emulator's, and the scenario does not say who has a broker.

    Even where the hosts allow `hop_brokers`, a user's own broker or `broker` column rules them out.
    """
    run = replace(scenario.run, links=RunKeys.links, hop_brokers=None if hop_brokers else False)
    return replace(scenario, run=run)


def as_emulation(scenario: Scenario) -> Scenario:
    """Unless links are shaped, only the model's sleeps make them as slow as the calibrated ones."""
    run = scenario.run
    if not scenario.is_measured or run.real_links:
        return scenario
    if "timing" not in scenario.explicit:
        return replace(scenario, run=replace(run, timing="paced"))
    if run.timing != "real":
        return scenario
    # Loopback has one broker by default, and the prediction must not assume more.
    return replace(scenario, run=replace(run, hop_brokers=bool(run.hop_brokers)))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: over {MAX_BYTES >> 20} MB; is this the TOML file you meant?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        if path.suffix.lower() in (".csv", ".txt", ".tsv", ".json", ".gml", ".graphml"):
            raise BadInput(
                f"{path}: not a TOML scenario; give a data file with --network or --readings"
            ) from None
        raise BadInput(f"{path}: {error}; correct the TOML there") from None


def from_tables(tables: Mapping[str, Any], source: str, folder: Path) -> Scenario:
    """Paths are taken as relative to `folder`."""
    tables = dict(tables)
    if tables.pop("format", FORMAT) != FORMAT:
        raise BadInput(f"{source}: this Rootward reads format {FORMAT} only; upgrade it")
    listed = tables.pop("faults", [])
    if not isinstance(listed, list):
        raise BadInput(f"{source}: write each fault as a [[faults]] table, in double brackets")
    faults = (parse_fault(each, f"{source}, fault {n}") for n, each in enumerate(listed, 1))
    scenario = Scenario(
        faults=tuple(faults), jobs=parse_jobs(tables.pop("jobs", []), source, folder)
    )
    entries = sorted(_entries(tables, source), key=lambda entry: entry[1] == "scheduler")
    for table, name, value in entries:
        place = f"{source}: [{table}] {name}" if table else f"{source}: {name}"
        if (table, name) not in _BY_TABLE_AND_NAME:
            raise BadInput(f"{place} is an unknown key; {_suggest(table, name)}")
        scenario = _set(scenario, _BY_TABLE_AND_NAME[table, name], value, place, folder)
    return scenario


def to_tables(scenario: Scenario) -> dict[str, Any]:
    """What `from_tables` turns into the same scenario."""
    tables: dict[str, Any] = {"format": FORMAT}
    for key in KEYS:
        value = key.value_in(scenario)
        if value is None and key.name == "step_ms" and key.name in scenario.explicit:
            # Left out, it would give way to a node table's step.
            value = "auto"
        if value is not None:
            value = dict(value) if key.name == "parameters" else value
            table = tables.setdefault(key.table, {}) if key.table else tables
            table[key.name] = str(value) if isinstance(value, Path) else value
    if scenario.jobs:
        tables["jobs"] = [{"name": job.name, **dict(job.keys)} for job in scenario.jobs]
    if scenario.faults:
        tables["faults"] = [fault.as_table() for fault in scenario.faults]
    return tables


def has_password(url: str) -> bool:
    """Of a broker's URL, even one that is malformed."""
    return ":" in url.split("://", 1)[-1].rpartition("@")[0]


def shareable_tables(scenario: Scenario) -> dict[str, Any]:
    """Without the user and password that the broker's URL may hold."""
    tables = to_tables(scenario)
    if "://" in (scenario.run.broker or ""):
        scheme, _, address = tables["run"]["broker"].partition("://")
        tables["run"]["broker"] = f"{scheme}://{address.rpartition('@')[2]}"
    return tables


def _entries(tables: Mapping[str, Any], source: str) -> Iterator[tuple[str, str, Any]]:
    for name, value in tables.items():
        if not isinstance(value, dict):
            yield "", name, value
        elif name in TABLES:
            yield from ((name, *entry) for entry in value.items())
        else:
            raise BadInput(
                f"{source}: unknown table [{name}]; {nearest(name, [*TABLES, 'faults', 'jobs'])}"
            )


def _suggest(table: str, name: str) -> str:
    for key in KEYS:
        if key.name == name:
            return f"it belongs {f'under [{key.table}]' if key.table else 'above the first table'}"
    return nearest(name, (key.name for key in KEYS if key.table == table or not table))


def _set(scenario: Scenario, key: Key, given: Any, place: str, folder: Path) -> Scenario:
    if key.name == "scheduler":
        given, settings = scheduler_spec.split_settings(given)
        for name, setting in settings.items():
            scenario = _set(scenario, _BY_FLAG[name], setting, f"{place}: its {name}", folder)
    try:
        value = key.check(given)
        if key.name == "parameters":
            value = key.check(dict(scenario.schedule.parameters or ()) | dict(value)) or None
    except ValueError as error:
        # A URL may hold a password.
        shown = "that" if key.name in ("broker", "influxdb", "home_assistant") else repr(given)
        raise BadInput(f"{place} cannot be {shown}; {error}") from None
    if isinstance(value, Path):
        value = (folder / value).absolute()
    elif key.code and usercode.is_reference(value):
        value = str((folder / value).absolute())
    return _put(replace(scenario, explicit=scenario.explicit | {key.flags[0]}), key, value)


def _put(scenario: Scenario, key: Key, value: Any) -> Scenario:
    if not key.table:
        return replace(scenario, **{key.name: value})
    table = replace(getattr(scenario, key.table), **{key.name: value})
    return replace(scenario, **{key.table: table})
