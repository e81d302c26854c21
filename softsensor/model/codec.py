"""Records to MessagePack and back. Only classes marked `stored` are built, so no code can run.

The names and fields of those classes are the format of bundles and saved state: a change to one
needs a new format version and a migration.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import msgpack
import numpy as np

T = TypeVar("T", bound=type)
_CLASSES: dict[str, Any] = {}
_KIND = "\0kind"  # cannot collide with a tag or output name, which are also used as keys


def stored(cls: T) -> T:
    _CLASSES[cls.__name__] = cls
    return cls


def pack(record: object, link: Callable[[object], bytes | None] = lambda part: None) -> bytes:
    """Where `link` gives a key for a part of the record, the key is written in its place."""

    def plain(part: object) -> object:
        key = link(part)
        return _to_plain(part) if key is None else msgpack.ExtType(0, key)

    return msgpack.packb(record, default=plain, strict_types=True)


def unpack(data: bytes | memoryview, follow: Callable[[bytes], object] = bytes) -> Any:
    """`follow` turns a key back into its part. Sequences come back as tuples."""
    return msgpack.unpackb(
        data,
        object_hook=_from_plain,
        ext_hook=lambda code, key: follow(key),
        use_list=False,
        strict_map_key=False,
    )


def _to_plain(item: Any) -> object:
    if isinstance(item, np.ndarray):
        return {_KIND: "array", "type": item.dtype.str, "shape": item.shape, "data": item.tobytes()}
    if isinstance(item, np.generic):
        return item.item()
    name = type(item).__name__
    if name in _CLASSES:
        keys = [field.name for field in fields(item)] if is_dataclass(item) else item._fields
        return {_KIND: name} | {key: getattr(item, key) for key in keys}
    if type(item) is tuple:
        return list(item)
    raise TypeError(f"{name} is not a stored class")


def _from_plain(item: dict[str, Any]) -> object:
    kind = item.pop(_KIND, None)
    if kind == "array":
        return np.frombuffer(item["data"], item["type"]).reshape(item["shape"]).copy()
    return item if kind is None else _CLASSES[kind](**item)
