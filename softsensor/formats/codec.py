"""Records to MessagePack and back. Only classes marked `stored` are built, so no code can run."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import msgpack
import numpy as np

from softsensor.errors import ConfigError
from softsensor.formats.migrations import STEPS, Record
from softsensor.formats.records import RECORDS, VERSION

T = TypeVar("T", bound=type)
_CLASSES: dict[str, Any] = {}
_NAMES: dict[type, str] = {}
_KIND = "\0kind"  # cannot collide with a tag or output name, which are also used as keys

# What unpacking may raise for bytes that are not a record.
MALFORMED = (
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    IndexError,
    RecursionError,
    ConfigError,
)


def stored(name: str) -> Callable[[T], T]:
    """Make a dataclass or named tuple the record of this name in `records`."""

    def register(cls: T) -> T:
        own = [each.name for each in fields(cls)] if is_dataclass(cls) else vars(cls)["_fields"]
        if set(own) != set(RECORDS[name]):
            raise TypeError(f"the fields of {cls} are not those of the stored record {name!r}")
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def pack(record: object, link: Callable[[object], bytes | None] | None = None) -> bytes:
    """Where `link` gives a key for a part of the record, the key is written in its place."""

    def linked(part: object) -> object:
        key = link(part)  # type: ignore[misc]
        return _to_plain(part) if key is None else msgpack.ExtType(0, key)

    return msgpack.packb(record, default=linked if link else _to_plain, strict_types=True)


def unpack(
    data: bytes | memoryview, version: int = VERSION, follow: Callable[[bytes], object] = bytes
) -> Any:
    """`follow` turns a key back into its part. Sequences come back as tuples."""
    make = _build if version == VERSION else Record

    def from_plain(item: dict[str, Any]) -> object:
        name = item.pop(_KIND, None)
        if name == "array":
            return np.frombuffer(item["data"], item["type"]).reshape(item["shape"]).copy()
        return item if name is None else make(name, item)

    tree = msgpack.unpackb(
        data,
        object_hook=from_plain,
        ext_hook=lambda code, key: follow(key),
        use_list=False,
        strict_map_key=False,
    )
    if version == VERSION:
        return tree
    for earlier in range(version, VERSION):
        tree = _map_records(STEPS[earlier], tree)
    return _map_records(lambda record: _build(*record), tree)


def _to_plain(item: Any) -> object:
    if type(item) is tuple:
        return list(item)
    if name := _NAMES.get(type(item)):
        return {_KIND: name} | {key: getattr(item, key) for key in RECORDS[name]}
    if isinstance(item, np.ndarray):
        return {_KIND: "array", "type": item.dtype.str, "shape": item.shape, "data": item.tobytes()}
    if isinstance(item, np.generic):
        return item.item()
    raise TypeError(f"{type(item).__name__} is not a stored class")


def _build(name: str, values: dict[str, Any]) -> object:
    return _CLASSES[name](**values)


def _map_records(change: Callable[[Record], object], item: Any) -> Any:
    """Innermost first."""
    if type(item) is Record:
        return change(Record(item.name, _map_records(change, item.fields)))
    if type(item) is dict:
        return {key: _map_records(change, each) for key, each in item.items()}
    return tuple(_map_records(change, each) for each in item) if type(item) is tuple else item
