"""The state of each host's services, and the last round."""

from dataclasses import dataclass

from basestation.runlog.logfile import Record
from deploy.hosts.paths import BASE, CURRENT
from deploy.hosts.site import Site, reached, unreached


@dataclass(frozen=True)
class ClusterStatus:
    """For each host that answered, its services' states; and the last round that was logged."""

    services: dict[str, dict[str, str]]
    failures: dict[str, str]
    record: Record | None

    @property
    def healthy(self) -> bool:
        states = {state for host in self.services.values() for state in host.values()}
        complete = self.record is None or self.record["status"] == "complete"
        has_base = any("basestation" in host for host in self.services.values())
        return has_base and complete and not self.failures and states <= {"running", "finished"}


def read_status(site: Site) -> ClusterStatus:
    surveys = site.survey()
    services, record = {}, None
    for host, facts in reached(surveys).items():
        services[host] = {facts.title_of(name): facts.state_of(name) for name in facts.services}
        if BASE in facts.services:
            record = facts.last_rounds.get(CURRENT)
    return ClusterStatus(services, unreached(surveys), record)


def describe(services: dict[str, str]) -> str:
    """One host's services in a line: agents that are well are only counted."""
    well = [
        name for name, state in services.items() if name.startswith("node ") and state == "running"
    ]
    parts = [f"{name} {state}" for name, state in services.items() if name not in well]
    parts += [f"{len(well)} agent{'s' * (len(well) != 1)} running"] if well else []
    return ", ".join(parts) or "nothing is deployed"
