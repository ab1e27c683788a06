"""What `rootward tree` tells and writes about a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from basestation.common.text import counted, shown
from basestation.display.formats import FORMATS
from basestation.network.marks import Mark
from basestation.network.node_table import write_node_table
from basestation.network.tree import Network
from basestation.scenario.keys import NetworkKeys
from basestation.scenario.planned import Planned
from node_agent.errors import BadInput

PICTURES = tuple(f".{each}" for each in FORMATS)
MAX_DRAWN = 100_000


def summarise(network: Network) -> dict[str, Any]:
    return {
        "nodes": len(network),
        "root": network.ids[0],
        "depth": max(network.depth),
        "mean_depth": sum(network.depth) / max(len(network) - 1, 1),
        "leaves": sum(not children for children in network.children),
        "most_children": max(map(len, network.children)),
        "unreachable": list(network.unreachable),
    }


def headline(network: Network) -> str:
    return (
        f"{counted(len(network), 'node')}, depth {max(network.depth)}, root {shown(network.ids[0])}"
    )


def write_tree(path: Path, network: Network, planned_for: Planned) -> None:
    """Columns that hold only defaults are left out, so that a scenario can still set them."""
    plain = [
        name
        for name in ("c_n", "t_n", "units")
        if set(getattr(network, name)) == {getattr(NetworkKeys, name)}
    ]
    write_node_table(path, network, plain, planned_for)


def check_picture(path: Path, network: Network) -> None:
    if path.suffix.lower() not in PICTURES:
        raise BadInput(f"{path}: end a picture's name in {', '.join(PICTURES)}")
    if len(network) > MAX_DRAWN:
        raise BadInput(f"{path}: a picture holds at most {MAX_DRAWN:,} nodes; leave it out")


def write_picture(path: Path, network: Network, marks: Sequence[Mark] = ()) -> None:
    check_picture(path, network)
    from basestation.display.saving import save_figure
    from basestation.network.picture import tree_figure

    save_figure(lambda: tree_figure(network, headline(network), marks), path)
