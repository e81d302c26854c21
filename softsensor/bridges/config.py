"""The settings that all bridges share. deploy/bridges/ holds commented samples."""

import os
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from softsensor import wire
from softsensor.client import Client, ClientKeys
from softsensor.errors import ConfigError
from softsensor.strict import File, Seconds, Strict, read_toml

Name = Annotated[str, Field(min_length=1, max_length=200)]
Period = Annotated[Seconds, Field(ge=0.05)]
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


def short_for(key: str) -> BeforeValidator:
    """Text may stand for a table with this key alone."""
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


def check_host(text: str) -> str:
    is_name = re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text)
    if not (is_name or re.fullmatch(r"[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*(%\w+)?", text)):
        raise ValueError(
            "give the host as a name or an address, with no scheme, login or port in it"
        )
    return text


def _endpoint(text: str) -> str:
    if not re.fullmatch(r"tcp://\S+:\d{1,5}|ipc://.+", text):
        raise ValueError("write it as tcp://HOST:PORT")
    return text


Endpoint = Annotated[str, AfterValidator(_endpoint)]


class Runtime(Strict):
    frames: Endpoint = wire.FRAMES
    predictions: Endpoint = wire.PREDICTIONS
    control: Endpoint = wire.CONTROL
    key: File | None = None
    server_key: File | None = None
    timeout: Annotated[Seconds, Field(ge=3)] = 10.0  # its heartbeats are two seconds apart

    @model_validator(mode="after")
    def _has_both_keys(self) -> Self:
        if bool(self.key) != bool(self.server_key):
            raise ValueError("give both `key`, our secret key, and `server_key`, the runtime's")
        return self

    def load_keys(self) -> ClientKeys | None:
        return ClientKeys.load(self.key, self.server_key) if self.key and self.server_key else None

    def connect(self, timeout: float | None = None) -> Client:
        endpoints = self.frames, self.predictions, self.control
        return Client(*endpoints, self.load_keys(), timeout or self.timeout)


class Login(Strict):
    username: Name
    password_env: Name | None = None
    password_file: File | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.password_env) == bool(self.password_file):
            raise ValueError("give one of `password_env` and `password_file`")
        return self

    def password(self) -> str:
        if self.password_file:
            try:
                return self.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
            except UnicodeError:
                raise ConfigError(f"save {self.password_file} as UTF-8") from None
        if password := os.environ.get(self.password_env or ""):
            return password
        # The name is not repeated, in case the password itself was typed there.
        raise ConfigError("the environment variable that `password_env` names is not set")


class BridgeConfig(Strict):
    state: File
    runtime: Runtime = Runtime()

    @classmethod
    def load(cls, path: Path, state: Path | None = None) -> Self:
        chosen = {"state": state.absolute()} if state else {}
        return cls.check({"state": f"{path.stem}.state"} | read_toml(path) | chosen, path)
