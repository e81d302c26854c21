"""Sparkplug payloads to named readings."""

import math
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from softsensor.bridges.inbound import BAD, Reading, text_reading
from softsensor.bridges.mqtt import quality
from softsensor.bridges.mqtt.sparkplug.schema import Payload
from softsensor.errors import Refused

MOST_BYTES = 16 << 20  # a birth of 100,000 metrics. The parser limits nesting to 100 levels.
COMPRESSED = b"SPBV1.0_COMPRESSED"
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by data type
NUMBERS, BOOLEAN = range(1, 12), 11  # the data types from Int8 to Boolean
TEXTS = (12, 14)  # String and Text
VALUES = ("double_value", "float_value", "int_value", "long_value", "boolean_value")


class Metric(NamedTuple):
    name: str
    reading: Reading
    t: float | None
    historical: bool


NO_PARENT = Metric("", Reading(None), None, False)


def decode(data: bytes) -> Any:
    try:
        payload = _parse(data)
        if payload.uuid == COMPRESSED:
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # deflate or gzip, by its header
            payload = _parse(inflater.decompress(payload.body, MOST_BYTES + 1))
            if not inflater.eof:
                raise zlib.error("its compressed body is cut short")
    except (DecodeError, zlib.error) as error:
        raise Refused(f"the message is not Sparkplug B ({error})") from None
    return payload


def _parse(data: bytes) -> Any:
    if len(data) > MOST_BYTES:
        raise Refused(f"a Sparkplug message may be at most {MOST_BYTES} bytes")
    return Payload.FromString(data)


def rebirth_request() -> bytes:
    request = Payload(timestamp=(now := int(1000 * time.time())))
    name = b"Node Control/Rebirth"
    request.metrics.add(name=name, timestamp=now, datatype=BOOLEAN, boolean_value=True)
    return request.SerializeToString()


def session_number(payload: Any) -> float | None:
    """The `bdSeq` that ties a node's death to its birth."""
    return next((_first(each, VALUES) for each in payload.metrics if each.name == b"bdSeq"), None)


class Catalog:
    """What a birth declares. Later messages may give an alias for a name, and leave out the type.

    A member of a template instance is named INSTANCE/MEMBER.
    """

    def __init__(self, birth: Any) -> None:
        self.types: dict[str, int] = {}
        self._names: dict[tuple[str, int], str | None] = {}  # by prefix and alias; None if shared
        self._members: dict[str, list[str]] = {}  # by instance, at any depth
        self._declare(birth.metrics, "")

    def _declare(self, metrics: Iterable[Any], prefix: str) -> list[str]:
        names = []
        for metric in (each for each in metrics if not each.template_value.is_definition):
            name, alias = prefix + metric.name.decode(errors="replace"), (prefix, metric.alias)
            self.types[name] = metric.datatype
            if metric.HasField("alias"):
                self._names[alias] = name if self._names.get(alias, name) == name else None
            self._members[name] = self._declare(metric.template_value.metrics, f"{name}/")
            names += [name, *self._members[name]]
        return names

    def _name(self, metric: Any, prefix: str) -> str:
        if metric.name:
            return prefix + metric.name.decode(errors="replace")
        if metric.HasField("alias") and (name := self._names.get((prefix, metric.alias))):
            return name
        raise Refused(f"its birth does not say which metric has the alias {metric.alias}")

    def read(self, metrics: Iterable[Any], parent: Metric = NO_PARENT) -> Iterator[Metric]:
        """Raises `Refused` for an alias that the birth did not give to exactly one metric."""
        prefix = parent.name and f"{parent.name}/"
        for metric in metrics:
            if (name := self._name(metric, prefix)) not in self.types:
                continue
            word = parent.reading.quality
            if metric.HasField("properties"):
                word = quality.worst([word, *_qualities(metric.properties)])
            t, historical = (
                metric.timestamp / 1000 or parent.t,
                metric.is_historical or parent.historical,
            )
            if not (members := self._members[name]):
                reading = _reading(metric, metric.datatype or self.types[name], word)
                yield Metric(name, reading, t, historical)
            elif word == "bad" or metric.is_null:
                yield from (Metric(each, BAD, t, historical) for each in members)
            else:
                instance = Metric(name, Reading(None, word), t, historical)
                yield from self.read(metric.template_value.metrics, instance)


def _first(message: Any, fields: Iterable[str]) -> Any:
    for field in fields:
        if message.HasField(field):
            return getattr(message, field)
    return None


def _reading(metric: Any, datatype: int, word: str) -> Reading:
    if datatype in TEXTS and not metric.is_null:
        return text_reading(metric.string_value.decode(errors="replace"), word)
    value = _number(metric, datatype)
    return BAD if value is None or word == "bad" else Reading(value, word)


def _number(metric: Any, datatype: int) -> float | None:
    value = _first(metric, VALUES)
    if value is None or metric.is_null or datatype not in NUMBERS or not math.isfinite(value):
        return None
    if isinstance(value, int) and (bits := SIGNED_BITS.get(datatype)):
        # Two's complement in an unsigned field. Some nodes extend the sign, and some do not.
        bits = min(bits, 32) if metric.HasField("int_value") else bits
        value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return float(value)


def _qualities(properties: Any) -> Iterator[str]:
    for index, key in enumerate(properties.keys):
        if key.lower() == b"quality":
            fields = "int_value", "long_value", "boolean_value", "string_value"
            values = properties.values[index : index + 1]
            given = _first(values[0], fields) if values else None
            text = given.decode(errors="replace") if isinstance(given, bytes) else given
            yield (given is not None and quality.stated_by(text)) or "bad"
