"""The bundle: everything needed to serve and retrain a sensor, as one file of plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from softsensor.definition.schema import Definition
from softsensor.errors import BundleError
from softsensor.files import replacing
from softsensor.formats import envelopes
from softsensor.formats.codec import pack, stored
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples
from softsensor.model.tags import Tags
from softsensor.model.windows import Windows
from softsensor.tables import Array

MAX_BYTES = 2**31
# Labs of each output that a bundle keeps, and that a retrain uses.
MEMORY_LABS = 1500

LabIds = Mapping[str, tuple[float, float, int]]  # id: sample time, value and revision


@stored("bundle")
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
    aliases: Mapping[str, str] = field(default_factory=dict)  # another name: tag or output
    lab_delay: float = 0.0  # from sample to report, for nine labs in ten
    lab_ids: Mapping[str, LabIds] = field(default_factory=dict)  # of `memory`, by output

    def __post_init__(self) -> None:
        tag, features = self.windows.tag, len(self.windows)
        sizes = [len(self.windows.near), len(self.windows.far)]
        for model, memory in zip(self.outputs, self.memory, strict=True):
            domain = model.state.domain
            sizes += [len(model.sensitivity), len(domain.low), len(domain.high)]
            sizes.append(memory.features.shape[1])
        if set(sizes) != {features} or not 0 <= tag.min() <= tag.max() < len(self.tags):
            raise ValueError("the parts of the bundle do not fit together")
        if self.tail_values.shape != (len(self.tail_times), len(self.tags)):
            raise ValueError("the bundle's last frames do not fit its tags")
        # Outputs that are analysed from the same samples need only one copy of their features.
        for one, other in pairwise(self.memory):
            if np.array_equal(one.times, other.times) and np.array_equal(
                one.features, other.features
            ):
                vars(other)["features"] = one.features

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.outputs)

    @cached_property
    def definition(self) -> Definition:
        return Definition.given(self.options.get("definition"))

    @cached_property
    def specified(self) -> tuple[str, ...]:
        """The outputs that have a specification."""
        return tuple(x for x in self.output_names if self.definition.output(x).specification)

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each name that a frame may use for a tag, with the tag's column."""
        own = {tag: self.tags.columns[tag] for tag in self.tags.measured}
        return {name: own[tag] for name, tag in self.aliases.items() if tag in own} | own

    @cached_property
    def checksum(self) -> str:
        """Its identity: that of the file that it came from, whatever the file's format version."""
        return envelopes.checksum(pack(self))

    def identified(self, checksum: str) -> "Bundle":
        vars(self)["checksum"] = checksum
        return self

    def to_bytes(self) -> bytes:
        return envelopes.write_bundle_file(self)

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the bundle") -> "Bundle":
        return cls.identified(*envelopes.read_bundle_file(data, source, cls))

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
