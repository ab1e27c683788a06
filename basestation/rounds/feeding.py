"""Hands a service's records to the outputs that its scenario asks for."""

from typing import Self

from basestation.outputs.configured import outputs_of
from basestation.outputs.output import Output
from basestation.planning.prepared import PreparedRun
from basestation.rounds.loop import Observer
from basestation.runlog.folder import RunFolder
from basestation.runlog.logfile import Record


class Feeder(Observer):
    """The outputs start only once a run has begun, so that a refused rival disturbs none."""

    def __init__(self, prepared: PreparedRun) -> None:
        self._outputs, self._started = outputs_of(prepared), list[Output]()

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

    def logged(self, record: Record) -> None:
        for output in self._started:
            output.logged(record)

    def logged_late(self, record: Record) -> None:
        for output in self._started:
            output.logged_late(record)

    def _start(self, outputs: list[Output], folder: RunFolder) -> None:
        for output in outputs:
            output.start(folder.path)
            self._started.append(output)
