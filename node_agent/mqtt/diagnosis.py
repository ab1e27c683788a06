"""Why a broker could not be used, and what to do about it."""

import ssl
import time

import aiomqtt

from node_agent.mqtt.broker import Broker
from node_agent.mqtt.connection import HungUp

# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _STRICT_CHECKS = 9, 10, range(78, 95)
# paho gives MQTT 5's number for the return code "identifier rejected".
_IDENTIFIER_REJECTED = 133

_CLIENT_CERTIFICATE = (
    "check that cert_file is signed by a CA that the broker trusts, and is valid by its clock"
)


def may_want_shorter_keepalive(error: BaseException) -> bool:
    """MQTT 3.1.1 has no code for that, so Mosquitto says that it rejects the identifier."""
    return isinstance(error, aiomqtt.MqttCodeError) and error.rc == _IDENTIFIER_REJECTED


def explain(broker: Broker, error: Exception) -> str:
    return f"cannot use the broker at {broker.url}: {_cause_and_fix(broker, error)}"


def _cause_and_fix(broker: Broker, error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return _distrusted(broker, error)
    if isinstance(error, ssl.SSLError) and (refusal := _refusal(broker, error)):
        return refusal
    if broker.tls and isinstance(error, HungUp | ssl.SSLEOFError | ConnectionResetError):
        fix = _CLIENT_CERTIFICATE if broker.cert_file else "if it wants one, give cert_file"
        return (
            "it closed the connection, as a broker does that wants mqtt://, is full, "
            f"or refuses a client for its certificate; {fix}"
        )
    if may_want_shorter_keepalive(error):
        return (
            "it rejects our client id, or a keepalive as short as 10 s; "
            "check its max_keepalive and its rules for client ids"
        )
    if isinstance(error, aiomqtt.MqttCodeError) or "subscription" in str(error):
        return f"{error}; check username, password_file and the broker's ACL"
    fix = "check that it runs there, and whether it wants mqtt:// or mqtts://"
    if isinstance(error, TimeoutError):
        return f"timed out; unless the link is full, {fix}"
    return f"{error}; {fix}"


def _distrusted(broker: Broker, error: ssl.SSLCertVerificationError) -> str:
    # Only the day, so that a log does not repeat the message at every try.
    clock = f"by this host's clock, which says {time.strftime('%Y-%m-%d', time.gmtime())}"
    if error.verify_code == _NOT_YET_VALID:
        return f"its certificate or its CA's is not yet valid {clock}; set the clock"
    if error.verify_code == _EXPIRED:
        return f"its certificate or its CA's has expired {clock}; renew it, or set the clock"
    strict = broker.tls_context and broker.tls_context.verify_flags & ssl.VERIFY_X509_STRICT
    if strict and error.verify_code in _STRICT_CHECKS:
        return (
            "its certificate or its CA's fails the strict checks of Python 3.13 and later "
            f"({error.verify_message}); issue them again with key identifiers, and give the CA "
            "critical basicConstraints and a keyUsage of keyCertSign"
        )
    return f"{error}; check ca_file, and that the certificate names this host"


def _refusal(broker: Broker, error: ssl.SSLError) -> str | None:
    """What a TLS alert from the broker says of our own certificate, if anything."""
    alert = (getattr(error, "reason", None) or "").partition("_ALERT_")[2].lower().replace("_", " ")
    if alert == "handshake failure" and not broker.cert_file:
        return "it refused the TLS handshake; if it wants a client certificate, give cert_file"
    if "certificate" not in alert and alert not in ("unknown ca", "decrypt error"):
        return None
    if broker.cert_file:
        return f"it refused our client certificate ({alert}); {_CLIENT_CERTIFICATE}"
    return "it wants a client certificate; give cert_file and key_file"
