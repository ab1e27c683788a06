import pytest

from node_agent.errors import BadInput
from node_agent.mqtt.broker import parse_broker


def test_broker_urls():
    broker = parse_broker("mqtts://me:p%40ss@[::1]")
    assert (broker.url, broker.username, broker.password) == ("mqtts://[::1]:8883", "me", "p@ss")
    assert "p@ss" not in repr(broker)
    assert broker.tls_context.check_hostname
    for bad in ("localhost:1883", "http://host:80", "mqtt://", "mqtt://host:port", "mqtt://a..b"):
        with pytest.raises(BadInput, match="mqtt://host:port"):
            parse_broker(bad)
