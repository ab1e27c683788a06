"""A deployment's certificate authority, and the certificates that it has signed."""

import hashlib
import ipaddress
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from deploy.hosts.hosts_file import is_ip

# A Pi has no clock of its own, and may believe any date. Access ends through the broker's ACL.
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
_PEM = serialization.Encoding.PEM


class CertificateAuthority:
    """Gives the same bytes each time. A key and its certificate share a file, so always match."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder / "authority.pem"
        if not path.exists():
            write_private(path, _new_authority())
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key, self._certificate = key, x509.load_pem_x509_certificate(path.read_bytes())
        self.ca_file = folder / "ca.crt"
        write_private(self.ca_file, self._certificate.public_bytes(_PEM))

    def client(self, user: str) -> Path:
        return self._issue(user, user, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])])

    def server(self, addresses: list[str]) -> Path:
        names = [
            x509.IPAddress(ipaddress.ip_address(each)) if is_ip(each) else x509.DNSName(each)
            for each in addresses
        ]
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        file = f"broker-{hashlib.sha256(repr(addresses).encode()).hexdigest()[:12]}"
        # Without a DNS name, OpenSSL matches the subject, so that must be no host's name.
        return self._issue(file, "Rootward broker", [usage, x509.SubjectAlternativeName(names)])

    def _issue(self, file: str, subject: str, extensions: list[x509.ExtensionType]) -> Path:
        # Certificates are filed by authority, so none outlives the key that signed it.
        path = self._folder / f"{self._certificate.serial_number:x}"[:8] / f"{file}.pem"
        if not path.exists():
            key = ec.generate_private_key(ec.SECP256R1())
            signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
            draft = _draft(_name(subject), self._certificate.subject, key, authority=False)
            for extension in (signer, *extensions):
                draft = draft.add_extension(extension, critical=False)
            write_private(path, _as_pem(key, draft.sign(self._key, hashes.SHA256())))
        return path


def write_private(path: Path, data: bytes) -> None:
    """The file is never readable by others, nor seen half written."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
    Path(draft).replace(path)


def _new_authority() -> bytes:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name("Rootward deployment")
    return _as_pem(key, _draft(name, name, key, authority=True).sign(key, hashes.SHA256()))


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=authority,
        crl_sign=authority,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(_ALWAYS[0])
        .not_valid_after(_ALWAYS[1])
        .add_extension(x509.BasicConstraints(authority, 0 if authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _as_pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(_PEM) + private
