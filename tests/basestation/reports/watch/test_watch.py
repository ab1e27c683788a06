import io
import json
import os
import pty
import signal
import subprocess
from datetime import UTC, datetime

import pytest
from rich.console import Console

from basestation.reports.watch import follow
from basestation.reports.watch.display import draw
from basestation.reports.watch.state import StatusMessage, WatchState
from basestation.rounds.publishing import _recalled
from basestation.runlog.reader import RoundLine
from node_agent.errors import BadInput
from tests.basestation.reports.runs import AWKWARD, record, simulated
from tests.support import ROOTWARD, logged, rootward, wait_for

SMALL = ["--nodes", 5, "--scheduler", "all", "--step-ms", 0.1]


def status(state, now=0, **fields):
    return state.hear(StatusMessage, json.dumps({"nodes": 9, "down": []} | fields).encode(), now)


def hear(state, now=0, **fields):
    return [event.text for event in status(state, now, **fields)]


def result(state, line):
    return [event.text for event in state.hear(RoundLine, json.dumps(line).encode(), 0)]


def picture(state, now=0):
    console = Console(file=io.StringIO(), width=160)
    console.print(draw(state, "title", now, 160))
    return console.file.getvalue()


def test_each_event_is_news_once():
    state = WatchState(0)
    assert hear(state) == ["9 of 9 nodes up"]
    now = {"down": ["7"], "round": 1, "elapsed_s": 0.5, "predicted_s": 1}
    assert hear(state, **now) == [
        "8 of 9 nodes up; down: '7'",
        "round 1: running, predicted 1.000 s",
    ]
    assert hear(state, **now) == []
    assert "1: 0.7 s of about 1.000 s" in picture(state, 0.2)
    assert result(state, record(1, 1.5)) == [
        "round 1: complete in 1.500 s, predicted 1.000 s (+50.0%)"
    ]
    assert hear(state, recent=[record(1, 1.5), record(2, 60.0, status="failed")]) == [
        "round 2: failed after 60.00 s",
        "9 of 9 nodes up; back: '7'",
    ]
    assert "max 1.500 s" in picture(state)


def test_silence_is_told_and_so_is_its_end():
    state = WatchState(0)
    assert "no word from a basestation" in state.tick(6)[0].text
    hear(state, 7)
    assert [len(state.tick(now)) for now in (8, 13, 14)] == [0, 1, 0]
    assert "silent for 8 s" in picture(state, 15)
    assert hear(state, 20) == ["the basestation is back"]


@pytest.mark.parametrize("kind", [StatusMessage, RoundLine])
@pytest.mark.parametrize(
    "payload",
    [b"", b"\xff", b"[]", b'{"nodes": "9", "down": 1}', b'{"a":' + b"[" * 9999, b'{"format": 2}'],
    ids=range(6),
)
def test_other_messages_are_ignored_with_one_notice(kind, payload):
    state = WatchState(0)
    (notice,) = state.hear(kind, payload, 0)
    assert ("upgrade" in notice.text) == (b"format" in payload)
    assert not state.hear(kind, payload, 0) and not state.status and not state.rounds


def test_names_cannot_steer_the_screen():
    state = WatchState(0)
    rounds = [record(1, 0.0, round=label, error=label) for label in AWKWARD]
    hear(state, down=AWKWARD, round=AWKWARD[-1], elapsed_s=1, recent=rounds[::-1])
    assert "\x1b" not in picture(state) and "round [bold]küche" in picture(state)


def test_it_finds_an_emulation_and_ends_with_it(start, tmp_path):
    emulation = start(*ROOTWARD, "emulate", *SMALL, "--rounds", 9999)
    (folder,) = wait_for(lambda: [log.parent for log in tmp_path.glob("runs/*/latency.jsonl")])
    wait_for(lambda: logged(folder))
    piped = start(*ROOTWARD, "watch")
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*ROOTWARD, "watch", folder], stdout=theirs, env=env) as live:
        try:
            seen = b""
            while not (b"Latency" in seen and b"nodes up" in seen):
                seen += os.read(ours, 4096)
        finally:
            live.send_signal(signal.SIGINT)
    for handle in (ours, theirs):
        os.close(handle)
    assert live.returncode == 0 and b"5 of 5 nodes up" in seen and b"\x1b[" in seen
    wait_for(lambda: "complete in" in piped.said())
    assert rootward("report", folder).stdout.count("p99") == 1
    emulation.terminate()
    assert piped.wait(60) == 0
    assert piped.said().endswith(" of 9,999 rounds\n") and "\x1b" not in piped.said()


