"""The rules here are those of Home Assistant's `mqtt/discovery.py` and `mqtt/sensor.py`."""

import contextlib
import json
import re

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from basestation.outputs.home_assistant import MAX_SENSORS, HomeAssistantDevice
from emulator.broker import free_port
from node_agent.mqtt.broker import parse_broker
from tests.basestation.outputs.samples import (
    AT,
    NAMES,
    alarm,
    by_name,
    get,
    lasting,
    lone_basestation,
    record,
    two_jobs,
)
from tests.support import wait_for


@contextlib.contextmanager
def dashboard(broker):
    """Gives a function for the available sensors' states, by name."""
    heard, client = {}, Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.update({message.topic: message.payload})
    client.connect("127.0.0.1", broker.port)
    client.subscribe([("homeassistant/#", 0), ("rootward/+/home-assistant/#", 0)])
    client.loop_start()

    def states():
        found, topics = {}, heard.copy()
        for topic in (topic for topic in topics if topic.startswith("homeassistant/")):
            assert re.fullmatch(r"homeassistant/sensor/[\w-]+/[\w-]+/config", topic, re.ASCII)
            config = json.loads(topics[topic])
            key = re.fullmatch(r"{{ value_json\.get\('(\w+)'\) }}", config["value_template"])[1]
            if topics.get(config["availability_topic"]) == b"online":
                state = json.loads(topics.get(config["state_topic"], "{}")).get(key)
                found[config["name"]] = state
        return found

    try:
        yield states
    finally:
        client.disconnect()
        client.loop_stop()


def test_a_reading_has_sensors_for_its_node_and_time(mosquitto, tmp_path):
    broker, node = mosquitto(), "{{ 7 }}/+#"
    device = HomeAssistantDevice(parse_broker(broker.url), "homeassistant", "roof", bool)
    device.start(tmp_path)
    try:
        with dashboard(broker) as states:
            device.logged(record(1, alarm(node)), lasting())
            shown = {"highest/0": 90, "highest/0 node": node, "highest/0 at": AT}
            wait_for(lambda: states().items() >= (shown | {"nodes_above node": node}).items())
            device.logged(record(2, alarm()), lasting())
            wait_for(lambda: states().items() >= {"nodes_above": 0, "nodes_above node": ""}.items())
    finally:
        device.stop(hurry=False)


def test_sensors_follow_the_rounds_and_outlast_the_broker(mosquitto, tmp_path, caplog):
    broker = mosquitto()
    device = HomeAssistantDevice(parse_broker(broker.url), "homeassistant", "roof", lambda j: not j)
    device.start(tmp_path)
    try:
        result = by_name() | {"wide": {"power": [0] * 129}}
        device.logged(record(1, result, "partial", ["7"], incomplete=["8", "9"]), lasting())
        means = {f"{name} mean" if name else "mean": index for index, name in enumerate(NAMES)}
        own = {"Status": "partial", "Missing nodes": 1, "Incomplete nodes": 2, "Latency": 0.25}
        with dashboard(broker) as states:
            wait_for(lambda: states() == own | means)
        broker.kill()
        broker.wait()
        device.logged(two_jobs(2), lasting())
        jobs = {"heat mean": 2.5, "heat status": "complete", "hum status": "failed"}
        with dashboard(mosquitto(port=broker.port)) as states:
            whole = {"Missing nodes": 0, "Incomplete nodes": 0}
            wait_for(lambda: states() == own | dict.fromkeys(means) | jobs | whole)
            device.logged(record(3, {str(group): 1 for group in range(999)}), lasting())
            wait_for(lambda: len(states()) == MAX_SENSORS + len(own))
        assert "only the first" in caplog.text
    finally:
        device.stop(hurry=False)


def test_a_late_comer_sees_the_result_and_a_kill_makes_it_unavailable(mosquitto, start):
    broker = mosquitto()
    base = lone_basestation(start, broker, "--home-assistant", broker.url, "--period", 600)
    with dashboard(broker) as states:
        wait_for(lambda: states().get("count") == 4)
    with dashboard(broker) as states:
        wait_for(lambda: states().get("count") == 4)
        base.kill()
        wait_for(lambda: states() == {})


@contextlib.contextmanager
def messages(broker):
    """All that is published, as the end of its topic and its payload."""
    heard, client = [], Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, m: heard.append((m.topic.split("/")[-1], m.payload.decode()))
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")
    client.publish("rootward/roof/home-assistant/availability", "online", retain=True)
    client.loop_start()
    try:
        wait_for(lambda: heard)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def test_old_values_are_withdrawn_and_equal_ones_are_sent_again(mosquitto, tmp_path):
    broker = mosquitto()
    device = HomeAssistantDevice(parse_broker(broker.url), "homeassistant", "roof", bool)
    withdrawn = [("availability", "offline"), ("state", "{}")]
    with messages(broker) as heard:
        # A broker that lost power has kept an earlier run's "online".
        device.start(tmp_path)
        try:
            wait_for(lambda: heard[-2:] == withdrawn)
            device.logged(record(1, 7), lasting())
            wait_for(lambda: heard[-1] == ("availability", "online"))
            configs = [json.loads(payload) for topic, payload in heard if topic == "config"]
            assert {config["expire_after"] for config in configs} == {30}
            state = heard[-2]
            heard.clear()
            device.logged(record(2, 7), lasting())
            wait_for(lambda: heard == [state])
            device.logged(record(3, 7), lasting(0.2))
            wait_for(lambda: heard[-2:] == withdrawn)
        finally:
            device.stop(hurry=False)


def test_when_the_agents_broker_stops_both_dashboards_lose_the_result(mosquitto, start):
    ours, theirs, port = mosquitto(), mosquitto(), free_port()
    lone = lone_basestation(start, ours, "--home-assistant", theirs.url, "--prometheus", port)

    def is_served():
        return "rootward_result{" in (get(f"http://127.0.0.1:{port}/metrics") or "")

    with dashboard(theirs) as states:
        wait_for(lambda: states().get("count") == 4 and is_served())
        ours.kill()
        ours.wait()
        wait_for(lambda: states() == {} and not is_served())
        assert lone.poll() is None
        mosquitto(port=ours.port)
        wait_for(lambda: states().get("count") == 4 and is_served())


def test_a_refusal_is_named(mosquitto, tmp_path, caplog):
    broker = parse_broker(mosquitto("allow_anonymous false").url)
    device = HomeAssistantDevice(broker, "homeassistant", "roof", bool)
    device.start(tmp_path)
    wait_for(lambda: "user name and password" in caplog.text)
    device.stop(hurry=False)
