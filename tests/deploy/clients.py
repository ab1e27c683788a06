"""MQTT clients that try a broker of the tests' own. As a script: `clients.py FUNCTION JSON`."""

import contextlib
import json
import queue
import sys

import paho.mqtt.client as mqtt


@contextlib.contextmanager
def connected(host, port, ca, identity, client_id=""):
    """Gives the client and a queue of its events, the first of which is the broker's verdict."""
    events = queue.Queue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
    client.on_connect = lambda _c, _u, _f, code, _p: events.put("out" if code.is_failure else "in")
    client.on_disconnect = lambda *_: events.put("out")
    client.on_publish = lambda *_: events.put("acknowledged")
    client.on_subscribe = lambda *_: events.put("subscribed")
    client.on_message = lambda _c, _u, message: events.put((message.topic, message.payload))
    if ca:
        client.tls_set(ca, identity)
    try:
        client.connect(host, port)
        client.loop_start()
    except OSError:
        events.put("out")
    try:
        yield client, events
    finally:
        client.disconnect()
        client.loop_stop()


def admits(host, port, ca, identity):
    with connected(host, port, ca, identity) as (_, events):
        return events.get(timeout=20) == "in"


def delivered(host, port, ca, listener, sender, topics, client_id=""):
    """Those of the topics on which the listener hears the sender. The last one must get through."""
    with connected(host, port, ca, listener) as (ear, events):
        assert events.get(timeout=20) == "in"
        ear.subscribe("#")
        assert events.get(timeout=20) == "subscribed"
        # Some versions of Mosquitto hang up on a client that oversteps, and others do not.
        for topic in topics:
            with connected(host, port, ca, sender, client_id) as (mouth, verdict):
                assert verdict.get(timeout=20) == "in"
                mouth.publish(topic, b"trial", qos=1)
                assert verdict.get(timeout=20) in ("acknowledged", "out")
        heard = []
        while topics[-1] not in heard:
            event = events.get(timeout=20)
            assert event != "out", "the listener was thrown out"
            heard += [event[0]] if event[1] == b"trial" else []
    return heard


def status(host, port, ca, identity, topic, watch_topic):
    """The basestation sends it only when asked."""
    with connected(host, port, ca, identity) as (client, events):
        assert events.get(timeout=20) == "in"
        client.subscribe(topic)
        assert events.get(timeout=20) == "subscribed"
        client.publish(watch_topic, b"")
        # The answer may come before paho reports that the request went out.
        while (event := events.get(timeout=60)) == "acknowledged":
            pass
        return json.loads(event[1])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
