import pytest

from node_agent.model import rule


def test_jitter_is_uniform_within_its_bounds():
    factors = sorted(
        rule.jittered(rule.TICKS, rule.JITTER_ONE // 4, rule.draw(stream, n)) / rule.TICKS
        for stream in range(100)
        for n in range(100)
    )
    assert factors[0] >= 0.75 and factors[-1] <= 1.25
    assert factors[500::1000] == pytest.approx([0.775 + n / 20 for n in range(10)], abs=0.01)
