"""The last live round as a device in Home Assistant, by MQTT discovery.

Home Assistant listens to one broker, which is seldom ours, so this has a connection of its own. All
sensors read one retained message. They therefore always show the same round, and a sensor whose
value is not in that round becomes unknown, even one that an earlier run announced.

Three things keep an old round off the dashboard. This goes offline when the round expires. If this
dies or is cut off, the broker's will does so, but only once the broker has noticed. Until then, or
without the broker, Home Assistant's own `expire_after` does.
"""

import hashlib
import itertools
import json
import logging
import math
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from basestation.outputs.freshness import EXPIRED, Expiry
from basestation.outputs.output import Output
from basestation.outputs.tidy import Grouped, TidyRow, rows, statuses
from basestation.runlog.logfile import Record
from node_agent.mqtt.broker import Broker

log = logging.getLogger("rootward")

MAX_SENSORS = 200
_LONGEST_LIST = 16
# Home Assistant refuses a longer state.
_LONGEST_TEXT = 255
_MEASUREMENT = {"state_class": "measurement"}
_DIAGNOSTIC = {"entity_category": "diagnostic"}
_SECONDS = {"device_class": "duration", "unit_of_measurement": "s"}
_OWN_SENSORS = {
    "status": {"name": "Status", **_DIAGNOSTIC},
    "missing_nodes": {"name": "Missing nodes", **_DIAGNOSTIC, **_MEASUREMENT},
    "incomplete_nodes": {"name": "Incomplete nodes", **_DIAGNOSTIC, **_MEASUREMENT},
    "latency": {"name": "Latency", **_DIAGNOSTIC, **_MEASUREMENT, **_SECONDS},
}


