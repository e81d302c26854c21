"""Find the configured nodes on a server, and read them."""

from collections.abc import Iterable
from typing import Any

from asyncua import Client, ua

from softsensor.errors import ConfigError

NODES_AT_ONCE = 100  # servers limit the nodes in one request, seldom to fewer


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
