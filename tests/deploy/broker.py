"""A real Mosquitto with given settings."""

import contextlib
import socket
import subprocess

from tests.support import needs_mosquitto, wait_for


@contextlib.contextmanager
def mosquitto_on(port, folder, settings):
    """The settings must make it listen on that port of loopback."""
    program = needs_mosquitto()
    (folder / "conf").write_text(f"user root\n{settings}\n")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-c", folder / "conf"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(listens)
            yield
        finally:
            process.kill()
