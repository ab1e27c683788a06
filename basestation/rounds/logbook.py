"""Writes a line to its log, and only then tells subscribers and observers of it."""

import logging

from basestation.common.text import counted, listed
from basestation.rounds.observer import Observer
from basestation.rounds.publishing import Publisher
from basestation.runlog.books import Books
from basestation.runlog.folder import DROPPED, LATE, LATENCY, RunFolder
from basestation.runlog.logfile import LogFile, Record
from basestation.runlog.stages import Stages

log = logging.getLogger("rootward")


class Logbook:
    def __init__(self, folder: RunFolder, publisher: Publisher, observers: list[Observer]) -> None:
        self._folder, self._publisher, self._observers = folder, publisher, observers
        self._logs: dict[str, LogFile] = {LATENCY: folder.latency}

    def open_books(self, stages: Stages) -> Books:
        """This also writes what a killed basestation had committed, but had not logged."""
        folder = self._folder
        self._logs |= folder.late_logs()
        books = Books(folder.path, stages, self._logs, self.write)
        last = books.last_line(LATENCY)
        if last and last.get("number", 0) > folder.rounds_logged:
            folder.last_record, folder.rounds_logged = last, last["number"]
        return books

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
            jobs = f" for job {listed(line['jobs'])}" if "jobs" in line else ""
            log.warning(
                "node %r lost the readings of %s%s: %s", line["node"], periods, jobs, line["reason"]
            )
