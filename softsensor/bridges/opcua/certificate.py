"""Make the certificate by which a server knows the bridge."""

import os
import socket

from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from softsensor.bridges.opcua.config import Server
from softsensor.errors import ConfigError

CERTIFICATE_DAYS = 3650


def make_certificate(server: Server) -> None:
    """Write our self-signed certificate, and a key that only its owner can read."""
    if not (server.certificate and server.private_key):
        raise ConfigError("name the files to write as `certificate` and `private_key` in [server]")
    for file in (server.certificate, server.private_key):
        if file.exists():
            raise ConfigError(f"{file} exists, and is never overwritten; choose another name")
        file.parent.mkdir(parents=True, exist_ok=True)
    key, host = cert_gen.generate_private_key(), socket.gethostname()
    names = [x509.UniformResourceIdentifier(f"urn:{host}:softsensor"), x509.DNSName(host)]
    certificate = cert_gen.generate_self_signed_app_certificate(
        key, "softsensor", {}, names, [ExtendedKeyUsageOID.CLIENT_AUTH], CERTIFICATE_DAYS
    )
    with open(server.private_key, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as out:
        out.write(cert_gen.dump_private_key_as_pem(key))
    is_pem = server.certificate.suffix.lower() == ".pem"
    server.certificate.write_bytes(
        certificate.public_bytes(Encoding.PEM if is_pem else Encoding.DER)
    )
