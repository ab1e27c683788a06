"""Users' words and counts, as they appear in messages."""

import re
from collections.abc import Iterable


def natural(node: str) -> list[tuple[int, str]]:
    """A sort key that puts node 9 before node 10."""
    parts = re.split(r"([0-9]+)", node)
    return [(len(part) if i % 2 else 0, part) for i, part in enumerate(parts)]


def shown(cell: str) -> str:
    """For a message: quoted, short and free of control characters."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def listed(cells: Iterable[str], most: int = 10) -> str:
    cells = list(cells)
    more = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(shown, cells[:most])) + more


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def byte_size(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.{2 if count < 10 * size else 1}f} {unit}"
    return f"{count:.0f} B"


def short_name(scheduler: str) -> str:
    """A user's scheduler without its folder. Its parameters may hold slashes too."""
    file, suffix, rest = scheduler.partition(".py:")
    return file.rpartition("/")[2] + suffix + rest
