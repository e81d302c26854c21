"""Open a session with a server, or say why that failed."""

import logging
from asyncio import CancelledError
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from softsensor.bridges.opcua.config import Server
from softsensor.errors import ConfigError

# A timeout is an OSError, and asyncua cancels the requests that are open when it hangs up.
LINK_ERRORS = (OSError, ua.UaError, InvalidSignature, CancelledError)
SESSION_SECONDS = 60  # until the server frees a session that we could not close
TRUST_US = "have the server trust our certificate"

logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # we say what went wrong, once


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
