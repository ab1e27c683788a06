"""A record as InfluxDB's line protocol.

A point is known by its tags and its time, and a second write replaces its fields. So whatever a
late record may change, such as the status or the node, is a field and never a tag.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from urllib.parse import quote

from basestation.outputs.tidy import Grouped, rows, statuses
from basestation.runlog.logfile import Record

# A tag cannot hold a line break or end in a backslash. A percent sign is encoded only where it
# could be taken for this encoding, so that two names never become one.
_UNFIT_FOR_A_TAG = re.compile(r"[\x00-\x1f\\]|%(?=[0-9A-Fa-f]{2})")


def lines(record: Record, network: str, grouped: Grouped, late: bool) -> Iterator[str]:
    began = datetime.fromisoformat(record.get("slot_at") or record["started_at"])
    nanoseconds = round(began.timestamp() * 1000) * 1_000_000
    fields = [
        f"status={_string(record['status'])}",
        f"missing_nodes={len(record['missing'])}i",
        f"incomplete_nodes={len(record.get('incomplete', ()))}i",
        f"slot={record.get('slot') or record['number']}i",
        f"late={late}",
    ]
    if not late and record["status"] != "failed":
        fields.append(f"latency_s={record['latency_s']}")
    yield f"rootward_round{_tags(network=network)} {','.join(fields)} {nanoseconds}\n"
    complete = {job: status == "complete" for job, status in statuses(record).items()}
    for row in rows(record, grouped):
        if (value := row.value) is not None:
            tags = _tags(
                field=row.field,
                frequency_hz=row.frequency_hz,
                group=row.group,
                job=row.job,
                network=network,
            )
            # A field keeps its first type, and a sum is whole in some rounds only: all are floats.
            content = f"text={_string(value)}" if isinstance(value, str) else f"value={value}"
            for key, text in ("node", row.node_text), ("at", row.at):
                if text is not None:
                    content += f",{key}={_string(text)}"
            yield f"rootward_result{tags} {content},complete={complete[row.job]} {nanoseconds}\n"


def time_of(point: bytes) -> str:
    since = timedelta(microseconds=int(point.rpartition(b" ")[2]) // 1000)
    return (datetime(1970, 1, 1) + since).isoformat(timespec="seconds") + "Z"


def _tags(**tags: str) -> str:
    """A tag cannot be empty, and one that is left out reads as empty."""
    return "".join(f",{key}={_tag(text)}" for key, text in tags.items() if text)


def _tag(text: str) -> str:
    return re.sub("[,= ]", r"\\\g<0>", _UNFIT_FOR_A_TAG.sub(lambda unfit: quote(unfit[0]), text))


def _string(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
