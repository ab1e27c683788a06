import json
from dataclasses import fields

import msgspec
import pytest

from basestation.runlog.reader import RoundLine, read_lines
from basestation.runlog.schema import Replanned, Round, TracedAction, TracedNode
from node_agent.errors import BadInput
from node_agent.model import rule


def test_a_round_is_read_as_it_was_written(tmp_path):
    replanned = Replanned("speeds changed", 2, 9.0, 7.0)
    record = Round(round="May", status="partial", missing=("7",), replanned=replanned, skipped=1)
    log = tmp_path / "latency.jsonl"
    log.write_text(json.dumps(record.as_json()) + "\n")
    [read] = read_lines(log, RoundLine)
    unread = {"result", "hints", "step_ms", "resumed", "slot_at"}
    names = {each.name for each in fields(Round)} - unread
    assert msgspec.structs.asdict(read) == {name: getattr(record, name) for name in names}


def test_optional_fields_are_written_only_when_set():
    line = Round(round=1, status="failed", error="no result").as_json()
    assert list(line)[-2:] == ["started_at", "error"]
    assert (line["missing"], line["result"]) == ([], None)


def test_the_limits_of_numbers_are_checked(tmp_path):
    log = tmp_path / "latency.jsonl"
    log.write_text('{"round": 1, "status": "complete", "latency_s": -1}\n')
    with pytest.raises(BadInput, match=r">= 0.*latency_s"):
        read_lines(log, RoundLine)
    node = TracedNode(None, "hold", 1, 1, 1, [TracedAction("send", -1, 0, 1)])
    with pytest.raises(msgspec.ValidationError, match=r">= 0.*actions"):
        msgspec.json.decode(json.dumps(node.as_json()), type=TracedNode)


@pytest.mark.parametrize("kind", [rule.COMPUTE, rule.SEND])
def test_an_action_comes_back_from_its_trace(kind):
    action = rule.Action(kind, rule.TICKS, 5 * rule.TICKS // 2, 4)
    assert TracedAction.of(action).in_ticks() == action
