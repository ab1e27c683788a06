"""The scripts that a host runs, on a folder here."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from deploy.hosts.download import download
from deploy.hosts.facts import Problem, Survey
from deploy.hosts.hosts_file import Host
from deploy.hosts.paths import HostPaths
from deploy.install import changes
from deploy.monitor import fetch, spools
from node_agent.spool.entries import Entry
from node_agent.spool.frames import frames
from rootward import load_network, load_scenario
from tests.deploy.samples import FRESH, services
from tests.node_agent.spool.samples import call, opened

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="hosts run Linux")


def test_only_a_purge_deletes_a_spool(tmp_path, monkeypatch):
    paths = HostPaths("default")
    for name in ("programs", "settings", "stamps", "state", "state_links"):
        setattr(paths, name, str(tmp_path / name))
    monkeypatch.setattr(changes, "UNITS", str(tmp_path / "units"))
    monkeypatch.setattr(changes, "_PARENTS", ())
    for name in ("na", "nb"):
        (tmp_path / "state" / name).mkdir(parents=True)
    (spool := tmp_path / "state/na/na.spool").write_bytes(b"readings")
    folders = [paths.programs, paths.settings, paths.state]
    facts = replace(FRESH, services={"na": {}, "nb": {}}, folders=folders)

    def down(purge):
        for step in changes.to_remove(paths, facts, purge):
            subprocess.run(["sh", "-ec", f"systemctl() {{ :; }}\n{step.script}"], check=True)

    down(purge=False)
    assert list(tmp_path.glob("state/**/*")) == [spool.parent, spool]
    down(purge=True)
    assert list(tmp_path.iterdir()) == []


def run(command, stdout):
    return subprocess.run(["sh", "-c", command], stdout=stdout, stderr=subprocess.PIPE)


def test_a_fetched_log_has_every_file_that_tells_of_readings_left_out(tmp_path):
    names = {"dropped.jsonl", "late.jsonl", "latency.000001.jsonl", "unknown_nodes.csv"}
    names |= {"spool/na.spool", "spool/na.spool.old", "spool/na.spool.old-12"}
    (tmp_path / "spool").mkdir()
    for name in (*names, "backlog.sqlite"):
        (tmp_path / name).touch()
    shell = SimpleNamespace(run=run, host=Host("a", "a"))
    assert dict(download(shell, str(tmp_path), fetch._WANTED + fetch._ROOTS_SPOOL)).keys() == names


def test_a_later_fetch_loses_no_readings(tmp_path):
    def fetched(data):
        (tmp_path / "state/na/na.spool").write_bytes(data)
        shell = SimpleNamespace(run=run, host=Host("a", "a"))
        spools.fetch_spools(shell, str(tmp_path / "state"), tmp_path / "out")
        return {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    (tmp_path / "state/na").mkdir(parents=True)
    (tmp_path / "state/na/notes").touch()
    assert fetched(b"1") == {"na.spool": b"1"}
    assert fetched(b"12") == {"na.spool": b"12"}
    (tmp_path / "state/na/na.spool.old").write_bytes(b"34")
    assert fetched(b"5") == {"na.spool": b"5", "na.spool.old": b"34", "na.spool.1": b"12"}


def test_fetches_copy_each_reading_of_a_long_spool_once(tmp_path):
    spool = opened(tmp_path / "state/na/na.spool", 1000, 64)
    shell = SimpleNamespace(run=run, host=Host("a", "a"))
    for slot in range(1, 61):
        spool.keep(call(slot))
        if slot % 15 == 0:
            spools.fetch_spools(shell, str(tmp_path / "state"), tmp_path / "out")
    slots = []
    for path in set((tmp_path / "out").iterdir()) - set((tmp_path / "out").glob("*.notes-?")):
        with path.open("rb") as file:
            slots += (Entry.unpacked(payload).since for _, payload in frames(file.fileno()))
    assert sorted(slots) == list(range(1, 61))


def site_with(log):
    """Host `a` has that log, and `b` cannot be reached."""
    host, facts = Host("a", "a"), replace(FRESH, last_rounds={"current": {"n": 1}, "f": {"n": 1}})
    return SimpleNamespace(
        cluster=SimpleNamespace(hosts=[host]),
        paths=SimpleNamespace(name="default", logs=log.parent),
        former_hosts=list,
        survey=lambda hosts: {"a": Survey(facts), "b": Survey(None, Problem("SSH", "no", "wait"))},
        shell=lambda host: SimpleNamespace(run=run, host=host),
    )


def test_a_fetched_run_holds_the_inputs_that_were_deployed(tmp_path, caplog):
    network, log = tmp_path / "tree.csv", tmp_path / "logs/current"
    network.write_text("node,parent\n0,\n1,0\n")
    hosts = services(tmp_path, network=network).values()
    (base,) = (each for host in hosts for each in host if each.name == "base")
    log.mkdir(parents=True)
    (log / "origin.toml").write_bytes(base.files["origin.toml"])
    (log / "scenario.toml").write_text("[run]")
    (log / "run.json").write_text('{"series": 7}')

    fetch.fetch_runs(site_with(log), tmp_path / "early")
    network.write_text("node,parent\n0,\n1,0\n2,1\n")
    fetch.fetch_runs(site_with(log), tmp_path / "early")
    moved = (tmp_path / "early").rename(tmp_path / "moved")
    assert len(load_network(load_scenario(moved / "scenario.toml"))) == 2
    assert "has changed" not in caplog.text

    fetch.fetch_runs(site_with(log), tmp_path / "late")
    assert not (tmp_path / "late/inputs/tree.csv").exists()
    assert "tree.csv has changed" in caplog.text

    network.write_bytes((moved / "inputs/tree.csv").read_bytes())
    fetch.fetch_runs(site_with(log), tmp_path / "late")
    assert "tree.csv" not in (tmp_path / "late/inputs/outside.sha256").read_text()


def test_the_roots_older_spool_files_come_with_its_log(tmp_path):
    log = tmp_path / "logs/current"
    fill = opened(log / "spool/na.spool", 1000, 64)
    for slot in range(1, 41):
        fill.keep(call(slot))
    (log / "run.json").write_text('{"series": 7}')
    for name in ("scenario.toml", "origin.toml"):
        (log / name).write_text("[run]")
    (fetched,), unreached = fetch.fetch_runs(site_with(log), tmp_path / "out")
    assert unreached == ["b"]
    there, here = (
        {path.name: path.read_bytes() for path in (folder / "spool").iterdir()}
        for folder in (log, fetched.folder)
    )
    assert here == there and "na.spool.full-1" in here
