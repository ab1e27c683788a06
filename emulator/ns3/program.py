"""Compiles channel.cc against the machine's ns-3, once for each version of either."""

import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from basestation.common.cache import cache_folder
from node_agent.errors import BadInput, RootwardError

_SOURCE = Path(__file__).with_name("channel.cc")
_LIBRARIES = [f"-lns3-{name}" for name in ("core", "network", "wifi", "mobility", "propagation")]
_TUN = "/dev/net/tun"
_INSTALL = "on Debian, run `apt install libns3-dev g++`, or use --links shaped"


def check_host() -> None:
    _wifi_library()
    if not os.access(_TUN, os.R_OK | os.W_OK):
        raise BadInput(
            f"ns-3's links need {_TUN}, which this user cannot open; allow it with "
            f"`chmod 666 {_TUN}`, or give a container `--device {_TUN}`"
        )


def channel_program() -> Path:
    version = hashlib.sha256(_SOURCE.read_bytes() + bytes(_wifi_library())).hexdigest()[:16]
    cache = cache_folder()
    program = cache / f"ns3-channel-{version}"
    if not program.exists():
        try:
            _compile(program)
        except OSError as error:
            raise BadInput(
                f"cannot keep ns-3's channel in {cache} ({error.strerror}); "
                "set XDG_CACHE_HOME to a folder"
            ) from None
    return program


def _wifi_library() -> Path:
    """The file's name holds ns-3's version."""
    if not shutil.which("g++"):
        raise BadInput(f"ns-3's links need a C++ compiler; {_INSTALL}")
    asked = ["g++", "-print-file-name=libns3-wifi.so"]
    library = Path(subprocess.run(asked, capture_output=True, text=True).stdout.strip())
    if not library.is_absolute():
        raise BadInput(f"ns-3 is not installed; {_INSTALL}")
    return library.resolve()


def _compile(program: Path) -> None:
    logging.getLogger("rootward").info("compiling ns-3's channel; later runs reuse it")
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
        made = Path(scratch, "channel")
        command = ["g++", "-O1", "-std=c++20", "-pthread", str(_SOURCE), "-o", str(made)]
        done = subprocess.run([*command, *_LIBRARIES], capture_output=True, text=True)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line]
            said = errors[0] if errors else done.stderr.strip()
            raise RootwardError(f"g++ could not compile ns-3's channel, made for 3.37 ({said})")
        # Another run may be compiling too, and must never find half a file.
        made.replace(program)
