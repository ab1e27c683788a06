"""Copies live sensors' spools from the hosts, byte for byte.

A file from an earlier fetch stays, with a number added if the host has reused its name.
"""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

from deploy.hosts.download import download
from deploy.hosts.ssh import Shell

log = logging.getLogger("rootward")

SPOOL = r"[\w-]+\.spool(\.old|\.(old|full|notes)-\d+)?"


def fetch_spools(shell: Shell, state: str, destination: Path) -> None:
    """Those of the host's agents, present and past."""
    files = download(shell, state, rf"[\w-]+/{SPOOL}")
    keep(((name.partition("/")[2], data) for name, data in files), destination)
    log.info("spools of host %r: %s", shell.host.name, destination)


def keep(spools: Iterable[tuple[str, bytes]], destination: Path) -> None:
    """A host renames a full file, and reuses its name.

    An earlier copy is kept under a number, unless one of these files holds all of it.
    """
    drafts = {}
    for name, data in spools:
        destination.mkdir(parents=True, exist_ok=True)
        draft = drafts[destination / name] = destination / f"{name}.new"
        draft.write_bytes(data)
    for path, draft in drafts.items():
        # Notes are rewritten in place, and later ones say all that earlier ones did.
        if path.exists() and ".notes-" not in path.name:
            earlier, node = path.read_bytes(), path.name.partition(".")[0]
            heirs = (draft, *(each for each in drafts.values() if each.name.startswith(f"{node}.")))
            if not any(_begins_with(heir, earlier) for heir in heirs):
                numbered = (Path(f"{path}.{number}") for number in itertools.count(1))
                path.rename(next(each for each in numbered if not each.exists()))
    for path, draft in drafts.items():
        draft.replace(path)


def _begins_with(path: Path, data: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(data)) == data
