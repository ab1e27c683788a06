"""Where a deployment lives on a host. No path or unit holds users' text, but for a checked name."""

UNITS = "/etc/systemd/system"
BROKER, BASE = "broker", "base"
SETTINGS_ROOT = "/etc/rootward"
# The link to the log that the basestation writes.
CURRENT = "current"


class HostPaths:
    """A service is `BROKER`, `BASE` or a node's token."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.programs = f"/opt/rootward/{name}"
        self.mosquitto = f"{self.programs}/mosquitto"
        # Closed to all but root. Each service is shown its own folder in it.
        self.settings = f"{SETTINGS_ROOT}/{name}"
        # The archive of the step that is under way.
        self.upload = f"{self.settings}/upload.tar"
        # For each service, the digest of all that it was last started with.
        self.stamps = f"{self.settings}/started"
        # Where systemd keeps the state of services with dynamic users, and its links to that.
        self.state = f"/var/lib/private/rootward/{name}"
        self.state_links = f"/var/lib/rootward/{name}"
        # Holds a run folder for each log, and the link `current`.
        self.logs = f"{self.state}/{BASE}"
        # Belongs to the broker's user, while the broker runs.
        self.broker_runtime = f"/run/rootward-{name}.{BROKER}"
        # A name has no dot, so no other deployment's units begin like this.
        self.unit_prefix = f"rootward-{name}."

    def unit(self, service: str) -> str:
        return f"{self.unit_prefix}{service}.service"

    def folder(self, service: str) -> str:
        return f"{self.settings}/{service}"

    def secret(self, service: str, name: str) -> str:
        """Where the running service finds its copy of a file that only root may read."""
        return f"/run/credentials/{self.unit(service)}/{name}"
