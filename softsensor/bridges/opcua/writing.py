"""Write predictions, their quality and a heartbeat to the nodes that the configuration names."""

import math
import time
from typing import Any

from asyncua import ua

from softsensor.bridges.opcua.config import Write
from softsensor.bridges.opcua.nodes import Services, number_of, plain, standard_node, status_of
from softsensor.bridges.opcua.standing import NO_ESTIMATE, Estimate
from softsensor.logs import Throttle, log

Type = ua.VariantType
FLOATS = {Type.Float, Type.Double}
NUMBERS = {Type(number) for number in range(Type.SByte.value, Type.Double.value + 1)}
# A node's role: the types that can serve it. Any other role is a number's, and needs FLOATS.
TYPES = {
    "quality": NUMBERS | {Type.Boolean, Type.String},
    "heartbeat": NUMBERS | {Type.Boolean},
}
# 0 is bad, because that is what a node holds after a restart.
LEVELS = {"bad": 0, "uncertain": 1, "good": 2}
STATUS = {"bad": ua.StatusCodes.Bad, "uncertain": ua.StatusCodes.Uncertain, "good": 0}
COUNT_TO = 100  # fits the smallest integer type


async def node_types(
    services: Services, write: Write, nodes: dict[str, ua.NodeId]
) -> tuple[dict[str, Type], list[str]]:
    """The type of each node that can be written, and what is wrong with each other."""
    roles = {write.heartbeat: "heartbeat"}
    roles |= {node: role for each in write.outputs.values() for role, node in each.nodes().items()}
    ids, types, problems = [nodes[text] for text in roles], {}, []
    kinds = await services.read(ids, ua.AttributeIds.DataType)
    rights = await services.read(ids, ua.AttributeIds.UserAccessLevel)
    for (text, role), kind, right in zip(roles.items(), kinds, rights, strict=True):
        allowed = TYPES.get(role, FLOATS)
        fitting = [each for each in allowed if standard_node(each.value) == plain(kind)]
        if not status_of(kind).is_good():
            problems.append(f"{text}: {status_of(kind).name}")
        elif not fitting:
            names = ", ".join(sorted(each.name for each in allowed))
            problems.append(f"{text}: a {role} node must be one of {names}")
        elif ua.AccessLevel.CurrentWrite not in ua.AccessLevel.parse_bitfield(plain(right) or 0):
            problems.append(f"{text}: this user may not write to it")
        else:
            types[text] = fitting[0]
    return types, problems


def _with_status(number: float, quality: str) -> tuple[float, int]:
    return number, STATUS["bad" if math.isnan(number) else quality]


