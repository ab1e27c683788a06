import socket
from collections import Counter

import pytest

from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario
from deploy.hosts.hosts_file import Host
from deploy.hosts.inventory import from_listing
from deploy.hosts.placement import place
from deploy.hosts.site import load_cluster
from node_agent.errors import BadInput
from tests.support import REPOSITORY, rootward

EXAMPLES = REPOSITORY / "examples/cluster"


@pytest.fixture
def hosts(tmp_path):
    def read(text):
        (tmp_path / "hosts.toml").write_text(text, encoding="utf-8")
        return load_cluster(tmp_path / "hosts.toml")

    return read


def network(file=None, **flags):
    return load_inputs(load_scenario(file, **flags)).model.network


def test_a_host_is_a_target_or_a_table(hosts):
    cluster = hosts('\ufeff[hosts]\r\na = "pi@a"\r\nb = {port = 2222, nodes = [1, "x y"]}\r\n')
    assert cluster.hosts == (Host("a", "pi@a"), Host("b", "b", ("-p", "2222"), ("1", "x y")))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "names no host"),
        ('[host]\na = "a"', "did you mean 'hosts'"),
        ("[hosts]\na = {node = []}", "did you mean 'nodes'"),
        ("[hosts]\na = 7", "give its SSH target"),
        ('[hosts]\na = "-oProxyCommand=x"', "no SSH target"),
        ('[hosts]\na = "a; b"', "no SSH target"),
        ('[hosts]\na = "pi@a:22"', "port = 22"),
        ('[hosts]\npi.local = "pi@a"', "dots in quotes"),
        ("[hosts]\na = {port = 70000}", "from 1 to 65535"),
        ("[hosts]\na = {nodes = [1.10]}", "in quotes"),
        ('[hosts]\na = {address = "a\\nb"}', "give a name or an IP"),
        ('[hosts]\na = "a"\nbroker = "a"', "above [hosts]"),
        ('broker = "b"\n[hosts]\na = "a"', "no host 'b'"),
        ('broker_port = 883\n[hosts]\na = "a"', "above 1023"),
        ('readers = ["a\\nuser b"]\n[hosts]\na = "a"', "a reader cannot be"),
        ('ssh_config = "nowhere"\n[hosts]\na = "a"', "check ssh_config"),
    ],
)
def test_mistakes_are_named(hosts, text, said):
    with pytest.raises(BadInput) as error:
        hosts(text)
    assert said in str(error.value)


def test_a_missing_file_is_one_line(tmp_path):
    assert "--hosts" in rootward("deploy", "status", cwd=tmp_path, status=2).stderr


def test_four_hosts_share_a_hundred_nodes_and_another_tree_moves_none():
    cluster = load_cluster(EXAMPLES / "hosts.toml")
    placement = place(cluster, network(nodes=100))
    assert (placement.basestation, placement.broker) == ("pi1", "pi1")
    assert Counter(placement.agents.values()) == {"pi1": 24, "pi2": 25, "pi3": 25, "pi4": 25}
    assert place(cluster, network(nodes=101, seed=2)).agents.items() > placement.agents.items()


def test_a_node_runs_on_the_host_of_its_name():
    cluster = load_cluster(EXAMPLES / "hosts.toml")
    placement = place(cluster, network(EXAMPLES / "live.toml"), sensed=True)
    assert placement.basestation == "pi1"
    assert placement.agents == {"pi2": "pi2", "pi3": "pi3", "pi4": "pi4"}


def test_the_basestation_follows_the_root(hosts):
    placement = place(hosts("[hosts]\na = {}\nb = {nodes = [0, 2]}"), network(nodes=4))
    assert (placement.basestation, placement.agents) == ("b", {"1": "a", "2": "b", "3": "a"})


