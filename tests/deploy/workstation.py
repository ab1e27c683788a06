"""A user's machine beside the stand-ins, with Rootward installed from a wheel."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import tomli_w

from tests.deploy.standins import run, until
from tests.support import REPOSITORY


def install(folder):
    """Only Rootward is installed anew; its libraries are those that the tests run with."""
    pip = sys.executable, "-m", "pip"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder / "dist", REPOSITORY)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    (wheel,) = folder.glob("dist/*.whl")
    run(*pip, "--python", folder / "venv/bin/python", "install", "--no-deps", wheel)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(tomli_w.__file__).parents[1]))
    # The workstation's namespace has no internet, so its pip is given a folder in place of it.
    wanted = f"msgpack=={version('msgpack')}", "uvloop", "ddsketch>=3,<4"
    for_hosts = "--python-version=3.11", "--only-binary=:all:"
    run(*pip, "download", *for_hosts, "--dest", folder / "index", *wanted)
    return folder


class Workstation:
    def __init__(self, lab, installed, folder):
        self.lab, self.folder = lab, folder
        self._program = installed / "venv/bin/rootward"
        self._environment = os.environ | {
            "XDG_STATE_HOME": str(folder / "state"),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(installed / "index"),
        }

    def write(self, name, **tables):
        (self.folder / name).write_text(tomli_w.dumps(tables))

    def write_hosts(self, hosts, **keys):
        self.write("hosts.toml", ssh_config=str(self.lab.ssh_config), hosts=hosts, **keys)

    def start(self, *args):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self.lab.inside(self._program, *args),
            cwd=self.folder,
            env=self._environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            # Without a terminal, a prompt for a password reads standard input.
            start_new_session=True,
        )

    def rootward(self, *args, status=0, typed=""):
        with self.start(*args) as process:
            try:
                out, err = process.communicate(typed, timeout=400)
            finally:
                process.kill()
        assert status in (None, process.returncode), out + err
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def deploy(self, *args, **how):
        return json.loads(self.rootward("deploy", *args, "--json", **how).stdout)

    def fetch(self, status=0):
        said = self.rootward("deploy", "fetch", status=status).stdout
        return self.folder / said.removeprefix("run folder: ").strip()

    def next_round(self, status):
        """The first round with that status to be logged from now on."""

        def last():
            return self.deploy("status", status=None)["record"] or {"number": 0}

        before = last()["number"]

        def found():
            record = last()
            return record["number"] > before and record["status"] == status and record

        return until(found, 180, f"{status} round")

    def client(self, function, *arguments):
        script, given = Path(__file__).with_name("clients.py"), json.dumps(arguments, default=str)
        return json.loads(self.lab.run(sys.executable, script, function, given, timeout=120).stdout)
