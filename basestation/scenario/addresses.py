"""Checks for the addresses in `[outputs]`. A scenario is copied to run folders, so none may hold
a secret."""

import contextlib
import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from basestation.scenario.values import text


def host_and_port(address: str) -> tuple[str, int]:
    """A port alone is on loopback."""
    found = re.fullmatch(
        r"(?:(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):)?(\d{1,5})",
        address,
        re.ASCII,
    )
    if not found or not 0 < int(found[3]) < 2**16:
        raise ValueError('give a port, or an address and a port such as "0.0.0.0:9464"')
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def listening(value: Any) -> str:
    host_and_port(str(value))
    return str(value)


def influxdb_url(value: Any) -> str:
    url = text(value)
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        names = parse_qs(parts.query).keys()
        (parts.hostname or "").encode("idna")
        if (
            re.fullmatch(r"https?://[!-~]+", url)
            and "@" not in parts.netloc
            and parts.hostname
            and parts.port != 0
            and parts.path.endswith("/write")
            and names & {"db", "bucket"}
            and names <= {"db", "rp", "consistency", "bucket", "org", "orgID"}
        ):
            return url
    raise ValueError(
        "write it as http://host:8086/write?db=NAME or "
        "http://host:8086/api/v2/write?org=ORG&bucket=NAME, with no precision; a token or "
        "password goes in influxdb_token_file"
    )


def broker_url(value: Any) -> str:
    if not re.fullmatch(r"mqtts?://[^@/?#\s]+/?", str(value)):
        raise ValueError(
            "write it as mqtt://host:port or mqtts://host:port; a password goes in "
            "home_assistant_password_file"
        )
    return str(value)


def topic_prefix(value: Any) -> str:
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*", text(value)):
        raise ValueError("give a topic of letters, digits, - and _")
    return str(value)