@pytest.mark.parametrize(
    ("text", "unplaced"),
    [
        ("[hosts]\na = {}", "'1', '2'"),
        ("[hosts]\n0 = {}\n1 = {}", "'2'"),
        ("[hosts]\n1 = {}\n2 = {}", "'0'"),
        ("[hosts]\ngateway = {}\n1 = {}\n2 = {}", None),
        ("[hosts]\na = {nodes = [0, 1, 2]}", None),
        ('basestation = "1"\n[hosts]\n1 = {}\n2 = {}', None),
    ],
)
def test_no_node_reads_the_sensor_of_a_host_that_was_not_given_for_it(hosts, text, unplaced):
    cluster, tree = hosts(text), network(nodes=3)
    if unplaced:
        with pytest.raises(BadInput, match=f"no host is given for {unplaced}, and"):
            place(cluster, tree, sensed=True)
    else:
        assert place(cluster, tree, sensed=True) == place(cluster, tree)


@pytest.mark.parametrize("command", ["check", "up"])
def test_a_live_node_without_a_host_is_refused_before_any_login(tmp_path, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f'pi1 = {{ ssh = "127.0.0.1", port = {closed.getsockname()[1]} }}'
        (tmp_path / "hosts.toml").write_text(f"[hosts]\n{host}")
        live = EXAMPLES / "live.toml", "--scheduler", "all"
        done = rootward("deploy", command, *live, cwd=tmp_path, status=2)
    assert "no host is given for 'pi2', 'pi3', 'pi4'" in done.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[hosts]\na = {nodes = [0, 1]}", "no host runs '2'"),
        ("[hosts]\na = {nodes = [9]}", "not a node"),
        ("[hosts]\na = {nodes = [1]}\nb = {nodes = [1]}", "on both"),
        ('basestation = "a"\n[hosts]\na = {}\nb = {nodes = [0]}', "inside the basestation"),
    ],
)
def test_impossible_placements_are_refused(hosts, text, said):
    cluster, tree = hosts(text), network(nodes=3)
    with pytest.raises(BadInput, match=said):
        place(cluster, tree)


def test_an_inventorys_groups_and_variables(tmp_path):
    variables = {
        "ansible_host": "a.invalid",
        "ansible_user": "pi",
        "ansible_port": "2222",
        "ansible_ssh_common_args": "-o 'ProxyJump=gate'",
        "rootward_nodes": 7,
        "rootward_broker_port": 9000,
    }
    listing = {
        "_meta": {"hostvars": {"a": variables}},
        "all": {"children": ["rootward", "web"]},
        "rootward": {"children": ["hall"], "hosts": ["b"]},
        "hall": {"hosts": ["a", "b"]},
        "web": {"hosts": ["c"]},
        "rootward_broker": {"hosts": ["a"]},
    }
    cluster = from_listing(tmp_path, listing)
    options = "-l", "pi", "-o", "ProxyJump=gate", "-p", "2222"
    assert cluster.hosts == (Host("b", "b"), Host("a", "a.invalid", options, ("7",)))
    assert (cluster.broker, cluster.broker_port) == ("a", 9000)
    variables["ansible_user"] = "{{ someone }}"
    with pytest.raises(BadInput, match="template"):
        from_listing(tmp_path, listing)


@pytest.mark.parametrize(
    ("text", "value"), [("true", True), ("Yes", True), (1, True), ("false", False), ("off", False)]
)
def test_an_ini_inventory_gives_its_values_as_text(tmp_path, text, value):
    variables = {
        "rootward_pure_python": text,
        "rootward_system_packages": text,
        "rootward_broker_port": "9000",
        "rootward_requires": "smbus2>=0.4,<1, board[a,b]",
        "rootward_readers": "[chart, alarm]",
    }
    listing = {"_meta": {"hostvars": {"a": variables}}, "all": {"hosts": ["a"]}}
    cluster = from_listing(tmp_path, listing)
    assert (cluster.system_packages, cluster.hosts[0].pure_python) == (value, value)
    assert cluster.requires == ("smbus2>=0.4,<1", "board[a,b]")
    assert (cluster.broker_port, cluster.readers) == (9000, ("chart", "alarm"))
    variables["rootward_pure_python"] = "perhaps"
    with pytest.raises(BadInput, match="true or false"):
        from_listing(tmp_path, listing)


def test_an_inventory_needs_ansible(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BadInput, match="install ansible-core"):
        load_cluster(EXAMPLES / "inventory.ini")
