"""Waits for the round that shows a deployment to work."""

import logging
import shlex
import time
from typing import NamedTuple

from basestation.runlog.logfile import Record
from deploy.hosts import probe
from deploy.hosts.hosts_file import Host
from deploy.hosts.paths import BASE
from deploy.hosts.site import Site
from deploy.install.log_choice import LogChoice
from node_agent.errors import RootwardError

log = logging.getLogger("rootward")

# Agents that have just restarted may miss a round or two, and a stream then lacks samples in two.
_TRIES = 5
_MOST_RESTARTS = 8
_POLL_S = 1.0


class _Glance(NamedTuple):
    restarts: int
    last: Record | None


def wait_for_round(site: Site, host: Host, choice: LogChoice, wait_s: float) -> Record:
    """The first complete round to be logged from now on, or else the last of a few."""
    prepared, had_log = choice.prepared, not choice.is_new
    deadline, rounds = time.monotonic() + wait_s, prepared.rounds(service=True)
    restarts, last = at_first = _glance(site, host, choice.folder)
    before = last["number"] if last and had_log else 0
    if last and before >= rounds:
        log.info("all %d rounds are logged; add --new-log to run them again", before)
        return last
    if last and had_log and (prepared.scenario.run.period or 0) > wait_s:
        log.warning("the next round is further off than --wait, so this is the last one logged")
        return last
    log.info("waiting for a round")
    while True:
        late = time.monotonic() > deadline
        if last and last["number"] > before:
            enough = last["number"] >= min(before + _TRIES, rounds)
            if last["status"] == "complete" or enough or late:
                return last
        if restarts - at_first.restarts >= _MOST_RESTARTS:
            raise RootwardError(f"the basestation keeps stopping: {_last_line(site, host)}")
        if late:
            raise RootwardError(
                f"no round ended in {wait_s:g} s, though one may yet; the basestation last said "
                f"{_last_line(site, host)}. See `rootward deploy status`, or raise --wait"
            )
        time.sleep(_POLL_S)
        restarts, last = _glance(site, host, choice.folder)


def _glance(site: Site, host: Host, folder: str) -> _Glance:
    """Far lighter than the probe, since the host is timing a round."""
    script = (
        f"systemctl show -p NRestarts --value {site.paths.unit(BASE)}\n"
        f"cd {site.paths.logs}/{shlex.quote(folder)} 2>/dev/null || exit 0\n"
        f"{probe.LOG_TAIL} || :"
    )
    restarts, _, tail = site.shell(host).output(script).partition("\n")
    return _Glance(int(restarts), probe.last_record(tail.encode()))


def _last_line(site: Site, host: Host) -> str:
    script = f"journalctl -q -o cat -n 1 _SYSTEMD_UNIT={site.paths.unit(BASE)}"
    return repr(site.shell(host).output(script).strip())
