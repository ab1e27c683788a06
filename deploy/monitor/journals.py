"""What our services have written to their hosts' journals."""

import contextlib
import json
import logging
import shlex
import subprocess
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from basestation.common.text import listed
from deploy.hosts.facts import Facts
from deploy.hosts.paths import HostPaths
from deploy.hosts.site import Site, reached, unreached
from deploy.hosts.ssh import last_words
from deploy.install.preflight import VOLATILE_JOURNAL
from node_agent.errors import BadInput
from node_agent.model.names import token

log = logging.getLogger("rootward")


def logs(
    site: Site,
    on_line: Callable[[str, str], None],
    *,
    host: str | None = None,
    node: str | None = None,
    lines: int = 30,
    follow: bool = False,
) -> dict[str, str]:
    """Give `on_line` each host's name and lines. Returns what went wrong, by host."""
    surveys = site.survey(None if host is None else [site.cluster.host(host)])
    wanted = None if node is None else token(node)
    hosts = {
        name: facts
        for name, facts in reached(surveys).items()
        if (wanted in facts.services if wanted else facts.services)
    }
    failures = unreached(surveys)
    if not hosts and not failures:
        if node is None:
            raise BadInput(f"{site.paths.name!r} is not deployed; run `rootward deploy up`")
        raise BadInput(f"no agent of node {node!r} is deployed; the root is in the basestation")
    if forgetful := [name for name, facts in hosts.items() if facts.volatile_journal]:
        log.warning("%s: %s", listed(forgetful), VOLATILE_JOURNAL)
    units = shlex.quote(site.paths.unit(wanted or "*"))
    command = f"journalctl -q --all -o json -n {lines} -u {units}"
    # Without a terminal, nothing but the end of its input tells the host that we have gone.
    command += " -f & cat >/dev/null; kill $!" if follow else ""

    def relay(name: str, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout and process.stderr
        with contextlib.suppress(ValueError, BrokenPipeError):
            for entry in process.stdout:
                if entry.startswith(b"{"):
                    on_line(name, describe(json.loads(entry), site.paths, hosts[name]))
            said = process.stderr.read()
            if process.wait() > 0:
                failures[name] = last_words(said)

    with contextlib.ExitStack() as stack:
        threads = []
        for name in hosts:
            process = stack.enter_context(site.shell(site.cluster.host(name)).start(command))
            stack.callback(process.kill)
            threads.append(threading.Thread(target=relay, args=(name, process), daemon=True))
            threads[-1].start()
            if not follow:
                threads[-1].join()
        for thread in threads:
            thread.join()
    return failures


def describe(entry: dict[str, str | list[int]], paths: HostPaths, facts: Facts) -> str:
    """The time is the host's own, which may be wrong."""
    at = datetime.fromtimestamp(int(str(entry["__REALTIME_TIMESTAMP"])) / 1e6, UTC)
    unit = str(entry.get("UNIT") or entry.get("_SYSTEMD_UNIT"))
    title = facts.title_of(unit.removeprefix(paths.unit_prefix).removesuffix(".service"))
    said = entry.get("MESSAGE") or ""
    text = said if isinstance(said, str) else bytes(said).decode(errors="replace")
    return f"{at:%Y-%m-%dT%H:%M:%SZ} {title}: {text}"
