"""Opens the file that `[network]` names, and reads which keys its node table was planned for.

Those keys are part of the scenario, so they are needed before any network is built.
"""

from pathlib import Path

from basestation.common import files
from basestation.scenario import planned
from basestation.scenario.keys import NetworkKeys
from basestation.tables import formats
from basestation.tables.cells import folded, is_missing
from basestation.tables.columns import Column
from basestation.tables.reader import Table, open_table

MAX_ROWS = 2_000_000
_HEAD_CHARACTERS = 2**18
GRAPH_SUFFIXES = (".graphml", ".xml", ".gml", ".json", ".netjson", ".csc")

NODE = (
    *("node", "node_id", "id", "mote_id", "mote", "child", "mac", "name", "sensor_id", "sensor"),
    *("device_id", "dev_eui", "device", "station_id", "station"),
)
PARENT = ("parent", "parent_id", "parent_node")
SRC = ("src", "source", "sender", "from", "src_id", "tx")
DST = ("dst", "target", "receiver", "to", "dst_id", "dest", "destination", "rx")
AXES = [(axis, f"{axis} (m)", f"pos_{axis}") for axis in "xyz"]
GLOBE = [("lat", "latitude"), ("lon", "lng", "long", "longitude")]
_KNOWN = [name for names in (NODE, PARENT, SRC, DST, *AXES, *GLOBE) for name in names]


def open_network_table(path: Path, keys: NetworkKeys) -> tuple[Table, tuple[str, ...]]:
    """`columns` that describe a scenario's link file do not apply to a plan given in its place."""
    is_text = files.suffix(path) not in formats.SUFFIXES
    if is_text and keys.columns and "parent" not in map(str.lower, keys.columns):
        with files.opened(path, keys.encoding) as file:
            if file.read(12) in ("node,parent,", "node,parent\r"):
                return open_table(path, _KNOWN, MAX_ROWS, encoding=keys.encoding), ()
    table = open_table(
        path, _KNOWN, MAX_ROWS, keys.columns, keys.decimal, keys.encoding, keys.sheet
    )
    return table, ("columns",)


def planned_for(keys: NetworkKeys) -> planned.Planned:
    """Empty unless the file is a node table that says what it was planned for."""
    if keys.file is None or files.suffix(keys.file) in GRAPH_SUFFIXES:
        return {}
    if files.suffix(keys.file) not in formats.SUFFIXES:
        with files.opened(keys.file, keys.encoding) as file:
            if folded(planned.COLUMN) not in folded(file.read(_HEAD_CHARACTERS)):
                return {}
    table, _ = open_network_table(keys.file, keys)
    at = table.find(planned.COLUMN)
    if at is None or table.find(*PARENT) is None:
        return {}
    return read_planned(column) if (column := table.first_filled(at)) else {}


def read_planned(column: Column) -> planned.Planned:
    """We write it in the root's row, but rows get sorted and cells get filled down."""
    cells = [cell for cell in dict.fromkeys(column.cells) if not is_missing(cell)]
    if len(cells) > 1:
        raise column.refuse(cells[1], "another row has other keys; keep one of the two cells")
    try:
        return planned.from_cell(cells[0]) if cells else {}
    except ValueError as error:
        raise column.refuse(cells[0], str(error)) from None