def test_it_follows_a_basestation_by_broker_and_name(start, mosquitto):
    where = ["--broker", mosquitto().url, "--name", "field"]
    watcher = start(*ROOTWARD, "watch", *where)
    start(*ROOTWARD, "basestation", *SMALL, *where, "--wait", 0, "--period", 0.3)
    wait_for(lambda: "1 of 5 nodes up; down: '1'" in watcher.said() and "partial" in watcher.said())
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait(60) == 0


def test_nothing_to_watch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(follow, "PATIENCE_S", 0)
    ended = simulated(tmp_path / "runs/old", nodes=2, scheduler="all")
    for folder in (None, ended, tmp_path / "none"):
        with pytest.raises(BadInput, match="no run is going on"):
            follow.find_live_run(folder)


def test_missed_rounds_come_in_order_with_their_own_time():
    state = WatchState(0)
    assert result(state, record(3)) == []
    news = status(state, recent=[record(1), record(2, started_at="?"), record(3)])
    ended = datetime(2025, 3, 1, 8, 0, 1, tzinfo=UTC).astimezone()
    assert [(event.text[:7], event.at) for event in news[:3]] == [
        ("round 1", f"{ended:%H:%M:%S}"),
        ("round 2", "--:--:--"),
        ("round 3", ""),
    ]
    assert result(state, record(4)) and not result(state, record(6))
    assert [text[:7] for text in hear(state, recent=[record(5)])] == ["round 5", "round 6"]


def test_results_are_shown_even_if_no_status_comes():
    silent, ended = WatchState(0), WatchState(0)
    result(silent, record(1)), result(ended, record(1))
    assert "round 1" in silent.tick(6)[0].text and "round 1" in ended.end()[0].text
    assert result(silent, record(3))


@pytest.mark.parametrize(
    "detail",
    [
        {"status": "partial", "missing": list("abcdefgh"), "attempts": 3},
        {"status": "partial", "incomplete": list("abcdefgh")},
        {"status": "failed", "error": "no result", "replanned": {"reason": "a node slowed"}},
    ],
)
def test_a_missed_round_reads_as_it_would_have_live(detail):
    live, line = WatchState(0), record(1, **detail)
    hear(live)
    assert hear(WatchState(0), recent=[_recalled(line)])[:1] == result(live, line)


def test_a_partial_round_names_its_incomplete_nodes():
    hear(state := WatchState(0))
    (event,) = result(state, record(1, status="partial", missing=["a"], incomplete=["b"]))
    assert "; missing 'a'; incomplete 'b'" in str(event)


@pytest.mark.parametrize(
    ("rounds", "said"),
    [(3, ""), (9, " early, after 3 of 9 rounds"), (None, ": it was stopped after 3 rounds")],
)
def test_the_ending_tells_of_rounds_that_were_left(rounds, said):
    state = WatchState(0)
    hear(state, logged=2, rounds=rounds)
    result(state, record(3))
    assert state.ending() == f"the run has ended{said}"


def test_a_basestation_that_waits_for_agents_is_seen_and_so_is_its_death(start, mosquitto):
    command = *ROOTWARD, "basestation", *SMALL, "--broker", mosquitto().url, "--rounds", 7
    base = start(*command, "--out", "run", "--wait", 600)
    wait_for(lambda: "logging to" in base.said())
    watcher, rival = start(*ROOTWARD, "watch", "run"), start(*command, "--out", "other")
    assert rival.wait(60) and "is running on" in rival.said()
    wait_for(lambda: "more for node '1', " in base.said())
    wait_for(lambda: "waiting for its agents" in watcher.said())
    base.kill()
    assert watcher.wait(60) == 0 and "1 of 5 nodes up; down: '1'" in watcher.said()
    assert watcher.said().endswith("the run has ended early, after 0 of 7 rounds\n")


def test_the_deadline_is_shown_with_complete_and_partial_results_apart():
    state, counts = WatchState(0), {"slots": 4, "complete": 2, "partial": 1}
    news = hear(state, on_time=counts, recent=[record(1, 1.5, on_time=False)])
    assert "missed the deadline" in news[0]
    assert "met in 3 of 4 slots (75%): 2 complete, 1 partial" in picture(state)
