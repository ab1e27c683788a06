"""Finds the installed Mosquitto, and tells whether it can start with a configuration of ours."""

import functools
import subprocess
import tempfile
from pathlib import Path

from basestation.common import apparmor
from emulator.children import find_program

# A Mosquitto that has read this stops at once, and names it.
_NO_SETTING = "rootward_check"
_ANSWER_S = 30


def find_mosquitto() -> str | None:
    return find_program("mosquitto")


@functools.cache
def why_not_starting(program: str, prefix: str = "rootward-") -> str | None:
    """The cause and its cure, or None if the program reads a configuration in a scratch folder."""
    with tempfile.TemporaryDirectory(prefix=prefix) as folder:
        config = Path(folder, "mosquitto.conf")
        config.write_text(f"{_NO_SETTING} 1\n")
        try:
            tried = subprocess.run(
                [program, "-c", config], capture_output=True, timeout=_ANSWER_S, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{program} cannot start ({error}); install it again"
    said = (tried.stdout + tried.stderr).decode(errors="replace").strip()
    if _NO_SETTING in said:
        return None
    first_line = said.partition("\n")[0]
    if apparmor.REFUSAL not in said:
        return f"{program} cannot start ({first_line or 'it says nothing'}); install it again"
    temporary = Path(tempfile.gettempdir()).resolve()
    folders = [f"{temporary}/{prefix}*"]
    return (
        f"{program} cannot start, as it may not read its configuration. On Ubuntu, "
        f"{apparmor.CAUSE}; {apparmor.how_to_allow(folders)}"
    )


def working_mosquitto() -> str | None:
    program = find_mosquitto()
    return program if program and not why_not_starting(program) else None
