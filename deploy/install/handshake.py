"""Runs on a host: connects to the broker as an agent would there, and says what stops it.

It keeps to the standard library, since nothing of ours is installed yet. Keys stay in memory.
"""

import os
import socket
import ssl
import sys
import time
from typing import Any

_TIMEOUT_S = 10
# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _OTHER_NAME = 9, 10, (62, 64)
_CONNACK, _LOGIN_REFUSED = 0x20, (4, 5)


def obstacle(way: dict[str, Any]) -> tuple[str, str] | None:
    """A cause and its fix. `way` has the broker's fields, with the text of each PEM file."""
    try:
        context = _context(way) if way["tls"] else None
    except ssl.SSLError as error:
        return f"this host cannot load the PEM files ({error})", "give files without a passphrase"
    try:
        connection = _connect(way, context)
    except ssl.SSLCertVerificationError as error:
        assert context is not None
        return _distrust(error, way, context)
    except OSError as error:
        if "ALERT" in str(error) and "PROTOCOL_VERSION" not in str(error):
            return _refusal(way, error)
        return f"the handshake failed ({error})", "check whether it wants mqtt:// or mqtts://"
    with connection:
        try:
            connection.sendall(_connect_packet(way))
            with connection.makefile("rb") as stream:
                answer = stream.read(4)
        except TimeoutError:
            return "it does not answer", "check that an MQTT broker has that port"
        except OSError as error:
            return _refusal(way, error)
    if len(answer) < 4:
        return _refusal(way, "it hung up")
    if answer[0] != _CONNACK:
        return "it does not speak MQTT", "check the port, and whether it wants mqtts://"
    if answer[3] in _LOGIN_REFUSED:
        return "it refuses the login", "check username, password_file and the broker's ACL"
    return (f"it answers with MQTT code {answer[3]}", "see its log") if answer[3] else None


def _context(way: dict[str, Any]) -> ssl.SSLContext:
    ca, identity = (os.fdopen(os.memfd_create(name), "w") for name in ("ca", "identity"))
    with ca, identity:
        print(way["ca"], file=ca, flush=True)
        print(way["identity"], file=identity, flush=True)
        ca_file = f"/proc/self/fd/{ca.fileno()}" if way["ca"] else None
        context = ssl.create_default_context(cafile=ca_file)
        if way["identity"]:
            context.load_cert_chain(f"/proc/self/fd/{identity.fileno()}", password="")
    return context


def _connect(way: dict[str, Any], context: ssl.SSLContext | None) -> socket.socket:
    plain = socket.create_connection((way["host"], way["port"]), _TIMEOUT_S)
    return context.wrap_socket(plain, server_hostname=way["host"]) if context else plain


def _distrust(
    error: ssl.SSLCertVerificationError, way: dict[str, Any], context: ssl.SSLContext
) -> tuple[str, str]:
    clock = time.strftime("this host's clock says %Y-%m-%d %H:%M UTC", time.gmtime())
    if error.verify_code == _NOT_YET_VALID:
        fix = "set the clock, and give the host a time server that it can reach at boot"
        return f"its certificate is not valid yet, and {clock}", fix
    if error.verify_code == _EXPIRED:
        return f"its certificate has expired, and {clock}", "renew it, or set the clock"
    if error.verify_code in _OTHER_NAME:
        return f"its certificate is not for {way['host']}", "use a name that the certificate has"
    if context.verify_flags & ssl.VERIFY_X509_STRICT:
        # Only to tell the causes apart: nothing is sent on this connection.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        try:
            _connect(way, context).close()
        except ssl.SSLCertVerificationError as other:
            return _distrust(other, way, context)
        except OSError:
            pass
        python = "Python {}.{}".format(*sys.version_info)
        return (
            f"the strict mode of {python} rejects its certificates ({error.verify_message})",
            "issue them again as RFC 5280 asks: the CA needs keyUsage = keyCertSign and critical "
            "basicConstraints, and the broker's certificate an authorityKeyIdentifier",
        )
    fix = "give the certificate of the authority that signed it as ca_file"
    return f"its certificate is not trusted ({error.verify_message})", fix


def _refusal(way: dict[str, Any], sign: object) -> tuple[str, str]:
    """In TLS 1.3 a broker judges the client's certificate after the client's handshake is over."""
    if not way["tls"]:
        return f"it does not take plain MQTT ({sign})", "check whether it wants mqtts://"
    if way["identity"]:
        fix = "give a cert_file that is in date, and signed by an authority that the broker trusts"
        return f"it refuses the client certificate ({sign})", fix
    return f"it seems to want a client certificate ({sign})", "give cert_file and key_file"


def _connect_packet(way: dict[str, Any]) -> bytes:
    """MQTT 3.1.1's CONNECT, for a clean session."""

    def field(text: str) -> bytes:
        return len(text.encode()).to_bytes(2, "big") + text.encode()

    flags = 0x02 | 0x80 * bool(way["username"]) | 0x40 * bool(way["password"])
    texts = f"check-{os.urandom(4).hex()}", way["username"], way["password"]
    body = field("MQTT") + bytes([4, flags, 0, 30]) + b"".join(map(field, filter(None, texts)))
    header, left = bytearray([0x10]), len(body)
    while left:
        left, digit = divmod(left, 128)
        header.append(digit | 0x80 * bool(left))
    return bytes(header) + body
