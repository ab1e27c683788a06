"""What an experiment's folder holds so that others can run it again."""

import csv
import io
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from basestation.common.version import VERSION
from basestation.common.writing import write_text
from basestation.scenario.keys import KEYS, Scenario
from basestation.scenario.loading import shareable_tables
from basestation.scenario.objects import as_file
from basestation.scenario.scheduler_spec import FunctionName
from basestation.scenario.storing import SCENARIO, is_stored, store_scenario, store_value
from node_agent.errors import BadInput

EXPERIMENT = "experiment.json"

_NAME_OF = {flag: key.name for key in KEYS for flag in (*key.flags, f"{key.table}.{key.name}")}


def store_experiment(folder: Path, words: Sequence[str], scenario: Scenario | None = None) -> None:
    """`words` follow `rootward` in the command that runs it again, from within the folder."""
    if scenario is not None:
        name = _scenario_name(folder)
        store_scenario(_stated(scenario), folder, name)
        words = [words[0], name, *words[1:]]
    about = {"version": VERSION, "command": shlex.join(["rootward", *words])}
    write_text(folder / EXPERIMENT, json.dumps(about, indent=2, ensure_ascii=False) + "\n")


def _scenario_name(folder: Path) -> str:
    """A scenario that a user wrote, or that a run stored, is not replaced."""
    names = (SCENARIO, "experiment.toml")
    about = folder / EXPERIMENT
    earlier = about.read_text(encoding="utf-8", errors="replace") if about.is_file() else ""
    for name in names:
        path = folder / name
        if not path.exists() or (f" {name} " in earlier and is_stored(path)):
            return name
    raise BadInput(f"{folder} already holds {' and '.join(names)}; choose another --out")


def _stated(scenario: Scenario) -> dict[str, Any]:
    """Defaults are left out, since they may depend on the keys that the experiment varies."""
    tables = shareable_tables(scenario)
    for key in KEYS:
        is_default = key.value_in(scenario) == key.default or key.flags[0] in scenario.inherited
        if is_default and key.flags[0] not in scenario.explicit:
            tables.get(key.table, tables).pop(key.name, None)
    return {name: table for name, table in tables.items() if table != {}}


def as_word(key: str, value: Any, folder: Path) -> str:
    """A value as the command line takes it, with its file copied. A function is only named."""
    if callable(value):
        return str(FunctionName.of(value))
    name, value = _NAME_OF.get(key, key), as_file(value)
    if name == "scheduler" and isinstance(value, str) and ".py:" in value:
        file, _, rest = value.rpartition(".py:")
        function, colon, settings = rest.partition(":")
        return f"{store_value(name, f'{file}.py:{function}', folder)}{colon}{settings}"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(store_value(name, value, folder))


def vary_words(grid: Mapping[str, Sequence[Any]], folder: Path) -> list[str]:
    words = []
    for key, values in grid.items():
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(as_word(key, each, folder) for each in values)
        words += ["--vary", f"{key}={line.getvalue()}"]
    return words
