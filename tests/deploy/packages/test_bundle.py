import subprocess
import sys
import zipfile

import pytest

import node_agent
from deploy.packages import wheels
from deploy.packages.bundle import Bundler
from deploy.packages.resolver import NoWheel, Resolver, Target
from deploy.packages.wheels import Wheel
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec
from node_agent.reducers.catalog import BUILT_INS, requirements

AGENT = {"rootward-node-agent", "aiomqtt", "paho-mqtt", "msgpack"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def index(tmp_path, monkeypatch):
    """All that pip can find."""
    (folder := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


@pytest.fixture
def no_notice_of_newer(monkeypatch):
    """The search for a newer release starts pip once more for each library."""
    monkeypatch.setattr(Resolver, "_note_newer", lambda *_: None)


def projects(bundle):
    return {wheel.project for wheel in bundle.wheels}


def install(bundle, target, folder):
    """pip accepts the wheels for that machine, and finds in them all that they depend on."""
    folder.mkdir()
    for wheel in bundle.wheels:
        (folder / wheel.file).write_bytes(wheel.data)
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--no-compile"]
    pip += ["--quiet", "--no-warn-conflicts"]
    into = f"--target={folder / 'site'}"
    subprocess.run([*pip, into, *target.pip_flags, *folder.glob("*.whl")], check=True)
    return folder / "site"


def test_a_32_bit_bundle_needs_no_internet_and_runs_alone(index, tmp_path):
    target, bundler = Target("armv7l"), Bundler([])
    assert projects(bundler.for_agent(target)) == AGENT
    site = install(
        bundler.for_basestation(target, ["prometheus-client"]), target, tmp_path / "host"
    )
    script = (
        "from basestation.outputs import home_assistant, influxdb, prometheus; "
        "import basestation.rounds.__main__, node_agent.__main__, msgpack; print(msgpack.Packer)"
    )
    said = subprocess.check_output([sys.executable, "-S", "-E", "-c", script], cwd=site, text=True)
    assert "fallback" in said


def test_without_an_index_a_64_bit_host_gets_pure_python(index, caplog, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    assert projects(Bundler([]).for_agent(Target("aarch64"))) == AGENT
    assert "get pure Python" in caplog.text


def test_wheels_are_reproducible(tmp_path):
    wheel = wheels.of_package(node_agent)
    assert wheel == wheels.of_package(node_agent)
    (tmp_path / wheel.file).write_bytes(wheel.data)
    with zipfile.ZipFile(tmp_path / wheel.file) as archive:
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}


@pytest.mark.usefixtures("no_notice_of_newer")
def test_a_compiled_library_comes_from_the_host_where_it_has_no_wheel(index):
    metadata = b"Metadata-Version: 2.1\nName: outer\nVersion: 1\nRequires-Dist: inner>=2\n"
    outer = wheels.build("outer", "1", {"outer-1.dist-info/METADATA": metadata})
    inner = Wheel(
        "inner-2-cp311-cp311-manylinux2014_aarch64.whl", wheels.build("inner", "2", {}).data
    )
    for wheel in (outer, inner):
        (index / wheel.file).write_bytes(wheel.data)
    bundler = Bundler(["outer"])
    assert projects(bundler.for_agent(Target("aarch64", pure_python=True))) > {"outer", "inner"}
    with pytest.raises(NoWheel, match=r"inner>=2 for armv7l.*system_packages"):
        bundler.for_agent(Target("armv7l", provided=(("inner", "1"),)))
    provided = Target("armv7l", provided=(("Inner", "2.1"),))
    assert projects(bundler.for_agent(provided)) == AGENT | {"outer"}
    (index / outer.file).unlink()
    assert Bundler(["outer"]).for_agent(provided) == bundler.for_agent(provided)


@pytest.mark.usefixtures("no_notice_of_newer")
def test_only_the_basestation_gets_the_libraries_of_earlier_jobs(index, caplog):
    for name, version in ("gone", "1"), ("kept", "1"), ("kept", "2"):
        publish(index, name, version)
    target, bundler = Target("armv7l"), Bundler(["kept>=2"])
    bundle = bundler.for_basestation(target, earlier=["kept<2", "gone"])
    assert projects(bundle) - projects(bundler.for_basestation(target)) == {"gone"}
    assert projects(bundler.for_agent(target)) == AGENT | {"kept"}
    assert "an earlier job loses" in caplog.text and "kept<2" in caplog.text


def publish(index, name, version, *needs, platform=None):
    lines = "".join(f"Requires-Dist: {need}\n" for need in needs)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{lines}"
    wheel = wheels.build(name, version, {f"{name}-{version}.dist-info/METADATA": metadata.encode()})
    file = wheel.file.replace("any", f"manylinux2014_{platform}") if platform else wheel.file
    (index / file).write_bytes(wheel.data)


def libraries(requires, architecture="armv7l", **target):
    bundle = Bundler(requires).for_agent(Target(architecture, pure_python=True, **target))
    return {w.project: str(w.version) for w in bundle.wheels if w.project not in AGENT}


@pytest.mark.usefixtures("no_notice_of_newer")
def test_markers_are_those_of_the_host(index):
    publish(
        index,
        "outer",
        "1",
        "shim; python_full_version >= '3.99.2' and platform_machine == 'armv7l'",
        "absent; python_version < '3.99' or platform_machine != 'armv7l'",
        "plot; extra == 'plot' and sys_platform == 'linux'",
        "absent; extra == 'test'",
    )
    publish(index, "shim", "1")
    publish(index, "plot", "1")
    requires = ["outer[plot]; python_version == '3.99'", "absent; python_version < '3.99'"]
    assert libraries(requires, python=(3, 99, 2)).keys() == {"outer", "shim", "plot"}


@pytest.mark.usefixtures("no_notice_of_newer")
def test_a_dependency_without_a_wheel_does_not_bring_an_old_release(index):
    publish(index, "board", "1")
    publish(index, "board", "2", "ipc")
    publish(index, "ipc", "1", platform="aarch64")
    with pytest.raises(NoWheel, match=r"ipc for armv7l.*board 2 needs.*python3-ipc"):
        libraries(["board"])
    assert libraries(["board"], provided=(("ipc", "1"),)) == {"board": "2"}


def test_a_newer_release_without_a_wheel_is_named(index, caplog):
    publish(index, "board", "1")
    (index / "board-2.tar.gz").touch()
    assert libraries(["board"]) == {"board": "1"}
    assert "get board 1, since pip gives no wheel of 2" in caplog.text


@pytest.mark.usefixtures("no_notice_of_newer")
def test_a_later_bound_changes_an_earlier_choice(index):
    publish(index, "first", "1")
    publish(index, "first", "2")
    publish(index, "second", "1", "first<2")
    assert libraries(["first", "second"]) == {"first": "1", "second": "1"}


@pytest.mark.usefixtures("no_notice_of_newer")
def test_the_hosts_own_compiled_library_is_not_hidden(index):
    publish(index, "arrays", "2", platform="aarch64")
    publish(index, "sketch", "1", "arrays")
    publish(index, "solver", "1", "arrays>=2")
    host = {"architecture": "aarch64", "provided": (("arrays", "1.24"), ("odd", "1-ubuntu+x y"))}
    assert libraries(["arrays", "sketch"], **host) == {"sketch": "1"}
    with pytest.raises(NoWheel, match=r"solver 1 needs, would hide the host's own 1\.24"):
        libraries(["solver"], **host)
    assert libraries(["solver", "arrays==2"], **host) == {"solver": "1", "arrays": "2"}


def test_a_requirement_is_never_an_option():
    with pytest.raises(BadInput, match="requires cannot hold"):
        Bundler(["--index-url=x"])


@pytest.mark.standins
@pytest.mark.parametrize("architecture", ["aarch64", "armv7l", "armv6l"])
@pytest.mark.parametrize("python", [(3, 11), (3, 13)])
def test_every_built_in_reducer_resolves(architecture, python, tmp_path):
    """On 32 bits, NumPy is the one from apt."""
    bundler = Bundler(r for name in BUILT_INS for r in requirements(ReducerSpec(name, {})))
    wide = architecture == "aarch64"
    target = Target(architecture, python, provided=() if wide else (("numpy", "1.24.2"),))
    bundle = bundler.for_agent(target)
    assert projects(bundle) >= AGENT | {"ddsketch", "hyperloglog"}
    assert projects(bundle) & {"uvloop", "numpy"} == ({"uvloop", "numpy"} if wide else set())
    apt = () if wide else (wheels.build("numpy", "1.24.2", {}),)
    install(type(bundle)((*bundle.wheels, *apt)), target, tmp_path / "host")
