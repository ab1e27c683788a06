"""Lets a NetworkX graph stand where a network file does.

The graph is saved as node-link JSON, under a name made from its content. Workers, resumed sweeps
and a run's scenario.toml then find it as they find any other file.
"""

import hashlib
import json
import os
import re
import sys
from numbers import Number
from pathlib import Path
from typing import Any

from basestation.common.writing import write_text
from node_agent.errors import BadInput

_SAVED = re.compile(r"graph-[0-9a-f]{16}\.json")


def is_graph(value: Any) -> bool:
    """Whoever has made a graph has imported NetworkX, so nobody else needs to."""
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(value, networkx.Graph)


def save_graph(graph: Any) -> Path:
    nodes = [_plain(data) | {"id": str(node)} for node, data in graph.nodes(data=True)]
    links = [
        _plain(data) | {"source": str(source), "target": str(target)}
        for source, target, data in graph.edges(data=True)
    ]
    content = {"directed": graph.is_directed(), "nodes": nodes, "links": links}
    text = json.dumps(content, default=_as_json, skipkeys=True)
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rootward")
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:
        raise BadInput(f"cannot save the graph ({error}); set XDG_CACHE_HOME to a folder") from None
    path = folder / f"graph-{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
    write_text(path, text)
    return path


def node_name(node: Any) -> Any:
    """The id that `save_graph` gives a node such as a tuple, or one of NumPy's numbers."""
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
