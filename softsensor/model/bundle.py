"""The bundle: everything needed to serve and retrain a sensor, as one file of plain data.

A file is MAGIC, the format version (2 bytes, big-endian), the SHA-256 of the rest, and the rest:
MessagePack as `codec` writes it.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from softsensor.errors import BundleError
from softsensor.files import replacing
from softsensor.model.codec import pack, stored, unpack
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples
from softsensor.model.tags import Tags
from softsensor.model.windows import Windows
from softsensor.tables import Array

MAGIC = b"softsensor bundle\n"
FORMAT_VERSION = 1
MAX_BYTES = 2**31
# Labs of each output that a bundle keeps, and that a retrain uses.
MEMORY_LABS = 1500


@stored
@dataclass(frozen=True, eq=False)
class Bundle:
    tags: Tags
    windows: Windows
    outputs: tuple[OutputModel, ...]
    memory: tuple[Samples, ...]  # each output's latest labs, for retraining
    # The last frames of the history, so that a stream that continues it needs no warm-up.
    tail_times: Array
    tail_values: Array
    options: Mapping[str, Any]  # the training options, with the seed
    report: Mapping[str, Any]  # metrics, convergence, warnings, and the hash of the data
    aliases: Mapping[str, str] = field(default_factory=dict)  # name in a frame: tag

    def __post_init__(self) -> None:
        tag, features = self.windows.tag, len(self.windows)
        sizes = [len(self.windows.near), len(self.windows.far)]
        for model, memory in zip(self.outputs, self.memory, strict=True):
            region = model.state.region
            sizes += [len(model.sensitivity), len(region.low), len(region.high)]
            sizes.append(memory.features.shape[1])
        if set(sizes) != {features} or not 0 <= tag.min() <= tag.max() < len(self.tags):
            raise ValueError("the parts of the bundle do not fit together")
        if self.tail_values.shape != (len(self.tail_times), len(self.tags)):
            raise ValueError("the bundle's last frames do not fit its tags")

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.outputs)

    @property
    def checksum(self) -> str:
        return hashlib.sha256(pack(self)).hexdigest()

    def to_bytes(self) -> bytes:
        body = pack(self)
        return MAGIC + FORMAT_VERSION.to_bytes(2) + hashlib.sha256(body).digest() + body

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the bundle") -> "Bundle":
        if not data.startswith(MAGIC):
            raise BundleError(f"{source} is not a bundle; make one with `softsensor train`")
        rest = memoryview(data)[len(MAGIC) :]
        version, checksum, body = int.from_bytes(rest[:2]), rest[2:34], rest[34:]
        if version > FORMAT_VERSION:
            raise BundleError(
                f"{source} has format version {version}, newer than the {FORMAT_VERSION} that "
                "this softsensor reads; upgrade softsensor"
            )
        damaged = f"{source} is damaged ({{}}); copy it again, or train a new one"
        if hashlib.sha256(body).digest() != checksum or not version:
            raise BundleError(damaged.format("its checksum does not match"))
        try:
            bundle = unpack(body)
        except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
            raise BundleError(damaged.format(error)) from None
        if not isinstance(bundle, cls):
            raise BundleError(damaged.format("it holds something else"))
        return bundle

    def save(self, path: str | Path) -> None:
        with replacing(Path(path), BundleError) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> "Bundle":
        path = Path(path)
        if not path.is_file():
            raise BundleError(f"there is no bundle at {path}; make one with `softsensor train`")
        if path.stat().st_size > MAX_BYTES:
            raise BundleError(f"{path} is larger than the {MAX_BYTES >> 30} GB a bundle may be")
        return cls.from_bytes(path.read_bytes(), str(path))
