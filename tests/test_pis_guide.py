"""Runs docs/guides/pis.md on its own files, with free ports, and shorter periods and windows.

No `deploy` command is run, since each needs hosts. All four are parsed and read their files, and
the services that `up` would install are worked out, without fetching NumPy's wheel. Grafana is not
run, but its query is. The alarm is followed on stand-in hosts, in deploy/cluster/test_alarm.py.
"""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from basestation.runlog.logfile import read_log
from deploy.commands import deploy
from deploy.hosts import site
from deploy.hosts.hosts_file import read_hosts
from deploy.packages import bundle
from emulator.broker import free_port
from emulator.children import find_program
from node_agent.model.names import token
from tests.basestation.outputs.samples import get
from tests.basestation.rounds.cluster import spooled
from tests.deploy.samples import services
from tests.pages import blocks, files
from tests.support import ROOTWARD, logged, needs, rootward, wait_for

PAGE = "docs/guides/pis.md"
PORTS = "1883", "8086", "8088", "9090", "9464"

# Unpacked, so that a block that is added to the page cannot go untested.
SIZING, EMULATION, SERVERS, SERVICE, REPORT, DEPLOYMENT, ALARM = blocks(PAGE, "sh")


class Guide:
    def __init__(self, folder, start):
        self.folder, self._start = folder, start
        self.ports = {port: str(free_port()) for port in PORTS}
        self.running = {}
        folder.mkdir()
        for name, text in files(PAGE).items():
            (folder / name).write_text(self._local(text))

    def _local(self, text):
        # The short period must still hold a whole window.
        text = text.replace("sample_rate = 200", "sample_rate = 200\nsegment = 64")
        text = text.replace("period = 10", "period = 0.5").replace("interval: 5s", "interval: 1s")
        return re.sub("|".join(PORTS), lambda port: self.ports[port[0]], text)

    def follow(self, block):
        """Returns the outputs of the `rootward` commands that end by themselves."""
        outputs = []
        for name, *args in map(shlex.split, self._local(block).splitlines()):
            if args[-1] == "&":
                key = args[0] if name == "rootward" else name
                self.running[key] = self.launch(name, *args[:-1]), [name, *args[:-1]]
            elif name == "rootward":
                outputs.append(rootward(*args, cwd=self.folder).stdout)
            else:
                program = needs(shutil.which(name), name)
                subprocess.run([program, "--noproxy", "*", *args], check=True, timeout=60)
        return outputs

    def launch(self, name, *args):
        ours = {"rootward": ROOTWARD[0], "python": sys.executable}
        # Prometheus otherwise waits for five seconds before it looks at its targets.
        hurry = ["--scrape.discovery-reload-interval=100ms"] * (name == "prometheus")
        program = ours.get(name) or needs(find_program(name), name)
        # Agents look for a spool in the home folder, where `rootward` caches its compiled kernel.
        state = dict.fromkeys(("HOME", "XDG_STATE_HOME"), str(self.folder.with_name("state")))
        home = state if name != "rootward" else {}
        return self._start(program, *args, *hurry, cwd=self.folder, env=os.environ | home)

    def outage(self, key, spool):
        """Returns the slots that an agent read meanwhile."""
        process, command = self.running[key]
        process.kill(), process.wait()
        first = spooled(spool) + 2
        wait_for(lambda: spooled(spool) > first + 1)
        self.running[key] = self.launch(*command), command
        return range(first, first + 2)

    def ask(self, port, path, **query):
        return get(f"http://127.0.0.1:{self.ports[port]}/{path}", **query)


@pytest.fixture
def guide(tmp_path, start):
    return Guide(tmp_path / "bridge", start)


def test_the_deadline_and_the_shaped_emulation(guide, namespaces):
    assert "meets the deadline of 1.000 s" in guide.follow(SIZING)[-1]
    guide.follow(EMULATION)
    *_, third = logged(guide.folder / "runs/shaped")
    assert third["status"] == "complete" and third["link_bytes"] and third["predicted_s"]
    assert third["result"]["vibration"]["peak_hz"] == pytest.approx(12, abs=0.5)


def test_the_service_its_outages_its_dashboards_and_its_deployment(guide, tmp_path, monkeypatch):
    guide.follow(SERVERS)
    guide.follow(SIZING.splitlines()[0])
    check_deployment(guide.folder, monkeypatch)
    run = guide.folder / "runs/bridge"
    wait_for(lambda: guide.ask("8086", "query", q="SHOW DATABASES"))
    guide.follow(SERVICE)
    wait_for(lambda: [r for r in logged(run) if r["slot"] > 1 and r["status"] == "complete"])
    (spool,) = tmp_path.glob(f"state/**/{token('pi4')}.spool")

    def lacking(slots):
        last = {r["slot"]: r["missing"] for r in (*logged(run), *read_log(run / "late.jsonl"))}
        return [last.get(slot) for slot in slots]

    without_base = guide.outage("basestation", spool)
    wait_for(lambda: lacking(without_base) == [["pi1"], ["pi1"]])
    without_broker = guide.outage("mosquitto", spool)
    wait_for(lambda: lacking(without_broker) == [[], []])
    assert [line["node"] for line in read_log(run / "dropped.jsonl")] == ["pi1"]
    assert "with the late records of" in guide.follow(REPORT)[0]
    rows = csv.DictReader((guide.folder / "results.csv").read_text("utf-8-sig").splitlines())
    means = [row for row in rows if row["field"] == "mean" and row["value"]]
    # The thermometer is read in every second slot of this period.
    outages = {*without_base, *without_broker}
    late_means = {float(row["value"]) for row in means if int(row["slot"]) in outages}
    assert late_means

    def in_influxdb():
        (result,) = guide.ask("8086", "query", db="bridge", q=blocks(PAGE, "sql")[0])["results"]
        return {value for table in result.get("series", []) for _, value in table["values"]}

    def in_prometheus():
        answer = guide.ask("9090", "api/v1/query", query=blocks(PAGE, "promql")[0])
        return answer and [float(each["value"][1]) for each in answer["data"]["result"]]

    wait_for(lambda: late_means <= in_influxdb())
    assert wait_for(in_prometheus) == [pytest.approx(12, abs=0.5)]


def check_deployment(folder, monkeypatch):
    class Reached(Exception):
        """The command has taken its arguments and its scenario, and would now go to the hosts."""

    def open_site(hosts, *_):
        raise Reached(read_hosts(hosts))

    monkeypatch.setattr(site, "open_site", open_site)
    monkeypatch.setattr(bundle, "_resolve", lambda *_: [])
    monkeypatch.chdir(folder)
    commands = [shlex.split(line) for line in DEPLOYMENT.splitlines()]
    for program, group, *args in commands:
        result = CliRunner().invoke(deploy, args)
        assert (program, group) == ("rootward", "deploy")
        assert isinstance(result.exception, Reached), result.output
    (cluster,) = result.exception.args
    ((scenario,),) = (command[3:] for command in commands if command[2] == "up")
    keys = tomllib.loads(blocks(PAGE, "toml")[-2])["outputs"]
    by_host = services(folder, cluster, scenario, scheduler=None, **keys)
    (base,) = (each for each in by_host["pi1"] if each.name == "base")
    assert "prometheus-client" in [wheel.project for wheel in base.environment.bundle.wheels]
    # A parent has a broker beside its own process.
    assert [len(by_host[f"pi{n}"]) for n in (1, 2, 3, 4)] == [2, 2, 1, 1]
