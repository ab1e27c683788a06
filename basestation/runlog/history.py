"""All that a run's folder says of it. No file outside the folder is needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.runlog.folder import BACKLOG, DROPPED, LATE, LATENCY, TRACES
from basestation.runlog.logfile import parts
from basestation.runlog.reader import Line, RoundLine, TraceLine, read_lines
from basestation.runlog.schema import SECONDS, STEPS, Dropped, Label, Round
from basestation.runlog.since import narrow
from basestation.runlog.stages import Stage, Stages
from basestation.runlog.state import STATE, STATE_COPY, stored_state
from basestation.runlog.stored_stages import CHANGES, PLAN, SCENARIO, earlier_file, noted_stages
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput

Floats = NDArray[np.float64]


class RunState(Line):
    kind: str = ""
    broker: str = ""
    name: str = ""
    username: str | None = None
    password_file: str | None = None
    links: str = ""


class _Hints(Line):
    round: Label
    hints: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    """`rounds` are those that `since` describes, of `logged`. A bare log has no `folder`.

    `scenario` and `plan` are the last stage's, or those of an `earlier` one.
    """

    name: str
    log: Path
    folder: Path | None
    rounds: list[Round]
    logged: int
    since: str
    measured: bool
    unit: str
    earlier: Stage | None = None

    @cached_property
    def stages(self) -> Stages:
        """Empty unless this is a service's folder."""
        return noted_stages(self.folder, stored_state(self.folder)) if self.folder else Stages()

    def as_of(self, record: Round) -> "History":
        """With the scenario and the plan that this round had."""
        if not self.stages or (stage := self.stages.of_round(record.number)) is self.stages[-1]:
            return self
        return replace(self, earlier=stage)

    @cached_property
    def latencies(self) -> Floats:
        """In `unit`. NaN for a failed round, whose time says only when it was given up."""
        if self.measured or self.unit == STEPS:
            values = self._column("latency_s" if self.measured else "latency_steps")
        else:
            values = np.array(list(map(_simulated_s, self.rounds)), np.float64)
        values[np.array([record.status == "failed" for record in self.rounds], bool)] = np.nan
        return values

    @cached_property
    def predictions(self) -> Floats:
        """Seconds, for measured rounds that have a prediction; else NaN."""
        return self._column("predicted_s") if self.measured else np.full(len(self.rounds), np.nan)

    @cached_property
    def predicted_ranges(self) -> Floats:
        """A row for each round, with its least and most seconds; NaN where it has none."""
        spans = [record.predicted_range_s or (np.nan, np.nan) for record in self.rounds]
        return np.array(spans, np.float64).reshape(-1, 2)

    @cached_property
    def paired(self) -> NDArray[np.bool_]:
        """Whether each round has both a latency and a prediction."""
        return ~np.isnan(self.latencies) & (self.predictions > 0)

    @cached_property
    def scenario(self) -> Scenario | None:
        path = self._beside(SCENARIO)
        return load_scenario(path) if path else None

    @cached_property
    def plan(self) -> Network | None:
        """The tree and the roles with which the run, or its stage, began."""
        path = self._beside(PLAN)
        if path is None:
            return None
        # The scenario says by which of the table's columns its jobs are grouped.
        return load_network(replace(self.scenario or Scenario(), network=NetworkKeys(file=path)))

    @cached_property
    def traces(self) -> dict[int, TraceLine]:
        """By position in `rounds`."""
        lines = read_lines(self.folder / TRACES, TraceLine) if self.folder else []
        by_number = {line.number: line for line in lines}
        numbers = map(attrgetter("number"), self.rounds)
        return {at: by_number[n] for at, n in enumerate(numbers) if n in by_number}

    @cached_property
    def hints(self) -> dict[Label, list[str]]:
        """Of the rounds that have any. `rounds` lacks them, to stay small."""
        hints: dict[Label, list[str]] = {}
        for line in read_lines(self.log, cast(Any, _Hints)):
            if line.hints:
                hints.setdefault(line.round, []).extend(line.hints)
        return hints

    @cached_property
    def late(self) -> list[Round]:
        """The last late record of each slot, from the slot of the first of `rounds` on."""
        lines = read_lines(self.folder / LATE, RoundLine) if self.folder else []
        return list({line.slot: line for line in lines if line.slot >= self._first_slot}.values())

    @cached_property
    def dropped(self) -> list[Dropped]:
        """The losses that reach into those slots, and those whose slots are not known."""
        lines = read_lines(self.folder / DROPPED, Dropped) if self.folder else []
        return [line for line in lines if not line.slots or line.slots[-1][1] >= self._first_slot]

    @property
    def _first_slot(self) -> float:
        return 0 if not self.since else self.rounds[0].slot if self.rounds else np.inf

    @property
    def kind(self) -> str:
        stated = read_state(self.folder).kind if self.folder else ""
        return stated or ("measured" if self.measured else "simulated")

    def files(self) -> list[Path]:
        """What the run is made of, or may yet be."""
        if self.folder is None:
            return parts(self.log)
        others = (
            self.folder / name for name in (STATE, STATE_COPY, SCENARIO, PLAN, BACKLOG, CHANGES)
        )
        earlier = (
            earlier_file(self.folder, name, stage)
            for stage in self.stages
            for name in (SCENARIO, PLAN)
        )
        logs = (part for name in (TRACES, LATE, DROPPED) for part in parts(self.folder / name))
        return [*parts(self.log), *logs, *others, *earlier]

    def _beside(self, name: str) -> Path | None:
        if self.folder is None:
            return None
        path = earlier_file(self.folder, name, self.earlier) if self.earlier else self.folder / name
        return path if path.exists() else None

    def _column(self, field: str) -> Floats:
        return np.array(list(map(attrgetter(field), self.rounds)), np.float64)


