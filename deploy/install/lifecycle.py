"""`check`, `up` and `down`."""

import contextlib
import logging
import shutil
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from basestation.network.tree import Network
from basestation.planning.inputs import load_inputs
from basestation.planning.prepared import PreparedRun, prepare
from basestation.runlog.logfile import Record
from basestation.scenario.keys import Scenario
from basestation.scenario.scheduler_spec import is_own
from basestation.scenario.unused import note_unused
from deploy.hosts.hosts_file import Cluster, Host
from deploy.hosts.placement import Placement, place
from deploy.hosts.site import Site, reached, unreached
from deploy.install import changes, log_choice
from deploy.install.apply import OnChange, apply
from deploy.install.changes import Step
from deploy.install.check import Checkup, examine, find_route, try_hop_brokers, try_our_broker
from deploy.install.lingering import lingering_agents, wait_until_settled
from deploy.install.log_choice import LogChoice
from deploy.install.preflight import hop_host_problem
from deploy.install.smoke_test import wait_for_round
from deploy.packages.resolver import NoWheel
from deploy.services.access import Route
from deploy.services.blueprint import Blueprint, required_by
from deploy.services.hops import Hops, plan_hops
from deploy.services.outputs import check_outputs, note_local_outputs
from node_agent.mqtt.broker import Broker

log = logging.getLogger("rootward")

MAX_NODES = 10_000


