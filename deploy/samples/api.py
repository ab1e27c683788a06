"""Finds the way to a run's spools and agents, and gets the samples."""

import contextlib
import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from basestation.common.writing import verbatim_csv
from basestation.readings.samples import HEADER, as_cells
from basestation.reports.exports import check_targets, csv_opening
from basestation.reports.watch.follow import find_live_run, is_running
from basestation.runlog.history import read_state
from basestation.runlog.stored_stages import SCENARIO
from basestation.samples.agents import Way
from basestation.samples.fetching import Fetcher, Progress, Samples
from basestation.samples.order import Moment, NotLoggedYet, Order, Request, Slots, order_for
from basestation.samples.rows import Sample
from basestation.samples.spools import LocalSpools
from basestation.scenario.loading import load_scenario
from deploy.hosts.site import Site, open_site
from deploy.monitor import credentials
from deploy.monitor.fetch import fetch_runs
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker, parse_broker
from node_agent.protocol.topics import Topics
from node_agent.spool.files import usual_folders

log = logging.getLogger("rootward")

_HOSTS = Path("hosts.toml")


def samples(
    run: Path | str,
    slot: Slots | None = None,
    *,
    round: Slots | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    node: str | Iterable[str] = (),
    job: str | Iterable[str] = (),
    csv: Path | str | None = None,
    force: bool = False,
    spool: Path | str | None = None,
    hosts: Path | str | None = None,
    sudo_password: str | None = None,
    broker: str | None = None,
    progress: Progress = lambda done, total: None,
    **access: Any,
) -> Samples:
    """The raw samples of a slot or a round, of a range of them, or of the slots between two times.

    They go to the file `csv`, or else to the result's `rows`. Its `lacking` says what could not be
    got. `access` has the credentials for `broker`, or others than those of a running service.
    """
    folder = Path(run)
    request = Request(slot, since, until, _several(node), _several(job), round)
    if hosts and broker:
        raise BadInput("a deployment has its own broker; give --hosts or --broker")
    if spool and not Path(spool).is_dir():
        raise BadInput(f"{spool}: no such folder; give --spool the folder that holds the spools")
    if csv:
        check_targets({"--csv": (Path(csv), csv_opening(HEADER))}, [], force)
        if (folder / SCENARIO).exists() and Path(csv).resolve() in _files_of(folder):
            raise BadInput(f"{csv} belongs to the run; give --csv another file")
    state = read_state(folder)
    folders = [folder / "spool", *([Path(spool)] if spool else [])]
    folders += usual_folders(Topics(state.name).name) if state.name else []
    with contextlib.ExitStack() as stack:
        reach: Broker | None = parse_broker(broker, **access) if broker else None
        if is_running(folder):
            if not (reach or state.links):
                reach = find_live_run(folder, **access).broker
        elif not reach and (hosts or _HOSTS.exists()) and state.kind in ("", "basestation"):
            site = open_site(hosts or _HOSTS, state.name or None, sudo_password)
            if not _is_all_here(folder, request, folders):
                reach = _deployed(stack.enter_context(site), folder, stack, is_sure=bool(hosts))
        order = order_for(folder, request)
        rows: list[Sample] = []
        writer = stack.enter_context(verbatim_csv(Path(csv), HEADER)) if csv else None

        def keep(got: Iterable[Sample]) -> None:
            if writer:
                writer(map(as_cells, got))
            else:
                rows.extend(got)

        got = Fetcher(order, keep, progress).fetch(folders, _way(folder, reach))
    got.rows += rows
    return got


def _several(names: str | Iterable[str]) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else list(map(str, names))


def _files_of(folder: Path) -> set[Path]:
    """Those of a run that could be taken for a table of our own, with --force."""
    own = (*folder.glob("plan*.csv"), *folder.glob("*.json*"), *folder.glob("*.toml"))
    return {file.resolve() for file in (*own, *folder.glob("inputs/*"))}


def _is_all_here(folder: Path, request: Request, folders: Sequence[Path]) -> bool:
    """Whether a fetched folder is recent enough. A request up to now is never."""
    try:
        order = order_for(folder, request)
    except NotLoggedYet:
        return False
    is_open_ended = request.since is not None and request.until is None
    return not (order.unlogged or is_open_ended) and _spools_reach(order, folders)


def _spools_reach(order: Order, folders: Sequence[Path]) -> bool:
    last_shares = {share.node: share for share in order.shares}
    with tempfile.TemporaryDirectory() as scratch:
        spools = LocalSpools(folders, order.timetable, Path(scratch))
        found = (spools.held(node, share.wanted) for node, share in last_shares.items())
        return all(held and not held.problem for held in found)


def _deployed(
    site: Site, folder: Path, stack: contextlib.ExitStack, is_sure: bool
) -> Broker | None:
    """Brings the folder's log up to date. Unless `is_sure`, it may be of no deployment at all."""
    if not (is_sure or site.memory()):
        return None
    try:
        fetch_runs(site, folder, with_spools=False)
    except RootwardError as error:
        if not (folder / SCENARIO).exists():
            raise
        log.warning("not updating %s from the deployment: %s", folder, error)
        if not is_sure:
            return None
    return stack.enter_context(credentials.sampler(site))


def _way(folder: Path, broker: Broker | None) -> Way | None:
    if broker is None:
        return None
    keys = load_scenario(folder / SCENARIO).run
    topics = Topics(read_state(folder).name or keys.name)
    return Way(broker, topics, keys.patience, int(keys.max_message_kb * 1000))
