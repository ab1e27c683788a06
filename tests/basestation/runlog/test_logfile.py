import pytest

from basestation.runlog.logfile import LogFile, parts, read_backwards, read_log


def fill(path, rounds, **options):
    log = LogFile(path, **{"max_bytes": 40, "keep": None, "durable": False} | options)
    for number in rounds:
        log.append({"round": number})


def test_rotation_keeps_every_record_in_order(tmp_path):
    path = tmp_path / "latency.jsonl"
    fill(path, range(20))
    fill(path, range(20, 40))
    assert [record["round"] for record in read_log(path)] == list(range(40))
    assert len(parts(path)) > 10 and max(part.stat().st_size for part in parts(path)) <= 40


def test_a_bounded_log_keeps_the_newest(tmp_path):
    fill(tmp_path / "traces.jsonl", range(10, 40), keep=1)
    assert [record["round"] for record in read_log(tmp_path / "traces.jsonl")] == list(
        range(34, 40)
    )


def test_the_read_backwards_is_found_after_a_kill_in_mid_rotation(tmp_path):
    fill(tmp_path / "latency.jsonl", range(2))
    (tmp_path / "latency.jsonl").rename(tmp_path / "latency.000001.jsonl")
    fill(tmp_path / "latency.jsonl", [])
    assert next(read_backwards(tmp_path / "latency.jsonl")) == {"round": 1}


@pytest.mark.parametrize(
    ("tail", "rounds"), [('{"rou', [1, 3]), ("\0\0\0", [1, 3]), ('{"round":2}', [1, 2, 3])]
)
def test_a_last_line_without_an_end_is_dropped_only_if_torn(tmp_path, tail, rounds):
    path = tmp_path / "latency.jsonl"
    path.write_text('{"round":1}\n' + tail)
    fill(path, [3])
    assert [record["round"] for record in read_log(path)] == rounds


@pytest.mark.parametrize("damage", ["oops", "\0" * 4096 + 'nd":2}', '{"rou{"round":2}'])
def test_damage_inside_a_log_is_named_and_passed_over(tmp_path, caplog, damage):
    path = tmp_path / "latency.jsonl"
    path.write_text(f'{{"round":1}}\n{damage}\n{{"round":3}}\n{damage}\n')
    assert next(read_backwards(path)) == {"round": 3}
    assert [record["round"] for record in read_log(path)] == [1, 3]
    assert "line 2 is damaged and left out, as are 1 more" in caplog.text
