"""The bytes around a packed record, which give its format version and guard it with a checksum.

    A bundle file:   MAGIC, the version (2 bytes, big-endian), the record's SHA-256, the record
    A stored value:  the CRC-32 of the rest, the version (1 byte), the record

Stored values of version 1 have no version byte. A record never starts with a byte below 128.
"""

import hashlib
import zlib
from typing import Any, NamedTuple

from softsensor.errors import BundleError
from softsensor.formats.codec import MALFORMED, pack, unpack
from softsensor.formats.records import VERSION

MAGIC = b"softsensor bundle\n"
HEAD_BYTES = len(MAGIC) + 2


class Contents(NamedTuple):
    version: int
    body: memoryview


def checksum(body: bytes | memoryview) -> str:
    return hashlib.sha256(body).hexdigest()


def write_bundle_file(bundle: object) -> bytes:
    body = pack(bundle)
    return MAGIC + VERSION.to_bytes(2) + bytes.fromhex(checksum(body)) + body


def bundle_version(head: bytes) -> int | None:
    """None if these are not the first bytes of a bundle."""
    return int.from_bytes(head[len(MAGIC) : HEAD_BYTES]) if head.startswith(MAGIC) else None


def read_bundle_file(data: bytes, source: str, kind: type) -> tuple[Any, str]:
    """The bundle, and the checksum that identifies the file."""
    if (version := bundle_version(data)) is None:
        raise BundleError(f"{source} is not a bundle; make one with `softsensor train`")
    rest = memoryview(data)[HEAD_BYTES:]
    stated, body = rest[:32].hex(), rest[32:]
    if version > VERSION:
        raise BundleError(too_new(source, version))
    try:
        if checksum(body) != stated or not version:
            raise ValueError("its checksum does not match")
        if not isinstance(bundle := unpack(body, version), kind):
            raise ValueError("it holds something else")
        # These may hold anything, and what cannot be written again would stop every save.
        pack((bundle.options, bundle.report))  # type: ignore[attr-defined]
    except MALFORMED as error:
        advice = "copy it again, or train a new one"
        raise BundleError(f"{source} is damaged ({error}); {advice}") from None
    return bundle, stated


def too_new(source: object, version: int) -> str:
    return (
        f"{source} has format version {version}, newer than the {VERSION} that this softsensor "
        "reads; upgrade softsensor"
    )


def seal(record: object, **links: Any) -> bytes:
    """SQLite does not notice a changed byte within a value, so each carries a checksum."""
    rest = VERSION.to_bytes(1) + pack(record, **links)
    return zlib.crc32(rest).to_bytes(4) + rest


def contents(sealed: bytes) -> Contents:
    rest = memoryview(sealed)[4:]
    if zlib.crc32(rest).to_bytes(4) != sealed[:4]:
        raise ValueError("a record's checksum does not match")
    return Contents(rest[0], rest[1:]) if rest[0] < 128 else Contents(1, rest)


def unseal(sealed: bytes, **links: Any) -> Any:
    version, body = contents(sealed)
    return unpack(body, version, **links)
