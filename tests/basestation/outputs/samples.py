"""Records with names that each format must take care of, and a real basestation to make more."""

import contextlib
import json
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from basestation.outputs.freshness import Expiry
from basestation.runlog.records import timestamp
from node_agent.runtime import host
from tests.support import ROOTWARD

NAMES = [
    "a b,c=d",
    'say "hi"',
    "back\\",
    "back%5C",
    "two\nlines",
    "50%",
    "=1+1",
    "{{ 7 }}/+#",
    "Å",
    "",
]
EPOCH = 1_700_000_000
AT = "2023-11-14T22:13:21.500Z"
SPECTRUM = {"frequencies": [0.0, 12.5], "power": [3, 4]}


def record(slot, result, status="complete", missing=(), **more):
    return {
        "format": 1,
        "round": slot,
        "number": slot,
        "slot": slot,
        "slot_at": timestamp(EPOCH + 10 * slot),
        "status": status,
        "latency_s": 0.25,
        "result": result,
        "missing": list(missing),
        **more,
    }


def lasting(seconds=3600):
    return Expiry(host.uptime() + seconds, 30)


def by_name():
    return {name: {"mean": index} for index, name in enumerate(NAMES)}


def alarm(*nodes):
    """As from `extremes`, with these nodes over the limit, the first the most."""
    highest = [{"value": 90 - place, "node": node, "at": AT} for place, node in enumerate(nodes)]
    return {"nodes_above": sorted(nodes), "highest": highest}


def two_jobs(slot):
    jobs = {
        "heat": {"status": "complete", "missing": []},
        "hum": {"status": "failed", "missing": []},
    }
    return record(slot, {"heat": {"mean": 2.5}, "hum": None}, "partial", jobs=jobs)


def lone_basestation(start, broker, *flags):
    """Its one node has 4 readings."""
    command = *ROOTWARD, "basestation", "--nodes", 1, "--units", 4, "--scheduler", "all"
    timing = "--timing", "real", "--period", 0.05
    return start(*command, *timing, "--broker", broker.url, "--out", "run", *flags)


def get(url, data=None, **query):
    """None while the server is not up."""
    opener = build_opener(ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open(f"{url}?{urlencode(query)}", data, 30) as answer:
        text = answer.read().decode()
        return json.loads(text) if "json" in answer.headers["Content-Type"] else text