@dataclass
class DeployResult:
    """By host: the changes that were made, or would be, and why a host is not finished.

    `record` is the round that proves an `up`.
    """

    changes: dict[str, list[str]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    record: Record | None = None


def _quietly(host: str, about: str) -> None:
    """For callers who read the result at the end."""


def check(site: Site, scenario: Scenario, with_nodes: bool = True) -> Checkup:
    """Without nodes, the scenario only says which broker to use."""
    cluster = site.cluster
    base = cluster.basestation or cluster.hosts[0].name
    placement = Placement(base, cluster.broker or base, {})
    network = _tree_to_deploy(cluster, scenario) if with_nodes else None
    if network:
        placement = place(cluster, network, bool(scenario.readings.sensor))
    route = find_route(site, scenario, placement)
    hops = plan_hops(cluster, network, placement, route, site.address_of) if network else Hops()
    checkup = examine(site, placement, route, hops)
    try_our_broker(site, route, checkup)
    try_hop_brokers(site, hops, checkup)
    for host, found in checkup.detours.items():
        checkup.problems[host] += found
    return checkup


def _planned_for(cluster: Cluster, scenario: Scenario) -> PreparedRun:
    return prepare(scenario, MAX_NODES, service=True, hop_brokers=cluster.hop_brokers)


def _tree_to_deploy(cluster: Cluster, scenario: Scenario) -> Network:
    """Planning is slow, so it is left out where it cannot change who is a parent."""
    keys = scenario.schedule
    if keys.restructure or is_own(keys.scheduler):
        return _planned_for(cluster, scenario).model.network
    return load_inputs(scenario).model.network


def up(
    site: Site,
    scenario: Scenario,
    *,
    dry_run: bool = False,
    new_log: bool = False,
    wait_s: float = 300,
    on_change: OnChange = _quietly,
) -> DeployResult:
    """Bring the hosts to the scenario, then wait up to `wait_s` for a round that proves it."""
    prepared = _planned_for(site.cluster, scenario)
    placement = place(site.cluster, prepared.model.network, bool(scenario.readings.sensor))
    note_unused("service", [scenario])
    route = find_route(site, scenario, placement)
    check_outputs(prepared, route)
    note_local_outputs(prepared.scenario.outputs, placement.basestation)
    hops = plan_hops(site.cluster, prepared.model.network, placement, route, site.address_of)
    if route.host is None and site.cluster.hop_brokers and not hops.urls:
        log.info("every hop crosses your broker, since ours at the parents cannot share its logins")
    checkup = examine(site, placement, route, hops)
    result = DeployResult(failures=checkup.failures)
    base, choice = site.cluster.host(placement.basestation), log_choice.new_log(prepared)
    if not new_log and base.name in checkup.facts and base.name not in result.failures:
        facts = checkup.facts[base.name]
        choice = log_choice.choose_log(site.shell(base), site.paths.logs, facts, prepared)
    rollout = _Rollout(site, choice, placement, route, hops, result, on_change)
    lingering = {}
    if wait_s and not (dry_run or choice.is_new):
        everywhere = reached(site.survey(site.former_hosts())) | checkup.facts
        lingering = lingering_agents(prepared, everywhere)
    rollout.carry_out(checkup, lingering, dry_run)
    if dry_run or result.failures or not wait_s:
        return result
    result.record = wait_for_round(site, base, choice, wait_s)
    folder = f"{site.paths.logs}/{choice.folder}"
    if lingering and wait_until_settled(site.shell(base), folder, lingering, wait_s):
        checkup = examine(site, placement, route, hops)
        result.failures |= checkup.failures
        rollout.carry_out(checkup, {}, dry_run=False)
    return result


@dataclass(frozen=True)
class _Rollout:
    site: Site
    choice: LogChoice
    placement: Placement
    route: Route
    hops: Hops
    result: DeployResult
    on_change: OnChange

    def carry_out(self, checkup: Checkup, lingering: dict[str, str], dry_run: bool) -> None:
        """The `lingering` agents keep their services, and their rights at the brokers."""
        site, route, result, on_change = self.site, self.route, self.result, self.on_change
        prepared = self.hops.added_to(self.choice.prepared)
        placement = replace(self.placement, agents=self.placement.agents | lingering)
        with _scratch_copy(site) if dry_run else contextlib.nullcontext(site) as own:
            former = site.former_hosts()
            broker, ours = asdict(route.broker), route.host is not None
            required = required_by(prepared.config.jobs)
            deployed = sorted({*site.memory().get("requires", ()), *required})
            hosts = [*site.cluster.hosts, *former]
            own.remember(hosts, broker=broker, ours=ours, requires=deployed)
            hop_brokers = _provide_hop_brokers(site, self.hops, checkup, result, dry_run, on_change)
            blueprint = Blueprint(
                site.cluster,
                site.paths,
                prepared,
                placement,
                route,
                lambda: own.authority,
                hop_brokers,
                self.choice.folder,
                self.choice.earlier_requirements(deployed),
            )
            work = _work(blueprint, checkup, self.choice, result)
            leaving, bare = _leaving(site, former, checkup, lingering)
            carry_out(site, work | leaving, result, dry_run, on_change)
            left = [host for host in former if host not in bare or host.name in result.failures]
            own.remember([*site.cluster.hosts, *left])


def down(
    site: Site, *, purge: bool = False, dry_run: bool = False, on_change: OnChange = _quietly
) -> DeployResult:
    """Remove all that `up` installed. The logs and spools stay on their hosts, unless `purge`."""
    hosts = [*site.cluster.hosts, *site.former_hosts()]
    surveys = site.survey(hosts)
    facts, result = reached(surveys), DeployResult(failures=unreached(surveys))
    machines = {facts[host.name].boot_id: host for host in reversed(hosts) if host.name in facts}
    work = {h: changes.to_remove(site.paths, facts[h.name], purge) for h in machines.values()}
    for host in hosts[len(site.cluster.hosts) :]:
        if problem := result.failures.pop(host.name, None):
            log.warning("%r may still have our services: %s", host.name, problem)
    carry_out(site, work, result, dry_run, on_change)
    if not dry_run and not result.failures:
        shutil.rmtree(site.home, ignore_errors=True)
        former = [host for host in machines.values() if host not in site.cluster.hosts]
        if not purge and (holders := [host for host in former if facts[host.name].has_data]):
            site.remember(holders)
    return result


def carry_out(
    site: Site,
    work: dict[Host, list[Step]],
    result: DeployResult,
    dry_run: bool = False,
    on_change: OnChange = _quietly,
) -> None:
    def note(host: str, about: str) -> None:
        result.changes.setdefault(host, []).append(about)
        on_change(host, about)

    if dry_run:
        for host, steps in work.items():
            for step in steps:
                note(host.name, step.about)
    else:
        result.failures |= apply(site.paths, {site.shell(h): s for h, s in work.items()}, note)


def _provide_hop_brokers(
    site: Site,
    hops: Hops,
    checkup: Checkup,
    result: DeployResult,
    dry_run: bool,
    on_change: OnChange,
) -> dict[str, Broker]:
    """Gets Mosquitto for them, and returns those that can run. A host without one still serves."""
    facts = checkup.facts
    fit = {
        host: broker
        for host, broker in hops.ours.items()
        if host not in result.failures and not hop_host_problem(facts[host], broker.url)
    }
    work = {site.cluster.host(h): changes.to_get_mosquitto(site.paths, facts[h]) for h in fit}
    fetched = DeployResult(result.changes)
    carry_out(site, work, fetched, dry_run, on_change)
    for host in fit.keys() - fetched.failures.keys():
        if work[site.cluster.host(host)]:
            facts[host].programs["mosquitto"] = True
    found = [(host, str(each)) for host, own in checkup.detours.items() for each in own]
    for host, why in (*found, *fetched.failures.items()):
        log.warning("%r: %s. Until then, that data goes by the basestation's broker", host, why)
    return {host: broker for host, broker in fit.items() if host not in fetched.failures}


def _work(
    blueprint: Blueprint, checkup: Checkup, choice: LogChoice, result: DeployResult
) -> dict[Host, list[Step]]:
    work = {}
    for host in blueprint.cluster.hosts:
        if host.name in result.failures:
            continue
        facts = checkup.facts[host.name]
        try:
            services = list(blueprint.services(host, facts))
        except NoWheel as error:
            result.failures[host.name] = str(error)
            continue
        is_taken = choice.is_new and facts.last_rounds.get(choice.folder)
        ends = host.name == blueprint.placement.basestation and is_taken
        work[host] = changes.to_run(
            blueprint.paths, services, facts, choice.folder if ends else None
        )
    return work


def _leaving(
    site: Site, former: list[Host], checkup: Checkup, lingering: Collection[str]
) -> tuple[dict[Host, list[Step]], list[Host]]:
    """The steps for the former hosts that can be cleared now, and those to forget after that.

    One that keeps a log or a spool is remembered, so that `fetch` and `down --purge` find it.
    """
    # A former host may be a present one by another name, which only its facts can tell.
    if len(checkup.facts) < len(site.cluster.hosts):
        return {}, []
    surveys, present = site.survey(former), {facts.boot_id for facts in checkup.facts.values()}
    for name, problem in unreached(surveys).items():
        log.warning("%r may still have our services or spools: %s", name, problem)
    facts = reached(surveys)
    seen = {host: facts[host.name] for host in former if host.name in facts}
    gone = {host: each for host, each in seen.items() if each.boot_id not in present}
    work, bare = {}, [host for host in seen if host not in gone]
    for host, own in gone.items():
        kept = [service for service, node in own.nodes.items() if node in lingering]
        if kept:
            work[host] = changes.to_keep_only(site.paths, own, kept)
        else:
            work[host] = changes.to_remove(site.paths, own, purge=False)
        if not (kept or own.has_data):
            bare.append(host)
    return work, bare


@contextlib.contextmanager
def _scratch_copy(site: Site) -> Iterator[Site]:
    """A site whose new keys and memories are thrown away."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, site.home.name)
        if site.home.exists():
            shutil.copytree(site.home, home)
        yield replace(site, home=home)
