"""Settings of the OPC UA bridge."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlparse

from pydantic import AfterValidator, Field, model_validator

from softsensor.bridges.config import BridgeConfig, Login, Name, Period, check_host, short_for
from softsensor.strict import File, Seconds, Strict

MOST_NODES = 10_000


def _node(text: str) -> str:
    if not re.fullmatch(r"(ns=\d{1,4};|nsu=[^;]+;)?(i=\d{1,9}|[sgb]=.+)", text):
        raise ValueError("write a node as ns=2;s=TI101, ns=2;i=1042 or nsu=URI;s=TI101")
    return text


def _url(text: str) -> str:
    if "@" in text:
        raise ValueError("a login does not belong in the URL; give it under [server.login]")
    if not (text.startswith("opc.tcp://") and urlparse(text).hostname and urlparse(text).port):
        raise ValueError("write it as opc.tcp://HOST:4840")
    check_host(urlparse(text).hostname or "")
    return text


Node = Annotated[str, AfterValidator(_node)]


class Server(Strict):
    url: Annotated[str, AfterValidator(_url)]
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = (
        "Basic256Sha256"
    )
    server_certificate: File | None = None
    certificate: File | None = None
    private_key: File | None = None
    login: Login | None = None
    timeout: Annotated[Seconds, Field(ge=2)] = 5.0

    @model_validator(mode="after")
    def _is_secured(self) -> Self:
        files = self.server_certificate, self.certificate, self.private_key
        if self.security != "none" and not all(files):
            raise ValueError(
                "an encrypted session needs `server_certificate`, `certificate` and `private_key`; "
                'name the three files, or set security = "none" on a network that you trust'
            )
        return self


class Tag(Strict):
    node: Node
    stale_after: Seconds | None = None


class Analyser(Strict):
    node: Node
    sampled_at: Node | None = None
    delay: Seconds | None = None
    stamps_results: bool = False  # the source time changes with each result, and only then

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if self.sampled_at and (self.delay or self.stamps_results):
            raise ValueError("with `sampled_at`, leave out `delay` and `stamps_results`")
        return self


def by_role(fields: dict[str, Any]) -> dict[str, Any]:
    """What is given by tag gets a role for each, such as `gains.TAG`."""
    roles: dict[str, Any] = {}
    for key, given in fields.items():
        is_table = isinstance(given, dict)
        roles |= {f"{key}.{tag}": x for tag, x in given.items()} if is_table else {key: given}
    return roles


class Target(Strict):
    value: Node
    quality: Node
    low: Node | None = None
    high: Node | None = None
    off_spec: Node | None = None
    settled: Node | None = None
    bias: Node | None = None
    gains: dict[Name, Node] = Field({}, max_length=MOST_NODES)  # by tag
    gain_std: dict[Name, Node] = Field({}, max_length=MOST_NODES)

    def nodes(self) -> dict[str, str]:
        return by_role(self.model_dump(exclude_none=True))

    @property
    def needs_status(self) -> bool:
        return bool(self.settled or self.bias or self.gains or self.gain_std)


class Write(Strict):
    heartbeat: Node
    when_bad: Literal["nan", "hold"] = "nan"
    outputs: dict[Name, Target] = Field(min_length=1, max_length=MOST_NODES)

    def nodes(self) -> list[str]:
        return [self.heartbeat, *(n for t in self.outputs.values() for n in t.nodes().values())]


class OpcuaConfig(BridgeConfig):
    server: Server
    period: Period = 1.0
    tags: dict[Name, Annotated[Tag, short_for("node")]] = Field({}, max_length=MOST_NODES)
    labs: dict[Name, Annotated[Analyser, short_for("node")]] = Field({}, max_length=MOST_NODES)
    write: Write | None = None

    def read_nodes(self) -> list[str]:
        sources: list[Tag | Analyser] = [*self.tags.values(), *self.labs.values()]
        times = (each.sampled_at for each in self.labs.values() if each.sampled_at)
        return [*(each.node for each in sources), *times]

    @model_validator(mode="after")
    def _keeps_nodes_apart(self) -> Self:
        if not (self.tags or self.labs or self.write):
            raise ValueError("there is nothing to do; add [tags], [labs] or [write]")
        taken = set(self.read_nodes())
        for node in self.write.nodes() if self.write else ():
            if node in taken:
                raise ValueError(f"{node} is written, so it cannot have a second use")
            taken.add(node)
        return self
