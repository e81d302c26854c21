"""Open a session with a server, and find the configured nodes on it."""

import logging
import os
import socket
from asyncio import CancelledError
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies, uacrypto
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from softsensor.bridges.opcua.config import Server
from softsensor.errors import ConfigError

# A timeout is an OSError, and asyncua cancels the requests that are open when it hangs up.
LINK_ERRORS = (OSError, ua.UaError, InvalidSignature, CancelledError)
NODES_AT_ONCE = 100  # servers limit the nodes in one request, seldom to fewer
SESSION_SECONDS = 60  # until the server frees a session that we could not close
CERTIFICATE_DAYS = 3650
TRUST_US = "have the server trust our certificate"

logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # we say what went wrong, once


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


def _file(path: Path | None) -> uacrypto.CertProperties:
    assert path, "the configuration requires it"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"cannot read {path}: {error.strerror}; export the server's certificate from the "
            "server, and make ours with --make-certificate"
        ) from None
    return uacrypto.CertProperties(data, "pem" if b"-----BEGIN" in data else "der")


async def _certificate(path: Path | None) -> x509.Certificate:
    file = _file(path)
    return await uacrypto.load_certificate(file.path_or_content, file.extension)


async def _new_client(server: Server) -> Client:
    client = Client(server.url, server.timeout, watchdog_intervall=server.timeout)
    client.name = client.description = "softsensor"
    client.session_timeout = 1000 * SESSION_SECONDS
    if server.login:
        client.set_user(server.login.username)
        client.set_password(server.login.password())
    if server.security == "none":
        return client
    try:
        ours = await _certificate(server.certificate)
        names = ours.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
        await client.set_security(
            getattr(security_policies, f"SecurityPolicy{server.security}"),
            _file(server.certificate),
            _file(server.private_key),
            server_certificate=_file(server.server_certificate),
        )
    except (ValueError, TypeError, IndexError, x509.ExtensionNotFound):
        raise ConfigError(
            f"cannot use {server.server_certificate}, {server.certificate} and "
            f"{server.private_key}: each must be DER or PEM, our certificate must name an "
            "application URI, and its key must have no passphrase"
        ) from None
    return client


@asynccontextmanager
async def session(server: Server) -> AsyncIterator[Client]:
    client = await _new_client(server)
    try:
        await client.connect()
    except LINK_ERRORS as error:
        raise ConnectionError(await _diagnose(server, error) or describe(error)) from None
    try:
        yield client
    finally:
        await client.disconnect()


async def _diagnose(server: Server, error: BaseException) -> str | None:
    """A server that cannot decrypt our greeting just hangs up, so ask it what it offers."""
    if server.security == "none":
        return None
    with suppress(*LINK_ERRORS, ValueError):
        endpoints = await Client(server.url, server.timeout).connect_and_get_server_endpoints()
        encrypted = ua.MessageSecurityMode.SignAndEncrypt
        offers = {
            (each.SecurityPolicyUri or "").partition("#")[2].replace("_", ""): each
            for each in endpoints
            if each.SecurityMode == encrypted
        }
        if server.security not in offers:
            return f"the server encrypts with {', '.join(offers) or 'nothing'}; see `security`"
        offered = uacrypto.x509_from_der(offers[server.security].ServerCertificate)
        if offered != await _certificate(server.server_certificate):
            return f"the server's certificate is not the trusted {server.server_certificate}"
        if not isinstance(error, ua.UaStatusCodeError):
            return f"the secure channel failed ({describe(error)}); {TRUST_US}"
    return None


def describe(error: BaseException) -> str:
    text = str(error) or "no answer in time"
    if "Certificate" in text or "SecurityChecks" in text:
        return f"{text}; {TRUST_US}"
    return f"{text}; check [server.login]" if "Identity" in text or "UserAccess" in text else text


async def resolve(client: Client, nodes: Iterable[str]) -> dict[str, ua.NodeId]:
    """A node in a namespace that the server lacks becomes the null node, which is unknown."""
    spaces = await client.get_namespace_array()

    def find(text: str) -> ua.NodeId:
        space, _, rest = text.partition(";")
        if text.startswith("nsu=") and space[4:] not in spaces:
            return ua.NodeId()
        try:
            indexed = f"ns={spaces.index(space[4:])};{rest}" if text.startswith("nsu=") else text
            return ua.NodeId.from_string(indexed)
        except ua.UaError:
            raise ConfigError(f"{text} is not a node; write it as ns=2;s=TI101") from None

    return {text: find(text) for text in nodes}


async def read(
    client: Client, nodes: list[ua.NodeId], attribute: ua.AttributeIds = ua.AttributeIds.Value
) -> list[ua.DataValue]:
    found = []
    for first in range(0, len(nodes), NODES_AT_ONCE):
        wanted = ua.ReadParameters(TimestampsToReturn=ua.TimestampsToReturn.Both)
        wanted.NodesToRead = [
            ua.ReadValueId(node, attribute) for node in nodes[first : first + NODES_AT_ONCE]
        ]
        found += await client.uaclient.read(wanted)
    return found


def plain(data: ua.DataValue) -> Any:
    return data.Value.Value if data.Value else None


def status_of(data: ua.DataValue) -> ua.StatusCode:
    return data.StatusCode or ua.StatusCode()  # good is left out on the wire


def standard_node(number: int) -> ua.NodeId:
    return ua.NodeId(ua.Int32(number))
