"""The folder that an experiment writes."""

import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from basestation.common.files import check_output
from basestation.common.writing import write_csv
from emulator.experiments.points import Row
from node_agent.errors import BadInput


def claim_folder(
    out: Path | str | None, kind: str, names: Iterable[str], inputs: Sequence[Path], force: bool
) -> Path:
    """Make the folder, by default a new one under runs/, and check that `names` are free."""
    try:
        folder = Path("runs" if out is None else out)
        folder.mkdir(parents=True, exist_ok=True)
        if out is None:
            stamp = time.strftime(f"{kind}-%Y%m%d-%H%M%S-")
            return folder / Path(tempfile.mkdtemp(prefix=stamp, dir=folder)).name
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}; choose another --out") from None
    for name in names:
        check_output(folder / name, inputs, force)
    return folder


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    write_csv(path, list(rows[0]), ([row[name] for name in rows[0]] for row in rows))