class Writer:
    """For one session. A reader never finds good quality beside a value that is not."""

    def __init__(
        self, write: Write, services: Services, nodes: dict[str, ua.NodeId], holding: set[str]
    ) -> None:
        """`holding` has the nodes that show NaN as a number. It outlives the session."""
        self._write, self._services, self._nodes, self._holding = write, services, nodes, holding
        self._numbers: dict[str, float] = {}  # the last that each node held
        self._keeps_nan: set[str] = set()
        self._types: dict[str, Type] = {}
        self._written: dict[str, Estimate] = {}
        self._levels: dict[str, int] = {}
        self._plain: set[str] = set()  # nodes that take no status code
        self._throttle, self._next_beat, self._count = Throttle(), 0.0, 0

    async def learn_types(self) -> None:
        if len(self._types) < len(self._write.nodes()):
            self._types, problems = await node_types(self._services, self._write, self._nodes)
            if problems:
                self._throttle.warn("cannot_write", problems=problems[:10])

    async def update(self, estimates: dict[str, Estimate], alive: bool) -> None:
        """Write what has changed. Each second write everything, and then the heartbeat."""
        if beat := time.monotonic() >= self._next_beat:
            self._next_beat, self._written = time.monotonic() + 1, {}
        news = {name: new for name, new in estimates.items() if new is not self._written.get(name)}
        complete = await self.put(news)
        self._written |= news
        if beat and alive and complete:
            self._count = self._count % COUNT_TO + 1
            toggles = self._types.get(self._write.heartbeat) == Type.Boolean
            await self._send(
                {self._write.heartbeat: (self._count % 2 if toggles else self._count, 0)}
            )

    async def put(self, estimates: dict[str, Estimate]) -> bool:
        """Whether each node took its value. Quality falls before the numbers, and rises after."""
        targets = {name: self._write.outputs[name] for name in estimates}
        qualities = {name: new.quality for name, new in estimates.items()}
        await self._send_qualities(
            {n: new for n, new in qualities.items() if LEVELS[new] < self._levels.get(n, 2)}
        )
        # With no quality to qualify it, a number is not written.
        shown = {
            name: estimates[name] if target.quality in self._types else NO_ESTIMATE
            for name, target in targets.items()
        }
        failed = await self._send_numbers(
            {
                node: _with_status(shown[name].number(role), shown[name].quality)
                for name, target in targets.items()
                for role, node in target.nodes().items()
                if role != "quality"
            }
        )
        qualities |= {name: "bad" for name, t in targets.items() if failed & {*t.nodes().values()}}
        return not failed | await self._send_qualities(qualities)

    async def _send_numbers(self, values: dict[str, tuple[float, int]]) -> set[str]:
        """Some servers show NaN as a good 0.0, so the first NaN in each node is read back."""
        blank = [n for n, (value, _) in values.items() if math.isnan(value) and n in self._types]
        self._numbers |= {node: value for node, (value, _) in values.items() if value == value}
        if self._write.when_bad == "hold":
            self._holding.update(blank)
        self._numbers |= await self._read([node for node in blank if node not in self._numbers])
        held = {n: (self._numbers[n], values[n][1]) for n in self._holding.intersection(blank)}
        failed = await self._send(values | held)
        found = await self._read([*set(blank) - self._holding - self._keeps_nan - failed])
        self._keeps_nan.update(node for node, x in found.items() if math.isnan(x))
        # The number from before may only mean that the server has yet to carry out the write.
        shown = {n: x for n, x in found.items() if x == 0 or (x == x and x != self._numbers[n])}
        if shown:
            self._holding.update(shown)
            log.warning("nan_not_kept", shown=dict(list(shown.items())[:10]))
            failed |= await self._send_numbers({node: values[node] for node in shown})
        return failed

    async def _read(self, nodes: list[str]) -> dict[str, float]:
        """What another client would find: NaN for all but a usable number."""
        found = map(number_of, await self._services.read([self._nodes[node] for node in nodes]))
        return {
            node: math.nan if each is None else each
            for node, each in zip(nodes, found, strict=True)
        }

    async def _send_qualities(self, qualities: dict[str, str]) -> set[str]:
        values = {}
        for name, word in qualities.items():
            node, self._levels[name] = self._write.outputs[name].quality, LEVELS[word]
            forms: dict[Any, Any] = {Type.String: word, Type.Boolean: word == "good"}
            values[node] = forms.get(self._types.get(node), LEVELS[word]), 0
        return await self._send(values)

    async def _send(self, values: dict[str, tuple[Any, int]]) -> set[str]:
        """Write a value and a status code to each node. Returns those that did not take it."""
        known = [node for node in values if node in self._types]
        answers = await self._services.write([self._item(node, *values[node]) for node in known])
        refused = {n: a.name for n, a in zip(known, answers, strict=True) if not a.is_good()}
        # Many servers take no status code from a client.
        again = {node: values[node] for node in refused.keys() - self._plain if values[node][1]}
        self._plain |= again.keys()
        if failed := {node: why for node, why in refused.items() if node not in again}:
            self._throttle.warn("write_refused", nodes=dict(list(failed.items())[:10]))
        return {*failed, *(values.keys() - known), *(await self._send(again) if again else ())}

    def _item(self, node: str, value: Any, status: int) -> ua.WriteValue:
        kind = self._types[node]
        code = ua.StatusCode(ua.UInt32(status)) if status and node not in self._plain else None
        data = ua.DataValue(ua.Variant(float(value) if kind in FLOATS else value, kind), code)
        return ua.WriteValue(self._nodes[node], ua.AttributeIds.Value, Value=data)
