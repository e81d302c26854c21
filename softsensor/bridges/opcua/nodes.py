"""Find the configured nodes on a server, and read and write them within its limits."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from asyncua import Client, ua

from softsensor.bridges.inbound import BAD, Reading, text_reading
from softsensor.errors import ConfigError

NODES_AT_ONCE = 100  # in one request, until the server says that this is too many

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Services:
    """The requests of one session, each split into as many calls as the server needs."""

    def __init__(self, client: Client) -> None:
        self.client = client.uaclient
        self._most: dict[str, int] = defaultdict(lambda: NODES_AT_ONCE)  # by service

    async def _in_parts(
        self, service: str, call: Callable[[list[Item]], Awaitable[list[Answer]]], items: list[Item]
    ) -> list[Answer]:
        """Not every server states its limits, so they are found by halving."""
        answers: list[Answer] = []
        while part := items[len(answers) : len(answers) + self._most[service]]:
            try:
                found = await call(part)
            except ua.UaStatusCodeError as error:
                if error.code != ua.StatusCodes.BadTooManyOperations or len(part) == 1:
                    raise
                self._most[service] = len(part) // 2
                continue
            if len(found) != len(part):
                raise ConnectionError(f"the server left out results of a {service} request")
            answers += found
        return answers

    async def read(
        self, nodes: list[ua.NodeId], attribute: ua.AttributeIds = ua.AttributeIds.Value
    ) -> list[ua.DataValue]:
        request = partial(ua.ReadParameters, 0, ua.TimestampsToReturn.Both)
        items = [ua.ReadValueId(node, attribute) for node in nodes]
        return await self._in_parts("read", lambda part: self.client.read(request(part)), items)

    async def write(self, items: list[ua.WriteValue]) -> list[ua.StatusCode]:
        return await self._in_parts(
            "write", lambda part: self.client.write(ua.WriteParameters(part)), items
        )

    async def monitor(
        self, subscription: int, items: list[ua.MonitoredItemCreateRequest]
    ) -> list[ua.MonitoredItemCreateResult]:
        async def call(part: list[Any]) -> list[ua.MonitoredItemCreateResult]:
            request = ua.CreateMonitoredItemsParameters(
                ua.UInt32(subscription), ua.TimestampsToReturn.Both, part
            )
            try:
                return await self.client.create_monitored_items(request)
            except ua.uaerrors.BadTooManyMonitoredItems as error:  # said of the whole call
                status = ua.StatusCode(ua.UInt32(error.code))
                return [ua.MonitoredItemCreateResult(status)] * len(part)

        return await self._in_parts("monitor", call, items)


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


def plain(data: ua.DataValue) -> Any:
    return data.Value.Value if data.Value else None


def status_of(data: ua.DataValue) -> ua.StatusCode:
    return data.StatusCode or ua.StatusCode()  # good is left out on the wire


def standard_node(number: int) -> ua.NodeId:
    return ua.NodeId(ua.Int32(number))


def reading_of(data: ua.DataValue) -> Reading:
    """A bad value often carries a plausible number, so the status code decides."""
    value, status = plain(data), status_of(data)
    quality = "bad" if status.is_bad() else "good" if status.is_good() else "uncertain"
    if isinstance(text := value.Text if isinstance(value, ua.LocalizedText) else value, str):
        return text_reading(text, quality)
    if quality == "bad" or not isinstance(value, int | float) or not math.isfinite(value):
        return BAD
    return Reading(float(value), quality)


def number_of(data: ua.DataValue) -> float | None:
    """None unless it is a usable number."""
    value = reading_of(data).value
    return value if isinstance(value, float) else None


def seconds_of(moment: object) -> float | None:
    """Servers write an unset time as the year 1601 or 9999."""
    return (
        moment.timestamp() if isinstance(moment, datetime) and 1970 < moment.year < 5000 else None
    )


def stamp_of(data: ua.DataValue) -> float | None:
    return seconds_of(data.SourceTimestamp) or seconds_of(data.ServerTimestamp)