def _simulated_s(record: Round) -> float | None:
    """Under faults, a simulated round takes other steps than were predicted."""
    if record.latency_steps and record.predicted_steps and record.predicted_s:
        return record.predicted_s * (record.latency_steps / record.predicted_steps)
    return record.predicted_s


def load_history(run: Path | str, since: str | None = None) -> History:
    """`run` is a run's folder or a latency log. `since` is a duration, a time or a round."""
    path = Path(run)
    log = path / LATENCY if path.is_dir() else path
    if not parts(log):
        raise BadInput(_no_log(path))
    folder = log.parent if log.name == LATENCY else None
    if folder:
        read_state(folder)
    rounds = read_lines(log, RoundLine)
    measured = {record.latency_s is not None for record in rounds if record.status != "failed"}
    if len(measured) > 1:
        raise BadInput(f"{log} mixes measured and simulated rounds; give each run its own log")
    for position, record in enumerate(rounds, 1):
        record.number = record.number or position
    is_measured = any(record.latency_s is not None for record in rounds)
    in_seconds = is_measured or all(record.predicted_s is not None for record in rounds)
    kept, words = narrow(rounds, since) if since is not None else (rounds, "")
    unit = SECONDS if in_seconds else STEPS
    return History(str(path), log, folder, kept, len(rounds), words, is_measured, unit)


def read_state(folder: Path) -> RunState:
    """No result depends on it, so a state that is damaged counts as none."""
    try:
        return msgspec.convert(stored_state(folder), RunState)
    except msgspec.ValidationError:
        return RunState()


def _no_log(path: Path) -> str:
    if not path.exists():
        return f"{path}: no such run; give a run's folder, or its {LATENCY}"
    inside = max(path.glob(f"*/{LATENCY}"), default=None)
    fix = f"name the runs in it, such as {inside.parent}" if inside else "give a run's folder"
    return f"{path} holds no {LATENCY}; {fix}"
