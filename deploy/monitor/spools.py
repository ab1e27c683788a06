"""Copies live sensors' spools from the hosts, byte for byte."""

import itertools
import logging
import re
import shlex
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from deploy.hosts.ssh import Shell, last_words
from node_agent.errors import RootwardError

log = logging.getLogger("rootward")

SPOOL = r"[\w-]+\.spool(\.old|\.(old|full|notes)-\d+)?"
# GNU tar's status when a file grew as it was read, which a live one does.
_GREW = 1


def download(shell: Shell, folder: str, wanted: str) -> Iterator[tuple[str, bytes]]:
    """The plain files under a host's folder whose paths there match the pattern `wanted`."""
    with tempfile.TemporaryFile() as packed:
        select = f"find . -type f -printf '%P\\0' | grep -zxP {shlex.quote(wanted)}"
        command = f"cd {shlex.quote(folder)} && {select} | tar -cf - --null -T -"
        done = shell.run(command, stdout=packed)
        if done.returncode not in (0, _GREW) or not packed.tell():
            raise RootwardError(f"host {shell.host.name!r}: {last_words(done.stderr)}")
        packed.seek(0)
        with tarfile.open(fileobj=packed) as archive:
            for entry in archive:
                if entry.isfile() and re.fullmatch(wanted, entry.name):
                    source = archive.extractfile(entry)
                    assert source is not None
                    yield entry.name, source.read()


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
