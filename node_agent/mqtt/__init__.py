"""The connection to a broker.

The client is aiomqtt 2 on paho-mqtt. Its predecessor asyncio-mqtt fails with paho-mqtt 2, and
aiomqtt 3 drops paho. `connection.py` uses protected members of both for speed, so their minor
versions are pinned, and a test fails if those members change. The protocol is MQTT 3.1.1 because
amqtt lacks version 5.
"""
