"""What a host says of a real Mosquitto on loopback. This machine plays the host."""

import contextlib
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from cryptography import x509

from deploy.hosts import pki
from deploy.hosts.pki import CertificateAuthority
from deploy.install.check import try_broker
from emulator.broker import free_port
from node_agent.mqtt.broker import Broker
from tests.deploy.broker import mosquitto_on

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="hosts run Linux")

# Makes any Python verify as 3.13 does.
STRICT = b"""
import ssl
def strict(create=ssl.create_default_context, **how):
    context = create(**how)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
ssl.create_default_context = strict
"""


def said(broker):
    def run(command, script, root):
        return subprocess.run([sys.executable, "-IS"], input=STRICT + script, capture_output=True)

    problem = try_broker(SimpleNamespace(run=run), broker)
    return problem and str(problem)


@contextlib.contextmanager
def serving(folder, settings="require_certificate true\nuse_identity_as_username true"):
    keys, port = CertificateAuthority(folder), free_port()
    server = keys.server(["127.0.0.1"])
    tls = f"cafile {keys.ca_file}\ncertfile {server}\nkeyfile {server}"
    with mosquitto_on(port, folder, f"listener {port} 127.0.0.1\n{tls}\n{settings}"):
        yield Broker(
            "127.0.0.1", port, True, None, None, str(keys.ca_file), str(keys.client("sam"))
        )


@pytest.mark.parametrize("version", ["tlsv1.2", "tlsv1.3"])
def test_our_certificates_pass_and_each_mistake_is_named(tmp_path, version):
    stranger = CertificateAuthority(tmp_path / "stranger")
    settings = f"require_certificate true\nuse_identity_as_username true\ntls_version {version}"
    with serving(tmp_path, settings) as broker:
        assert said(broker) is None
        for change, cause in (
            ({"cert_file": str(stranger.client("sam"))}, "refuses the client certificate"),
            ({"cert_file": None}, "want a client certificate"),
            ({"ca_file": str(stranger.ca_file)}, "is not trusted"),
            ({"host": "localhost"}, "is not for localhost"),
            ({"tls": False}, "wants mqtts://"),
        ):
            assert cause in said(replace(broker, **change))


def test_a_long_login_is_sent_whole_and_never_shown(tmp_path):
    login = {"username": "säm", "password": "'\\hunter2" * 30}
    with serving(tmp_path, "allow_anonymous true") as broker:
        assert said(replace(broker, **login)) is None
    with serving(tmp_path, "allow_anonymous false") as broker:
        problem = said(replace(broker, **login))
    assert "refuses the login" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(("year", "cause"), [(2900, "is not valid yet"), (2000, "has expired")])
def test_a_certificate_out_of_date_comes_with_the_hosts_clock(tmp_path, monkeypatch, year, cause):
    monkeypatch.setattr(pki, "_ALWAYS", [datetime(y, 1, 1, tzinfo=UTC) for y in (year, year + 1)])
    with serving(tmp_path) as broker:
        assert f"{cause}, and this host's clock says" in said(broker)


def test_an_authority_without_key_usage_is_blamed_on_strict_mode(tmp_path, monkeypatch):
    add = x509.CertificateBuilder.add_extension

    def but_usage(draft, extension, critical):
        return draft if isinstance(extension, x509.KeyUsage) else add(draft, extension, critical)

    monkeypatch.setattr(x509.CertificateBuilder, "add_extension", but_usage)
    with serving(tmp_path) as broker:
        assert "the strict mode of Python" in said(broker)
