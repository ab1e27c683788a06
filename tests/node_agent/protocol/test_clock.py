import pytest

from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.messages import Clock


def test_the_clock_keeps_the_quickest_message_of_one_basestation():
    clock = BasestationClock()
    for sent, delay in ((10, 0.3), (11, 0.002), (12, 2.0)):
        clock.observe(Clock(1, sent), 500 + sent + delay)
    assert clock.local(20) == pytest.approx(520.002)
    clock.observe(Clock(2, 0), 515)
    assert clock.local(20) == 535
