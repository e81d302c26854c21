"""What training learned about each tag: its scale, its limits and how it moves with the rest."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from softsensor.definition.formula import Formula, parse
from softsensor.formats.codec import stored
from softsensor.tables import Array


@stored("tag")
@dataclass(frozen=True)
class Tag:
    """One tag. Values are in its own units and times in seconds. The defaults screen nothing."""

    name: str
    offset: float = 0.0  # the model sees (value - offset) / scale
    scale: float = 1.0
    low: float = -np.inf  # the physical range
    high: float = np.inf
    max_step: float = np.inf  # a larger move in one period is a spike, until it is seen again
    frozen_after: float = np.inf
    stale_after: float = np.inf
    rest_low: float = -np.inf  # it may sit still at or beyond these, as a shut valve does
    rest_high: float = np.inf
    sparse: bool = False  # it is normally empty between readings, so empty means unchanged
    mean: float = 0.0  # these three are on the model's scale
    spread: float = 1.0
    unexplained: float = 1.0  # deviation of what the other tags cannot tell about it
    memory: float = 1.0  # time constant of its autocorrelation
    residual_memory: float = 1.0  # the same for the unexplained part
    # The user has set these, so neither labs nor live readings change them.
    fixed_low: bool = False
    fixed_high: bool = False
    fixed_frozen_after: bool = False
    is_grade: bool = False  # the model sees an id for each code, and no quantity
    formula: str | None = None  # of a calculated input, over other tags


LIMIT_FIELDS = tuple(field.name for field in fields(Tag) if field.name not in ("name", "formula"))


@stored("tags")
@dataclass(frozen=True, eq=False)
class Tags:
    each: tuple[Tag, ...]
    period: float  # the usual time between frames
    max_gap: float  # a longer time between frames is an outage
    peers: Array  # row j regresses tag j on the others, all less their means
    running: str | None = None  # the condition under which the unit runs

    def __post_init__(self) -> None:
        if self.peers.shape != (len(self.each),) * 2:
            raise ValueError("the tags and their regression differ in size")
        used = [*self.formulas.values(), *filter(None, [self.condition])]
        if not all(name in self.columns for each in used for name in each.tags):
            raise ValueError("a formula names a tag that is not there")

    @classmethod
    def bare(cls, tags: Iterable[Tag], running: str | None = None) -> "Tags":
        """Before anything is learned of them."""
        each = tuple(tags)
        return cls(each, 1.0, 1.0, np.zeros((len(each),) * 2), running)

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(tag.name for tag in self.each)

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """Those that come in frames."""
        return tuple(tag.name for tag in self.each if tag.formula is None)

    @cached_property
    def grade(self) -> str | None:
        return next((tag.name for tag in self.each if tag.is_grade), None)

    @cached_property
    def condition(self) -> Formula | None:
        return parse(self.running) if self.running else None

    @cached_property
    def formulas(self) -> dict[int, Formula]:
        """By column. Each comes after those that it uses."""
        found = {tag.name: parse(tag.formula) for tag in self.each if tag.formula}
        order = TopologicalSorter({name: each.tags for name, each in found.items()}).static_order()
        return {self.columns[name]: found[name] for name in order if name in found}

    @cached_property
    def identities(self) -> tuple[str, ...]:
        """Names that are equal between two bundles only where the columns mean the same."""
        found = [tag.name + "\0grade" * tag.is_grade for tag in self.each]
        for column, formula in self.formulas.items():
            steps = [
                (x.op.name, x.number, x.tag and found[self.columns[x.tag]]) for x in formula.steps
            ]
            found[column] += "\0" + hashlib.sha256(repr(steps).encode()).hexdigest()[:16]
        return tuple(found)

    @cached_property
    def table(self) -> np.ndarray:
        """The tags as records, which compiled code can read by field name."""
        rows = [tuple(getattr(tag, name) for name in LIMIT_FIELDS) for tag in self.each]
        return np.array(rows, dtype=[(name, float) for name in LIMIT_FIELDS])

    def column(self, field: str) -> Array:
        return self.table[field].copy()

    def including(self, more: Iterable[Tag], running: str | None) -> "Tags":
        """With this running condition, and those of these tags that it lacks."""
        each = (*self.each, *(tag for tag in more if tag.name not in self.columns))
        peers = np.pad(self.peers, (0, len(each) - len(self)))
        return replace(self, each=each, peers=peers, running=running)


def needed_for(names: Iterable[str], calculated: Mapping[str, str]) -> list[Tag]:
    """These tags and all that they are calculated from, with no limits."""
    found, waiting = dict[str, Tag](), list(names)
    for name in waiting:
        if name not in found:
            found[name] = Tag(name, formula=calculated.get(name))
            waiting += parse(calculated[name]).tags if name in calculated else ()
    return list(found.values())
