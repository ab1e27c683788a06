from basestation.samples.pacing import SMALLEST, Pace

BYTES_S = 250_000 / 8


def pieces(round_s, period, seconds=60):
    """When each piece is on a link of 250 kbit/s, and its size."""
    pace, now = Pace(round_s, 100_000), 0.0
    pace.set_clock(0.0, period)
    while now < seconds:
        now += pace.wait_s("a", now)
        size, asked_at = pace.size("a"), now
        now += 0.02 + size / BYTES_S
        pace.came("a", size, asked_at, now)
        yield asked_at, now, size


def test_pieces_keep_out_of_rounds_and_use_most_of_the_time_between():
    sent = list(pieces(round_s=2, period=10))
    assert all(start % 10 > 2 and start // 10 == end // 10 for start, end, _ in sent)
    assert sum(size for *_, size in sent) > 0.5 * 60 * BYTES_S


def test_without_idle_time_pieces_are_small_and_rare():
    for period in (0, 2):
        sent = list(pieces(round_s=2, period=period))
        assert {size for *_, size in sent} == {SMALLEST}
        assert sum(end - start for start, end, _ in sent) < 0.07 * 60
