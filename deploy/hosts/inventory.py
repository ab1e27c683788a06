"""The user's hosts, from an Ansible inventory."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from deploy.hosts.hosts_file import Cluster, Host, make_cluster, make_host
from node_agent.errors import BadInput

_SETTINGS = ("broker_port", "hop_brokers", "requires", "system_packages", "readers")
_SSH_OPTIONS = {
    "-l": ("ansible_user", "ansible_ssh_user"),
    "-i": ("ansible_ssh_private_key_file", "ansible_private_key_file"),
}
_SWITCHES = ("rootward_system_packages", "rootward_pure_python", "rootward_hop_brokers")
# The spellings that Ansible itself takes for a boolean.
_TRUTH = dict.fromkeys(("true", "yes", "on", "y", "t", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "off", "n", "f", "0"), False)
_SSH_WORDS = ("ansible_ssh_common_args", "ansible_ssh_extra_args")


def read_inventory(path: Path) -> Cluster:
    program = shutil.which("ansible-inventory")
    if program is None:
        raise BadInput(
            f"{path} is not a .toml file, and reading it as an Ansible inventory needs "
            "ansible-inventory; install ansible-core, or list the hosts in a .toml file"
        )
    done = subprocess.run(
        [program, f"--inventory={path.absolute()}", "--list"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        # Without this, a file that cannot be parsed counts as one with no hosts.
        env=os.environ | {"ANSIBLE_INVENTORY_UNPARSED_FAILED": "true", "PYTHONWARNINGS": "ignore"},
    )
    if done.returncode:
        raise BadInput(f"{path}: ansible-inventory says: {' '.join(done.stderr.split())[:400]}")
    listing = json.loads(done.stdout, object_hook=lambda each: each.get("__ansible_unsafe", each))
    return from_listing(path, listing)


def from_listing(path: Path, listing: dict[str, Any]) -> Cluster:
    """A group named `rootward` limits the hosts to its own."""
    variables = {
        host: {key: _typed(key, value) for key, value in own.items()}
        for host, own in listing.get("_meta", {}).get("hostvars", {}).items()
    }
    names = _members(listing, "rootward" if "rootward" in listing else "all")
    settings: dict[str, Any] = {}
    for role in ("basestation", "broker"):
        if chosen := _members(listing, f"rootward_{role}"):
            if len(chosen) > 1:
                raise BadInput(f"{path}: rootward_{role} has {len(chosen)} hosts; keep one")
            settings[role] = chosen[0]
            names += [] if chosen[0] in names else chosen
    for name in reversed(names):
        own = variables.get(name, {})
        settings |= {key: own[f"rootward_{key}"] for key in _SETTINGS if f"rootward_{key}" in own}
    return make_cluster(path, [_host(path, n, variables.get(n, {})) for n in names], settings)


def _typed(key: str, value: Any) -> Any:
    """An INI inventory gives as text whatever is not a Python literal."""
    if key in _SWITCHES:
        return _TRUTH.get(str(value).lower(), value)
    if key == "rootward_broker_port" and str(value).isdecimal():
        return int(value)
    if key in ("rootward_requires", "rootward_readers") and isinstance(value, str):
        # A comma also joins the bounds of one requirement, as in `a>=1,<2`, and its extras.
        items = re.split(r",(?!\s*[<>=!~])(?![^\[]*\])", re.sub(r"^\[(.*)\]$", r"\1", value))
        return [item.strip() for item in items if item.strip()]
    return value


def _members(listing: dict[str, Any], group: str) -> list[str]:
    entry = listing.get(group, {})
    below = (name for child in entry.get("children", ()) for name in _members(listing, child))
    return list(dict.fromkeys([*entry.get("hosts", ()), *below]))


def _host(path: Path, name: str, variables: dict[str, Any]) -> Host:
    def first(*keys: str) -> Any:
        key = next((key for key in keys if key in variables), "")
        if "{{" in str(variables.get(key)) or isinstance(variables.get(key), dict):
            raise BadInput(f"{path}: {key} of {name!r} is a template or a secret; write it out")
        return variables.get(key)

    options: list[str] = []
    for flag, keys in _SSH_OPTIONS.items():
        options += [] if (value := first(*keys)) is None else [flag, str(value)]
    try:
        options += [word for key in _SSH_WORDS for word in shlex.split(first(key) or "")]
    except ValueError as error:
        raise BadInput(f"{path}: the SSH arguments of {name!r}: {error}; mend them") from None
    port, nodes = first("ansible_port", "ansible_ssh_port"), first("rootward_nodes")
    if isinstance(nodes, str | int):
        nodes = [node.strip() for node in str(nodes).split(",") if node.strip()]
    entry = {
        "ssh": first("ansible_host", "ansible_ssh_host"),
        "port": int(port) if str(port).isdecimal() else port,
        "nodes": nodes,
        "address": first("rootward_address"),
        "pure_python": first("rootward_pure_python"),
    }
    given = {key: value for key, value in entry.items() if value is not None}
    return make_host(path, name, given, tuple(options))
