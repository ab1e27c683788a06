"""The lines of a run's logs as checked types, read while a run may still be writing them."""

import codecs
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from basestation.runlog.folder import FORMAT
from basestation.runlog.logfile import parts
from node_agent.errors import BadInput

Label = int | float | str
Span = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
Status = Literal["complete", "partial", "failed"]


class Line(msgspec.Struct, kw_only=True, gc=False):
    format: int = FORMAT


class Replanned(msgspec.Struct, gc=False):
    reason: str
    roles_changed: int = 0


class Round(Line, gc=False):
    """A record of latency.jsonl, without its result."""

    round: Label
    status: Status
    number: int = 0
    latency_s: Span | None = None
    latency_steps: Span | None = None
    predicted_s: Span | None = None
    predicted_steps: Span | None = None
    missing: tuple[str, ...] = ()
    attempts: int = 1
    messages: int = 0
    bytes: int = 0
    started_at: str = ""
    error: str = ""
    recovered: int = 0
    skipped: int = 0
    faults: tuple[dict[str, Any], ...] = ()
    replanned: Replanned | None = None
    unknown_rows: int = 0
    unknown_nodes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.missing:
            self.missing = _shared(self.missing)
        if self.unknown_nodes:
            self.unknown_nodes = _shared(self.unknown_nodes)

    @property
    def disturbed(self) -> bool:
        return bool(self.faults) or self.attempts > 1 or self.status != "complete"


@functools.lru_cache(maxsize=256)
def _shared(nodes: tuple[str, ...]) -> tuple[str, ...]:
    """An outage repeats one list of ids for days; one copy of it will do."""
    return nodes


class Action(NamedTuple):
    kind: Literal["compute", "send"]
    start: Span
    end: Span
    units: int


class Arrival(NamedTuple):
    child: str
    seq: Annotated[int, msgspec.Meta(ge=0)]
    at: Span
    seen: Span


class TracedNode(msgspec.Struct, gc=False):
    """`actions` is None if the node's report was lost."""

    parent: str | None
    role: Literal["relay", "reduce", "hold"]
    c_n: Span
    t_n: Span
    units: Annotated[int, msgspec.Meta(ge=0)]
    actions: list[Action] | None = None
    arrivals: list[Arrival] = []


class TraceLine(Line, gc=False):
    """`nodes` is most of a line, and is decoded only for the rounds that are looked at."""

    number: int
    timing: Literal["paced", "free", "real"]
    step_ms: Annotated[float, msgspec.Meta(gt=0)] | None
    nodes: msgspec.Raw


L = TypeVar("L", bound=Line)


def read_lines(path: Path, kind: type[L]) -> list[L]:
    """The whole log, oldest first. A rotation meanwhile neither drops nor doubles a line."""
    lines: list[L] = []
    done: set[Path] = set()
    while True:
        rotated = _rotated(path)
        for part in sorted(rotated - done):
            lines += _read_part(part, kind)
        done |= rotated
        live = list(_read_part(path, kind))
        if _rotated(path) <= done:
            return lines + live


def _rotated(path: Path) -> set[Path]:
    return set(parts(path)) - {path}


def _read_part(path: Path, kind: type[L]) -> Iterator[L]:
    decode = msgspec.json.Decoder(kind).decode
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        if file.peek(3).startswith(codecs.BOM_UTF8):
            file.read(3)
        for number, text in enumerate(file, 1):
            try:
                line = decode(text)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                # What follows a torn line is its own end, which the writer has added since.
                if not text.endswith(b"\n") and _bare(text) is None:
                    return
                if text.strip():
                    raise _refusal(f"{path}, line {number}", text, error) from None
            else:
                if line.format > FORMAT:
                    raise too_new(f"{path}, line {number}", line.format)
                yield line


def too_new(place: str, version: int) -> BadInput:
    return BadInput(
        f"{place}: format {version} is newer than this Rootward's, {FORMAT}; upgrade Rootward"
    )


def _bare(text: bytes) -> Line | None:
    try:
        return msgspec.json.decode(text, type=Line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _refusal(place: str, text: bytes, error: Exception) -> BadInput:
    if (line := _bare(text)) and line.format > FORMAT:
        return too_new(place, line.format)
    return BadInput(
        f"{place}: not a line of Rootward's log ({error}); check the path, or mend the line"
    )
