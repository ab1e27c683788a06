"""Logins and steps, with a script in the place of `ssh`."""

import os
import sys

import pytest

from deploy.hosts.hosts_file import Host
from deploy.hosts.paths import HostPaths
from deploy.hosts.site import open_site
from deploy.hosts.ssh import Sudo, on_each, shells
from deploy.install.apply import apply
from deploy.install.changes import Phase, Step

# Counts the logins that are under way, and then shows its socket as a master does.
COUNTING = """\
case "$*" in *"-O exit"*) exit;; esac
touch logins/$$; ls logins | wc -l >>counts; sleep 0.2; rm logins/$$; touch "$3"
"""
RUNNING = 'case "$*" in *"-O exit"*) exit;; esac; touch "$3"; for last; do :; done; sh -c "$last"'
SUDO = """\
[ "$1" = -kS ] || { echo "sudo: a password is required" >&2; exit 1; }
read -r typed; [ "$typed" = secret ] || { echo "sudo: 1 incorrect password attempt" >&2; exit 1; }
shift 3; exec "$@"
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)

    return write


def test_fewer_than_ten_logins_are_under_way_at_once(program, tmp_path):
    program("ssh", COUNTING)
    (tmp_path / "logins").mkdir()
    with shells(Sudo()) as shell:
        on_each([Host(f"h{n}", f"h{n}") for n in range(32)], lambda h: shell(h).run("true"))
    counts = [int(line) for line in (tmp_path / "counts").read_text().split()]
    assert len(counts) == 32
    assert max(counts) < 10


@pytest.mark.skipif(sys.platform != "linux", reason="hosts run Linux")
@pytest.mark.parametrize("typed", ["secret", "wrong"])
def test_the_sudo_password_is_asked_for_once_when_a_host_wants_it(program, tmp_path, typed):
    for name, script in (("ssh", RUNNING), ("sudo", SUDO), ("id", "echo 1000")):
        program(name, script)
    (tmp_path / "hosts.toml").write_text("[hosts]\na = {}\nb = {}")
    with open_site("hosts.toml", ask_password=[typed].pop) as site:
        site.survey()
        problems = [found.problem for found in site.survey().values()]
    if typed == "secret":
        assert problems == [None, None]
    else:
        assert ["check the password" in problem.fix for problem in problems] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="hosts run Linux")
def test_phases_end_on_all_hosts_in_turn_and_a_host_that_fails_is_left(program, tmp_path):
    program("ssh", RUNNING)
    program("id", "echo 0")
    paths, heard = HostPaths("trial"), []
    paths.settings, paths.upload = "settings", "settings/upload.tar"
    work = {
        "slow": [
            Step(Phase.INSTALL, "wait", "sleep 0.2"),
            Step(Phase.INSTALL, "unpack", f"cat {paths.upload} >>trace", b"key\n"),
        ],
        "quick": [Step(Phase.WRITE, "write", "echo written >>trace")],
        "broken": [
            Step(Phase.INSTALL, "install", "echo disk full >&2; false; echo went on >>trace"),
            Step(Phase.TIDY, "tidy", "echo tidied >>trace"),
        ],
    }
    with shells(Sudo()) as shell:
        by_shell = {shell(Host(name, name)): steps for name, steps in work.items()}
        failures = apply(paths, by_shell, lambda *change: heard.append(change))
    assert failures == {"broken": "could not install: disk full"}
    assert heard == [("slow", "wait"), ("slow", "unpack"), ("quick", "write")]
    assert (tmp_path / "trace").read_text() == "key\nwritten\n"
    assert (tmp_path / paths.upload).stat().st_mode & 0o777 == 0o600
