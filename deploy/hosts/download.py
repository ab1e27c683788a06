"""Reads files from a host."""

import re
import shlex
import tarfile
import tempfile
from collections.abc import Iterator

from deploy.hosts.ssh import Shell, last_words
from node_agent.errors import RootwardError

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
