"""Each way for TLS with a real Mosquitto to fail is named."""

import ssl
import sys
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import check_broker


@pytest.fixture
def issue(tmp_path):
    """Writes NAME.pem, with a key and a certificate that is valid for the days given."""
    keys, pem = {}, serialization.Encoding.PEM

    def issue(name, by="ca", days=(-1, 1), key_usage=True):
        key = keys[name] = ec.generate_private_key(ec.SECP256R1())
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, by))
        start, end = (datetime.now(UTC) + timedelta(each) for each in days)
        draft = x509.CertificateBuilder(issuer, subject, key.public_key(), len(keys), start, end)
        for extension in (
            x509.SubjectAlternativeName([x509.DNSName("localhost")]),
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[by].public_key()),
        ):
            draft = draft.add_extension(extension, False)
        draft = draft.add_extension(x509.BasicConstraints(name == by, None), True)
        if name == by and key_usage:
            draft = draft.add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), True)
        secret = key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        path = tmp_path / f"{name}.pem"
        path.write_bytes(secret + draft.sign(keys[by], hashes.SHA256()).public_bytes(pem))
        return str(path)

    return issue


def serve(mosquitto, ca, server, *more):
    return mosquitto(f"cafile {ca}", f"certfile {server}", f"keyfile {server}", *more).port


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_a_refused_client_certificate(mosquitto, issue, version):
    ca, _ = issue("ca"), issue("other", by="other")
    port = serve(mosquitto, ca, issue("server"), "require_certificate true")

    async def connect(certificate):
        broker = Broker("localhost", port, True, ca_file=ca, cert_file=certificate)
        broker.tls_context.maximum_version = version
        await check_broker(broker, "me")

    await connect(issue("good"))
    for certificate, said in (
        (None, "wants a client certificate.* give cert_file"),
        (issue("stranger", by="other"), r"refused our client certificate \(unknown ca"),
        (issue("old", days=(-2, -1)), r"refused our client certificate \(certificate expired"),
        (issue("early", days=(1, 2)), "refused our client certificate.*clock"),
    ):
        with pytest.raises(BadInput, match=said):
            await connect(certificate)


@pytest.mark.parametrize(("days", "said"), [((1, 2), "not yet valid"), ((-2, -1), "has expired")])
async def test_a_clock_outside_the_certificates_dates(mosquitto, issue, days, said):
    ca = issue("ca")
    port = serve(mosquitto, ca, issue("server", days=days))
    with pytest.raises(BadInput, match=f"{said} by this host's clock"):
        await check_broker(Broker("localhost", port, True, ca_file=ca), "me")


async def test_a_ca_that_strict_checks_reject(mosquitto, issue):
    ca = issue("ca", key_usage=False)
    broker = Broker("localhost", serve(mosquitto, ca, issue("server")), True, ca_file=ca)
    if sys.version_info < (3, 13):
        broker.tls_context.verify_flags |= ssl.VERIFY_X509_STRICT
    with pytest.raises(BadInput, match=r"strict checks of Python 3\.13.*key usage"):
        await check_broker(broker, "me")


async def test_a_wrong_ca_host_or_scheme(mosquitto, issue):
    ca, other = issue("ca"), issue("other", by="other")
    port = serve(mosquitto, ca, issue("server"))
    for broker, said in (
        (Broker("localhost", port, True, ca_file=other), "check ca_file"),
        (Broker("127.0.0.1", port, True, ca_file=ca), "names this host"),
        (Broker("localhost", port), "mqtts://"),
        (Broker("localhost", mosquitto().port, True, ca_file=ca), "wants mqtt://"),
    ):
        with pytest.raises(BadInput, match=said):
            await check_broker(broker, "me")
