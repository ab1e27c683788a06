"""Damaged progress, and the answers that the docs of InfluxDB 2 and 3 describe."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from basestation.outputs.influx_api import Database
from basestation.outputs.influxdb import InfluxWriter
from basestation.runlog.logfile import LogFile
from node_agent.errors import BadInput
from tests.basestation.outputs.samples import record


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        assert self.path == "/under/ping"
        self._answer(200, self.server.pong)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        refusal = self.server.refusal(body)
        if not refusal:
            self.server.values += map(int, re.findall(r" value=(\d+)", body))
        self._answer(*refusal or (204, ""))

    def _answer(self, status, text):
        self.send_response(status)
        self.send_header("X-Influxdb-Version", self.server.version)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """The logs hold the values 1 to 6, and then 20 for slot 2. `send` gives those that it took."""
    live, late = (LogFile(tmp_path / f"{n}.jsonl", 1e6, None, False) for n in ("latency", "late"))
    for slot in range(1, 7):
        live.append(record(slot, slot))
    late.append(record(2, 20))

    def send():
        server.values = []
        url = f"http://127.0.0.1:{server.server_port}/under/api/v2/write?org=o&bucket=b"
        writer = InfluxWriter(Database(url, None, None), "roof", bool)
        writer.start(tmp_path)
        writer.stop(hurry=False)
        return server.values

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.send, server.live = send, live
        server.version, server.pong, server.refusal = "v2.7.12", "", lambda body: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


EVERYTHING = [1, 2, 3, 4, 5, 6, 20]


@pytest.mark.parametrize(
    "answer", [(400, "no data written"), (400, "unable to parse"), (422, "other words"), (413, "")]
)
def test_a_point_that_sinks_its_request_is_skipped_alone(server, caplog, answer):
    server.refusal = lambda body: "value=3," in body and answer
    assert server.send() == [1, 2, 4, 5, 6, 20]
    assert "refused 1 point from 2023-11-14T22:13:50Z" in caplog.text
    assert server.send() == []


@pytest.mark.parametrize(
    "answer",
    [(400, "org required"), (401, ""), (404, ""), (413, ""), (429, ""), (500, "partial write")],
)
def test_nothing_is_skipped_for_another_reason_than_its_content(server, caplog, answer):
    server.refusal = lambda body: answer
    assert server.send() == []
    assert "the results wait in the log" in caplog.text
    server.refusal = lambda body: None
    assert server.send() == EVERYTHING


@pytest.mark.parametrize(("version", "pong"), [("3.9.2", ""), ("", '{"version":"3.0.0"}')])
def test_version_3_is_refused_by_name_and_gets_nothing(server, caplog, version, pong):
    server.version, server.pong = version, pong
    assert server.send() == []
    assert "InfluxDB 3 is not supported" in caplog.text


def test_hosted_version_3_is_refused_before_any_request():
    with pytest.raises(BadInput, match="InfluxDB 3"):
        Database("https://cluster.a.influxdb.io/write?db=x", None, None)


def test_a_server_of_no_known_version_is_written_to_with_a_warning(server, caplog):
    server.version = ""
    assert server.send() == EVERYTHING
    assert caplog.text.count("does not say that it is InfluxDB 1 or 2") == 1


def test_no_damage_to_the_progress_skips_a_record(server, tmp_path, caplog):
    caplog.set_level("INFO")
    path = tmp_path / "influxdb.json"
    assert server.send() == EVERYTHING
    text = path.read_text()
    saved = json.loads(text)
    part, offset, seal = saved["latency.jsonl"]
    server.live.append(record(7, 7))
    server.live.append(record(8, 8))
    assert server.send() == [7, 8]
    end = server.live.path.stat().st_size
    offsets = end, (offset + end) // 2, offset + 1, 10**30, -1, 0, str(offset), 1.5, None, True
    cursors = [[part, each, seal] for each in offsets] + [saved["late.jsonl"], 7, [], [[], 5, {}]]
    # The last release wrote neither a format nor seals.
    released = {"url": saved["url"], "latency.jsonl": [part, offset], "late.jsonl": ["", 0]}
    states = [{}, [], None, released, *(saved | {"latency.jsonl": each} for each in cursors)]
    for damaged in ("", "\0" * len(text), text[:50], "[" * 9999, *map(json.dumps, states)):
        caplog.clear()
        path.write_text(damaged)
        assert server.send() == [1, 2, 3, 4, 5, 6, 7, 8, 20], damaged
        assert "again" in caplog.text or '"latency.jsonl": []' in damaged
        assert server.send() == []


def test_a_line_that_is_removed_from_the_log_hides_no_other(server, caplog):
    server.send()
    lines = server.live.path.read_text().splitlines(keepends=True)
    server.live.path.write_text("".join(lines[:2] + lines[3:]))
    server.live.append(record(7, 7))
    assert server.send() == [1, 2, 4, 5, 6, 7, 20]
    assert "does not match latency.jsonl" in caplog.text
