"""Writes a calibrated scenario, and its node table if it has one of its own."""

import logging
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w

from basestation.calibration.calibrate import Calibration
from basestation.common.files import check_output
from basestation.common.writing import write_text
from basestation.network.node_table import write_node_table
from basestation.network.tree import Network
from basestation.planning.inputs import input_files
from basestation.scenario.keys import KEYS, Scenario
from basestation.scenario.loading import has_password, override, to_tables
from node_agent.errors import BadInput
from node_agent.runtime import usercode

log = logging.getLogger("rootward")


def check_target(path: Path, scenario: Scenario, source: Path | None, force: bool) -> None:
    """A file that we wrote may be replaced, unless it has been edited since."""
    ours = False
    if path.is_file() and path.stat().st_size < 2**20:
        first, _, body = path.read_bytes().partition(b"\n")
        ours = first == _stamp(body)
    check_output(path, [source, *input_files(scenario)], force or ours)


def targets(
    out: Path, scenario: Scenario, sources: Sequence[Path | None], force: bool
) -> tuple[Path, Path]:
    """The scenario and the node table to write, which differ in their suffixes."""
    if out.is_dir():
        raise BadInput(f"{out} is a folder; give --out the name of a scenario, as fitted.toml")
    file, table = out.with_suffix(".toml"), out.with_suffix(".csv")
    inputs = [*sources, *input_files(scenario)]
    check_output(file, inputs, force=True)
    check_target(file, scenario, None, force)
    ours = file.exists() and table.is_file() and _mark(table).encode() in file.read_bytes()
    check_output(table, inputs, force or ours)
    return file, table


def save_with_table(
    file: Path,
    table: Path,
    scenario: Scenario,
    network: Network,
    parameters: dict[str, Any],
    units_in_key: bool = False,
) -> None:
    write_node_table(table, network, ["units"] if units_in_key or scenario.readings.file else [])
    scenario = override(scenario, network=str(table))
    save(file, Calibration(scenario, {}, parameters), f"Measured, {_mark(table)}")


def _mark(table: Path) -> str:
    """Shows later whether the table is still as it was written."""
    return f"with the node table {zlib.crc32(table.read_bytes()):08x}."


def save(path: Path, calibration: Calibration, remark: str) -> None:
    """What nobody chose and nothing measured is left out, and paths are relative to the file."""
    scenario = calibration.scenario
    tables, chosen = to_tables(scenario), {*scenario.explicit, *calibration.parameters}
    for key in KEYS:
        table: dict[str, Any] = tables.get(key.table, {}) if key.table else tables
        if (value := table.get(key.name)) is None:
            continue
        implied = key.name == "timing" and scenario.is_measured
        if (value == key.default or implied) and key.flags[0] not in chosen:
            del table[key.name]
        elif key.name == "file" or (key.code and usercode.is_reference(value)):
            table[key.name] = _relative(value, path)
    for job in tables.get("jobs", ()):
        if usercode.is_reference(job.get("reducer", "")):
            job["reducer"] = _relative(job["reducer"], path)
    text = tomli_w.dumps({name: value for name, value in tables.items() if value != {}})
    body = f"# {' '.join(remark.split())}\n{text}".encode()
    secret = has_password(scenario.run.broker or "")
    write_text(path, (_stamp(body) + b"\n" + body).decode(), private=secret)
    if secret:
        log.warning(
            f"{path} holds the broker's password, so only you can read it; "
            "before you share it, move the password to a [run] password_file"
        )


def _relative(named: str, path: Path) -> str:
    return os.path.relpath(Path(named).parent.resolve() / Path(named).name, path.parent.resolve())


def _stamp(body: bytes) -> bytes:
    return f"# Written by rootward calibrate ({zlib.crc32(body):08x})".encode()
