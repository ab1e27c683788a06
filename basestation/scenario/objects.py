"""Lets a NetworkX graph, or a pandas or Polars frame, stand where a file does.

It is saved under a name made from its content. Workers, resumed sweeps and a run's scenario.toml
then find it as they find any other file.
"""

import hashlib
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from numbers import Number
from pathlib import Path
from typing import Any

from basestation.common.cache import cache_folder
from basestation.common.text import shown
from basestation.common.writing import write_text
from basestation.tables.formats import as_text
from node_agent.errors import BadInput

_SAVED = re.compile(r"graph-[0-9a-f]{16}\.json")


def as_file(value: Any) -> Any:
    """The file that holds a graph or a frame. Any other value stays as it is."""
    if is_graph(value):
        return _save_graph(value)
    if _is_a(value, "polars", "DataFrame"):
        return _save_rows(value.columns, value.iter_rows())
    if _is_a(value, "pandas", "DataFrame"):
        return _save_pandas(value)
    return value


def is_graph(value: Any) -> bool:
    return _is_a(value, "networkx", "Graph")


def is_frame(value: Any) -> bool:
    return _is_a(value, "pandas", "DataFrame") or _is_a(value, "polars", "DataFrame")


def _is_a(value: Any, library: str, name: str) -> bool:
    """Whoever has made such an object has imported its library, so nobody else needs to."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, getattr(module, name))


def _save_pandas(frame: Any) -> Path:
    """An index is a column if it has a name, or holds more than the rows' numbers."""
    if any(frame.index.names) or frame.index.inferred_type != "integer":
        frame = frame.reset_index(allow_duplicates=True)
    cells = frame.astype(object).where(frame.notna(), None)
    return _save_rows(frame.columns, cells.itertuples(index=False, name=None))


def _save_rows(columns: Iterable[Any], rows: Iterable[Iterable[Any]]) -> Path:
    """As JSON lines, so that nothing has to be guessed about the header or the decimal mark."""
    names = list(map(str, columns))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise BadInput(f"the frame has two columns named {shown(twice[0])}; rename one")
    encode = json.JSONEncoder(default=_as_cell, skipkeys=True).encode
    lines = (encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)
    return _save("frame", "".join(lines), ".jsonl")


def _as_cell(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return value.tolist() if hasattr(value, "tolist") else as_text(value)


def _save_graph(graph: Any) -> Path:
    nodes = [_plain(data) | {"id": str(node)} for node, data in graph.nodes(data=True)]
    links = [
        _plain(data) | {"source": str(source), "target": str(target)}
        for source, target, data in graph.edges(data=True)
    ]
    content = {"directed": graph.is_directed(), "nodes": nodes, "links": links}
    return _save("graph", json.dumps(content, default=_as_json, skipkeys=True), ".json")


def _save(kind: str, text: str, suffix: str) -> Path:
    try:
        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:
        raise BadInput(
            f"cannot save the {kind} ({error}); set XDG_CACHE_HOME to a folder"
        ) from None
    path = folder / f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:16]}{suffix}"
    write_text(path, text, private=True)
    return path


def node_name(node: Any) -> Any:
    """The id that a saved graph gives a node such as a tuple, or one of NumPy's numbers."""
    is_node = isinstance(node, tuple | frozenset | Number) and not isinstance(node, bool)
    return str(node) if is_node else node


def as_named(path: Path) -> Path:
    """What messages call a network file. The user of a graph has never seen the one saved here."""
    is_saved = path.parent.name == "rootward" and _SAVED.fullmatch(path.name)
    return Path("the graph") if is_saved else path


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in attributes.items()}


def _as_json(value: Any) -> Any:
    """Another object's text may hold its address, and would give the same graph another name."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return float(value) if hasattr(value, "__float__") else type(value).__name__
