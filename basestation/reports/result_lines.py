"""A log's records as far as their results go, for `--results-csv` and for the page."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from basestation.runlog.reader import Line
from basestation.runlog.schema import Label, RoundStatus

NO_RESULT = msgspec.Raw(b"null")


class _Job(msgspec.Struct):
    status: RoundStatus
    version: int = 1


class ResultLine(Line, kw_only=True):
    """`result` stays JSON until it is needed, which takes far less memory."""

    round: Label
    status: RoundStatus
    number: int = 0
    slot: int = 0
    slot_at: str = ""
    started_at: str = ""
    result: msgspec.Raw = NO_RESULT
    jobs: dict[str, _Job] | None = None
    version: int = 1

    def as_record(self) -> dict[str, Any]:
        """The fields that `outputs/tidy.py` reads."""
        return {
            "status": self.status,
            "version": self.version,
            "jobs": msgspec.to_builtins(self.jobs),
            "result": json.loads(bytes(self.result)),
        }


def with_late(live: list[ResultLine], late: Iterable[ResultLine]) -> list[ResultLine]:
    """In the order of slots. A slot's last late record replaces its earlier ones."""
    # Logs that were joined by hand repeat their slots, and none of those rounds may be lost.
    replacing = {line.slot: line for line in late}
    kept = [line for line in live if line.slot not in replacing]
    return sorted([*kept, *replacing.values()], key=lambda line: line.slot)
