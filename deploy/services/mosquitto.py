"""Our own instance of Mosquitto: its settings, who may do what, and where it comes from."""

import hashlib
from collections.abc import Iterable, Mapping

from deploy.hosts.paths import BROKER, HostPaths
from node_agent.model.names import token
from node_agent.protocol.topics import BASE, SAMPLES, Topics

# For each user, what it may do ("read" or "write") on which topics.
Rights = Mapping[str, list[tuple[str, str]]]

# A user has one connection at a time, so each `deploy watch` needs its own.
WATCHERS = tuple(f"watch.{number}" for number in range(1, 9))

# A certificate's name is both the user and the client id, so no client can take another's id.
_SETTINGS = """\
listener {port}
cafile {folder}/ca.crt
certfile {key}
keyfile {key}
require_certificate true
use_identity_as_username true
use_username_as_clientid true
allow_anonymous false
acl_file {runtime}/acl
max_packet_size {max_packet}
set_tcp_nodelay true
max_queued_messages 0
retain_available false
persistence false
sys_interval 0
log_dest stderr
log_timestamp false
"""

# The status with which a script asks to be run again, with an HTTP proxy for apt in `$proxy`.
NOT_FETCHED = 75
# Installing the package would start a system-wide broker and add a user, so it is only unpacked.
_UNPACK = """\
rm -rf {folder}; mkdir -p {folder}/work/lists/partial {folder}/work/debs/partial {folder}/lib
trap '[ -e {folder}/ready ] || rm -rf {folder}' EXIT
cd {folder}/work
apt="apt-get -qq -o Dir::State::lists=$PWD/lists -o Dir::Cache=$PWD -o Dir::Cache::archives=debs"
apt="$apt -o Debug::NoLocking=true -o APT::Sandbox::User=root"
apt="$apt -o Acquire::Languages=none -o Acquire::Retries=1 -o Acquire::http::Timeout=30"
apt="$apt ${{proxy:+-o Acquire::http::Proxy=$proxy -o Acquire::http::Pipeline-Depth=0}}"
$apt update && $apt install -y --download-only --reinstall --no-install-recommends mosquitto || {{
    echo "apt cannot fetch Mosquitto, by itself or through the workstation: give either of them" \\
        "the internet once, or install mosquitto on this host" >&2
    exit {not_fetched}
}}
for deb in debs/*.deb; do dpkg-deb --extract "$deb" root; done
find root -name 'lib*.so*' -exec cp -P -t ../lib {{}} +
cp root/usr/sbin/mosquitto ..
cd ..; rm -rf work
LD_LIBRARY_PATH=lib ./mosquitto -h | grep -q version
sync -f .; touch ready
"""


def settings(paths: HostPaths, port: int, max_packet: int) -> str:
    return _SETTINGS.format(
        port=port,
        folder=paths.folder(BROKER),
        key=paths.secret(BROKER, "identity.pem"),
        runtime=paths.broker_runtime,
        max_packet=max_packet,
    )


def own_acl(paths: HostPaths) -> list[str]:
    """Directives that give the broker a private copy of its ACL.

    Newer Mosquitto wants that file to belong to its own user and group, which exist only while the
    service runs.
    """
    runtime = paths.broker_runtime
    return [
        f"RuntimeDirectory={runtime.removeprefix('/run/')}",
        f"ExecStartPre=install -m 600 {paths.folder(BROKER)}/acl {runtime}/acl",
    ]


def unpack_script(paths: HostPaths) -> str:
    return _UNPACK.format(folder=paths.mosquitto, not_fetched=NOT_FETCHED)


def user_of(address: str, host: str) -> str:
    """A credential is for one host: when its node moves, the copy left behind opens nothing."""
    return f"{address}.{hashlib.sha256(host.encode()).hexdigest()[:8]}"


def reader_user(reader: str) -> str:
    return f"reader.{reader}"


def round_rights(
    topics: Topics, root: str, base_host: str, agents: Mapping[str, str], readers: Iterable[str]
) -> Rights:
    """A node may write to anyone, which adoption needs, but only under its own name."""

    def of_node(node: str) -> list[tuple[str, str]]:
        reads = [("read", topic) for topic in topics.filters(token(node))]
        return [*reads, ("write", topics.to("+", token(node)))]

    reports = f"{topics.results}/#", f"{topics.late}/#", topics.status
    writes = [("write", topic) for topic in (topics.to("+", BASE), topics.everyone, *reports)]
    rights = {user_of(BASE, base_host): [*of_node(root), ("read", topics.to(BASE, "+")), *writes]}
    # A starting basestation asks for the status as a watcher does, to find a rival.
    asks = ("write", topics.watch)
    rights[user_of(BASE, base_host)] += [asks, ("read", topics.watch), ("read", topics.status)]
    rights |= {user_of(token(node), host): of_node(node) for node, host in agents.items()}
    for user in (*WATCHERS, *map(reader_user, readers)):
        rights[user] = [*(("read", topic) for topic in reports), asks]
    # Only the workstation has this credential.
    rights[SAMPLES] = [("write", topics.to("+", SAMPLES)), ("read", topics.to(SAMPLES, "+"))]
    return rights


def hop_rights(topics: Topics, root: str, base_host: str, agents: Mapping[str, str]) -> Rights:
    """Every node is admitted, so adoption works and another tree of the same nodes needs no change.

    Nothing of the basestation's own, such as an assignment or a result, passes a hop broker.
    """
    users = {user_of(token(node), host): token(node) for node, host in agents.items()}
    return {
        user: [("read", topics.hop(node, "+")), ("write", topics.hop("+", node))]
        for user, node in (users | {user_of(BASE, base_host): token(root)}).items()
    }


def acl(rights: Rights) -> str:
    lines = []
    for user, allowed in sorted(rights.items()):
        lines.append(f"user {user}")
        lines += [f"topic {access} {topic}" for access, topic in allowed]
    return "\n".join(lines) + "\n"