class HomeAssistantDevice(Output):
    """Rounds go out at QoS 0, so none piles up while the broker is away. It then gets the last."""

    def __init__(self, broker: Broker, prefix: str, network: str, grouped: Grouped) -> None:
        self._broker, self._prefix = broker, prefix
        self._network, self._grouped = network, grouped
        self._device = f"rootward_{network}"
        self._state_topic = f"rootward/{network}/home-assistant/state"
        self._availability_topic = f"rootward/{network}/home-assistant/availability"
        self._sensors: dict[str, dict[str, str]] = dict(_OWN_SENSORS)
        self._state, self._expiry, self._expire_after = "", EXPIRED, 0
        self._warned = self._stopping = False
        # What this connection has left on the broker, by topic. None while there is none.
        self._retained: dict[str, str] | None = None
        self._lock = threading.Condition()
        self._watch = threading.Thread(target=self._withdraw_in_time, daemon=True)
        self._client = client = Client(CallbackAPIVersion.VERSION2, f"rootward-{network}-ha")
        client.username_pw_set(broker.username, broker.password)
        if broker.tls_context:
            client.tls_set_context(broker.tls_context)
        client.will_set(self._availability_topic, "offline", retain=True)
        client.reconnect_delay_set(1, 30)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_connect_fail = self._unreachable

    def start(self, folder: Path) -> None:
        self._client.connect_async(self._broker.host, self._broker.port)
        self._client.loop_start()
        self._watch.start()

    def logged(self, record: Record, expiry: Expiry) -> None:
        failed = record["status"] == "failed"
        state = {
            "status": record["status"],
            "missing_nodes": len(record["missing"]),
            "incomplete_nodes": len(record.get("incomplete", ())),
            "latency": None if failed else record["latency_s"],
        }
        jobs = [TidyRow(job, "", "", status) for job, status in statuses(record).items() if job]
        values = itertools.chain(jobs, _with_origins(rows(record, self._grouped, _LONGEST_LIST)))
        with self._lock:
            for row in itertools.islice(values, MAX_SENSORS + 1):
                if row.value is not None and (key := self._sensor_of(row)):
                    text = row.value[:_LONGEST_TEXT] if isinstance(row.value, str) else None
                    state[key] = row.value if text is None else text
            self._state, self._expiry = json.dumps(state), expiry
            # A changed description makes a sensor unavailable, so this ignores small changes.
            if not self._expire_after / 2 < math.ceil(expiry.lifetime_s) <= self._expire_after:
                self._expire_after = math.ceil(expiry.lifetime_s)
            if self._retained:
                # Only a message restarts `expire_after`, so an equal state is sent too.
                self._retained.pop(self._state_topic, None)
            self._publish()
            self._lock.notify()

    def stop(self, hurry: bool) -> None:
        with self._lock:
            self._stopping, self._expiry, self._retained = True, EXPIRED, None
            self._lock.notify()
        self._watch.join()
        self._client.on_disconnect = None
        self._client.publish(self._availability_topic, "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def _withdraw_in_time(self) -> None:
        with self._lock:
            while not self._stopping:
                left_s = self._expiry.left_s
                if left_s <= 0:
                    self._publish()
                self._lock.wait(left_s if left_s > 0 else None)

    def _sensor_of(self, row: TidyRow) -> str | None:
        """Its id, which alone goes into topics and templates. None if there is no room for it."""
        name = " ".join(filter(None, row[:3])) + ("" if row.field else " status")
        slug = re.sub("[^a-z0-9]+", "_", name.lower())[:40]
        key = f"{slug}_{hashlib.sha256(json.dumps(row[:3]).encode()).hexdigest()[:10]}"
        if key not in self._sensors and len(self._sensors) >= MAX_SENSORS + len(_OWN_SENSORS):
            if not self._warned:
                log.warning("Home Assistant gets only the first %d values", MAX_SENSORS)
            self._warned = True
            return None
        self._sensors[key] = {"name": name, **({} if isinstance(row.value, str) else _MEASUREMENT)}
        return key

    def _publish(self) -> None:
        """With no fresh round, this also replaces what an earlier run may have left."""
        if self._retained is None:
            return
        wanted = {self._availability_topic: "offline", self._state_topic: "{}"}
        if self._expiry.left_s > 0:
            wanted = {
                f"{self._prefix}/sensor/{self._device}/{key}/config": self._config(key, sensor)
                for key, sensor in self._sensors.items()
            }
            wanted |= {self._state_topic: self._state, self._availability_topic: "online"}
        for topic, payload in wanted.items():
            if self._retained.get(topic) != payload:
                self._client.publish(topic, payload, retain=True)
        self._retained |= wanted

    def _config(self, key: str, sensor: dict[str, str]) -> str:
        return json.dumps(
            {
                **sensor,
                "unique_id": f"{self._device}_{key}",
                "state_topic": self._state_topic,
                # A key that is absent renders as None, which Home Assistant shows as unknown.
                "value_template": f"{{{{ value_json.get('{key}') }}}}",
                "availability_topic": self._availability_topic,
                "expire_after": self._expire_after,
                "device": {"identifiers": [self._device], "name": f"Rootward {self._network}"},
                "origin": {"name": "Rootward"},
            }
        )

    def _connected(self, client: Client, userdata: Any, flags: Any, reason: Any, *_: Any) -> None:
        if reason.is_failure:
            self._trouble(f"refused us ({reason}); check its user name and password")
            return
        self._recovered(f"connected to Home Assistant's broker at {self._broker.url}")
        with self._lock:
            self._retained = {}
            self._publish()

    def _disconnected(self, *_: Any) -> None:
        with self._lock:
            was_connected, self._retained = self._retained is not None, None
        if was_connected or not self._complaint:
            self._trouble("hung up, as it does if it stops or forbids retained messages")

    def _unreachable(self, *_: Any) -> None:
        # paho calls this while it handles the error, and does not pass it on.
        self._trouble(f"cannot be reached ({sys.exception()})")

    def _trouble(self, what: str) -> None:
        self._complain(f"Home Assistant's broker at {self._broker.url} {what}; trying again")


def _with_origins(values: Iterator[TidyRow]) -> Iterator[TidyRow]:
    """A value's node and time are sensors of their own, so that a card can show them."""
    for row in values:
        yield row._replace(field=row.title)
        for key, text in ("node", row.node_text), ("at", row.at):
            if text is not None:
                yield row._replace(field=f"{row.field} {key}", value=text)
