"""What a picture of a tree can point out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Mark(NamedTuple):
    """A "link" is the one from each node to its parent. `text` goes into the legend."""

    kind: Literal["weak", "late", "node", "link", "battery"]
    nodes: Sequence[str]
    text: str
