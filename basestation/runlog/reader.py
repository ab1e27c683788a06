"""Reads a run's logs and checks them against the schema, while the run may still be writing."""

import codecs
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_type_hints

import msgspec

from basestation.runlog.folder import FORMAT
from basestation.runlog.logfile import parts, warn_of_damage
from basestation.runlog.schema import Dropped, Round, RoundTrace
from basestation.runlog.state import STATE
from node_agent.errors import BadInput

# The limits of the schema's numbers, which it refers to by these names.
CheckedSpan = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
CheckedCount = Annotated[int, msgspec.Meta(ge=0)]
CheckedPositive = Annotated[float, msgspec.Meta(gt=0)]


class Line(msgspec.Struct, kw_only=True, gc=False):
    format: int = FORMAT


def _struct(schema: type[Any], unread: set[str], raw: str = "", **methods: Any) -> type:
    """The dataclass as a Struct, which is quicker and smaller, less the fields that go unread."""
    types = get_type_hints(schema, include_extras=True) | {raw: msgspec.Raw}
    fields = [
        (each.name, types[each.name])
        if each.default is dataclasses.MISSING
        else (each.name, types[each.name], each.default)
        for each in dataclasses.fields(schema)
        if each.name not in unread
    ]
    return msgspec.defstruct(schema.__name__, fields, kw_only=True, gc=False, namespace=methods)


def _share_ids(record: Round) -> None:
    if record.missing:
        record.missing = _shared(record.missing)
    if record.incomplete:
        record.incomplete = _shared(record.incomplete)
    if record.unknown_nodes:
        record.unknown_nodes = _shared(record.unknown_nodes)


@functools.lru_cache(maxsize=256)
def _shared(nodes: tuple[str, ...]) -> tuple[str, ...]:
    """An outage repeats one list of ids for days; one copy of it will do."""
    return nodes


if TYPE_CHECKING:
    RoundLine = Round
    TraceLine = RoundTrace
else:
    RoundLine = _struct(
        Round,
        unread={"result", "hints", "step_ms", "resumed", "slot_at"},
        disturbed=Round.disturbed,
        __post_init__=_share_ids,
    )
    # `nodes` is most of a line, and is decoded only for the rounds that are looked at.
    TraceLine = _struct(RoundTrace, unread={"round", "latency_s", "dropped"}, raw="nodes")

L = TypeVar("L", Round, RoundTrace, Dropped)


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
    damaged, is_a_log = [], False
    with file:
        if file.peek(3).startswith(codecs.BOM_UTF8):
            file.read(3)
        for number, text in enumerate(file, 1):
            try:
                line = decode(text)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                # What follows a torn line is its own end, which the writer has added since.
                if not text.endswith(b"\n") and _bare(text) is None:
                    break
                # Damage is passed over, but a file that is no log at all is refused.
                is_a_log = is_a_log or b"\0\0" in text or _is_ours(path)
                if text.strip() and (_bare(text) or not is_a_log):
                    raise _refusal(f"{path}, line {number}", text, error) from None
                if text.strip():
                    damaged.append(number)
            else:
                is_a_log = True
                if line.format > FORMAT:
                    raise too_new(f"{path}, line {number}", line.format)
                yield line
    warn_of_damage(path, damaged)


def _is_ours(path: Path) -> bool:
    return path.with_name(STATE).exists()


def too_new(where: str, version: int) -> BadInput:
    return BadInput(
        f"{where}: format {version} is newer than this Rootward's, {FORMAT}; upgrade Rootward"
    )


def _bare(text: bytes) -> Line | None:
    try:
        return msgspec.json.decode(text, type=Line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _refusal(where: str, text: bytes, error: Exception) -> BadInput:
    if (line := _bare(text)) and line.format > FORMAT:
        return too_new(where, line.format)
    return BadInput(
        f"{where}: not a line of Rootward's log ({error}); check the path, or mend the line"
    )
