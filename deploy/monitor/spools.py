"""Copies live sensors' spools from the hosts, byte for byte."""

import itertools
import logging
import re
import shlex
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from deploy.hosts.ssh import Shell, last_words
from node_agent.errors import RootwardError

log = logging.getLogger("rootward")

SPOOL = r"[\w-]+\.spool(\.old)?"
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
    for name, data in download(shell, state, rf"[\w-]+/{SPOOL}"):
        keep({name.partition("/")[2]: data}, destination)
    log.info("spools of host %r: %s", shell.host.name, destination)


def keep(spools: Mapping[str, bytes], destination: Path) -> None:
    """A host reuses a full spool's name. The earlier copy is then kept here, under a number."""
    for name, data in spools.items():
        destination.mkdir(parents=True, exist_ok=True)
        path, draft = destination / name, destination / f"{name}.new"
        draft.write_bytes(data)
        if path.exists() and not data.startswith(path.read_bytes()):
            numbered = (destination / f"{name}.{number}" for number in itertools.count(1))
            path.rename(next(each for each in numbered if not each.exists()))
        draft.replace(path)
