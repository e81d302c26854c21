"""CURVE keys on disk. A file holds one key as 40 characters of Z85."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import zmq

from softsensor.errors import ConfigError

# Each role may do all that those before it may.
Role = Literal["read", "write", "admin"]
ROLES: tuple[Role, ...] = ("read", "write", "admin")


def allows(role: Role, needed: Role) -> bool:
    return ROLES.index(role) >= ROLES.index(needed)


def write_pair(stem: Path) -> tuple[Path, Path]:
    """Write STEM.key, which only its owner can read, and STEM.pub."""
    secret_file, public_file = (stem.with_name(stem.name + end) for end in (".key", ".pub"))
    for file in (secret_file, public_file):
        if file.exists():
            raise ConfigError(f"{file} exists, and a key is never overwritten; choose another name")
    public, secret = zmq.curve_keypair()
    with os.fdopen(os.open(secret_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
        out.write(secret + b"\n")
    public_file.write_bytes(public + b"\n")
    return secret_file, public_file


def read_key(file: str | Path) -> bytes:
    try:
        key = Path(file).read_bytes().strip()
        if len(key) == 40 and zmq.curve_public(key):
            return key
    except OSError as error:
        raise ConfigError(f"cannot read the key {file}: {error.strerror}") from None
    except zmq.ZMQError:
        pass
    raise ConfigError(f"{file} is not a key; make one with `softsensor keygen`")


@dataclass(frozen=True)
class ClientKeys:
    secret: bytes = field(repr=False)
    server: bytes  # the runtime's public key

    @classmethod
    def load(cls, secret_file: str | Path, server_file: str | Path) -> "ClientKeys":
        return cls(read_key(secret_file), read_key(server_file))

    def apply(self, socket: zmq.Socket) -> None:
        socket.curve_secretkey, socket.curve_publickey = self.secret, zmq.curve_public(self.secret)
        socket.curve_serverkey = self.server
