"""Writes a line to its log, and only then tells subscribers and observers of it."""

import logging

from basestation.common.text import counted
from basestation.rounds.observer import Observer
from basestation.rounds.publishing import Publisher
from basestation.runlog.backlog import Backlog
from basestation.runlog.folder import DROPPED, LATE, LATENCY, RunFolder
from basestation.runlog.logfile import LogFile, Record, last_record

log = logging.getLogger("rootward")


class Logbook:
    def __init__(self, folder: RunFolder, publisher: Publisher, observers: list[Observer]) -> None:
        self._folder, self._publisher, self._observers = folder, publisher, observers
        self._logs: dict[str, LogFile] = {LATENCY: folder.latency}

    def recover(self, backlog: Backlog) -> None:
        """Write what a killed basestation had committed, but had not logged."""
        folder = self._folder
        self._logs |= folder.late_logs()
        for name, line in backlog.last_lines().items():
            if name != LATENCY and line != last_record(self._logs[name].path):
                self.write(name, line)
            elif name == LATENCY and line["number"] > folder.rounds_logged:
                self.write(name, line)
                folder.last_record, folder.rounds_logged = line, line["number"]

    def write(self, name: str, line: Record) -> None:
        self._logs[name].append(line)
        if name == LATENCY:
            self._publisher.publish(line)
            for observer in self._observers:
                observer.logged(line)
        elif name == LATE:
            self._publisher.publish_late(line)
            for observer in self._observers:
                observer.logged_late(line)
        elif name == DROPPED:
            periods = counted(line["periods"], "period")
            log.warning(
                "node %r lost the readings of %s: %s", line["node"], periods, line["reason"]
            )
