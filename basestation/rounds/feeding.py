"""Hands a service's records to the outputs that its scenario asks for."""

from typing import Self

from basestation.outputs.configured import outputs_of
from basestation.outputs.freshness import EXPIRED, Freshness
from basestation.outputs.output import Output
from basestation.planning.prepared import PreparedRun
from basestation.rounds.observer import Observer
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record
from node_agent.runtime import host


class Feeder(Observer):
    """The outputs start only once a run has begun, so that a refused rival disturbs none."""

    def __init__(self, prepared: PreparedRun) -> None:
        self._outputs, self._started = outputs_of(prepared), list[Output]()
        self._freshness = Freshness(prepared.scenario.run.service_period)
        self._has_run_a_round = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for output in self._started:
            output.stop(hurry=error is not None)

    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        self._start(self._outputs, folder)

    def catch_up(self, folder: RunFolder) -> None:
        """For a log that has all its rounds."""
        self._start([output for output in self._outputs if output.keeps_history], folder)

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        self._has_run_a_round = True

    def logged(self, record: Record) -> None:
        """After a restart, a record may be one that the last run left, or hold its readings."""
        is_old = record.get("resumed") or not self._has_run_a_round
        expiry = EXPIRED if is_old else self._freshness.expiry(record, host.uptime())
        for output in self._started:
            output.logged(record, expiry)

    def logged_late(self, record: Record) -> None:
        for output in self._started:
            output.logged_late(record)

    def _start(self, outputs: list[Output], folder: RunFolder) -> None:
        for output in outputs:
            output.start(folder.path)
            self._started.append(output)
