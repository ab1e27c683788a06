import json
import shutil
import socket
from urllib.parse import unquote

import pytest

from basestation.outputs.cursor import Cursor, read_after
from basestation.outputs.influx_api import Database
from basestation.outputs.influxdb import InfluxWriter
from basestation.runlog.logfile import LogFile, parts
from emulator.broker import free_port
from tests.basestation.outputs.samples import (
    AT,
    EPOCH,
    NAMES,
    SPECTRUM,
    alarm,
    by_name,
    get,
    lone_basestation,
    record,
    two_jobs,
)
from tests.support import logged, needs, wait_for

PASSWORD = "s3cret-word"
SETTINGS = """
reporting-enabled = false
bind-address = "127.0.0.1:{backup_port}"
[meta]
dir = "meta"
[data]
dir = "data"
wal-dir = "wal"
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
auth-enabled = true
max-body-size = 100000
"""


class Influx:
    def __init__(self, folder, start):
        self._program, self._start = needs(shutil.which("influxd"), "InfluxDB"), start
        self.port, self.token = free_port(), folder / "token"
        self.url = f"http://127.0.0.1:{self.port}/write?db=site"
        self.token.write_text(f"\ufeffme:{PASSWORD}\r\n")
        (folder / "influx.conf").write_text(
            SETTINGS.format(port=self.port, backup_port=free_port())
        )

    def start(self):
        self._start(self._program, "-config", "influx.conf")
        wait_for(
            lambda: self._ask(f"CREATE USER me WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES")
        )
        self.query("CREATE DATABASE site")

    def query(self, text):
        (result,) = self._ask(text)["results"]
        assert "error" not in result
        tables = result.get("series", [])
        return [dict(zip(t["columns"], row, strict=True)) for t in tables for row in t["values"]]

    def _ask(self, text):
        url = f"http://127.0.0.1:{self.port}/query"
        return get(url, b"", q=text, db="site", u="me", p=PASSWORD, epoch="s")


@pytest.fixture
def influx(tmp_path, start):
    return Influx(tmp_path, start)


def test_names_late_records_and_refusals(influx, tmp_path, caplog):
    def send(token=influx.token):
        writer = InfluxWriter(Database(influx.url, token, None), "roof", lambda job: not job)
        writer.start(tmp_path)
        writer.stop(hurry=False)

    influx.start()
    live, late = (LogFile(tmp_path / f"{n}.jsonl", 400, None, False) for n in ("latency", "late"))
    text = 'a "b" \\\nc\\'
    live.append(record(1, by_name()))
    live.append(record(2, {"g": {"sum": 1}}, "partial", ["7"]))
    live.append(record(4, {"g": {"sum": text, "time": 1e300, "none": None}}))
    live.append(two_jobs(5))
    late.append(record(2, {"g": {"sum": 2.5}}))
    late.append(record(3, {"g": {"sum": 3}}))
    (tmp_path / "wrong").write_text("me:not-this-one")
    send(tmp_path / "wrong")
    assert "401" in caplog.text and "not-this-one" not in caplog.text
    send()
    means = influx.query("SELECT * FROM rootward_result WHERE \"field\" = 'mean' AND job = ''")
    assert {unquote(p["group"] or ""): p["value"] for p in means} == {
        n: i for i, n in enumerate(NAMES)
    }
    assert {"50%", "a b,c=d", "Å"} < {p["group"] for p in means}

    def sums():
        found = influx.query("SELECT * FROM rootward_result WHERE \"field\" = 'sum'")
        return [(p["time"] - EPOCH, p["value"], p["text"], p["complete"]) for p in found]

    assert sums() == [(20, 2.5, None, True), (30, 3, None, True), (40, None, text, True)]
    (heat,) = influx.query("SELECT * FROM rootward_result WHERE job != ''")
    assert (heat["job"], heat["value"], heat["complete"]) == ("heat", 2.5, True)

    # What was confirmed is not sent again, and a point that can never be taken blocks no other.
    influx.query("DROP MEASUREMENT rootward_round")
    live.append(record(6, {"x" * 70_000: 1, "g": {"sum": 6}}))
    live.append(record(7, None, "failed"))
    send()
    assert [p["slot"] for p in influx.query("SELECT slot FROM rootward_round")] == [6, 7]
    assert "refused some points" in caplog.text and sums()[-1][1] == 6

    # A request is refused whole if none of it can be parsed, or if it is too long.
    live.append(record(8, {"g": {"sum": 8}}, slot_at="2300-01-01T00:00:00.000Z"))
    send()
    assert "refused 2 points from 2300-01-01T00:00:00Z" in caplog.text
    live.append(record(9, {"g": {"long": "x" * 3_000_000, "half": "\ud800", "sum": 9}}))
    send()
    assert "413" in caplog.text and sums()[-1][1] == 9
    assert "does not say" not in caplog.text

    # A late record may name another node, and must not leave the first one's point standing.
    live.append(record(10, {"g": alarm("a") | SPECTRUM}, "partial", [text]))
    late.append(record(10, {"g": alarm(text, "a") | SPECTRUM}))
    send()
    (highest,) = influx.query("SELECT * FROM rootward_result WHERE \"field\" = 'highest/0'")
    assert (highest["value"], highest["node"], highest["at"]) == (90, text, AT)
    power = influx.query('SELECT * FROM rootward_result WHERE "field" =~ /power|frequencies/')
    assert {p["frequency_hz"]: p["value"] for p in power} == {"0": 3, "12.5": 4}


def test_an_outage_and_a_kill_lose_nothing_and_hold_up_no_round(influx, mosquitto, start, tmp_path):
    broker, metrics = mosquitto(), free_port()
    flags = "--influxdb", influx.url, "--influxdb-token-file", "token", "--prometheus", metrics
    # It takes connections, and never answers.
    with socket.create_server(("127.0.0.1", influx.port)):
        first = lone_basestation(start, broker, *flags)
        wait_for(lambda: len(logged(tmp_path / "run")) >= 5)
        assert 'rootward_result{field="count"' in get(f"http://127.0.0.1:{metrics}/metrics")
        first.kill()
        first.wait()
    second = lone_basestation(start, broker, *flags)
    wait_for(lambda: "the results wait in the log" in second.said())
    influx.start()
    wait_for(lambda: "caught up" in second.said())
    second.terminate()
    assert second.wait() == 0
    points = influx.query("SELECT value FROM rootward_result WHERE \"field\" = 'mean'")
    assert [p["value"] for p in points] == [r["result"]["mean"] for r in logged(tmp_path / "run")]
    # A run that has all its rounds still sends what is left.
    influx.query("DROP MEASUREMENT rootward_round")
    (tmp_path / "run/influxdb.json").unlink()
    assert lone_basestation(start, broker, *flags, "--rounds", 5).wait() == 0
    assert len(influx.query("SELECT slot FROM rootward_round")) == len(points)
    files = [path.read_text() for path in (tmp_path / "run").iterdir() if path.is_file()]
    assert PASSWORD not in "".join([first.said(), second.said(), *files])


def test_a_cursor_follows_rotation_and_waits_for_a_whole_line(tmp_path):
    log, cursor, seen = LogFile(tmp_path / "latency.jsonl", 50, None, False), Cursor(), []
    for number in range(30):
        log.append({"round": number})
        while number % 7 == 1 and (batch := read_after(log.path, cursor)).lines:
            cursor = batch.end
            seen += [json.loads(line)["round"] for line in batch.lines]
    assert seen == list(range(30)) and len(parts(log.path)) > 5
    with log.path.open("a") as file:
        file.write('{"round":')
    assert read_after(log.path, cursor).lines == []
