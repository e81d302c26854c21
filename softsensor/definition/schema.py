"""The sensor definition, as a TOML file or from Python. docs/definition.md explains each key."""

import math
from collections.abc import Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from softsensor.definition.formula import Formula, parse, quoted
from softsensor.errors import ConfigError
from softsensor.strict import Seconds, Strict, read_toml
from softsensor.tables import MAX_OUTPUTS, MAX_TAGS

MOST_BOUNDED = 30  # gains of one output
LONGEST_SAMPLE_WINDOW = 31 * 86_400.0


def _formula(text: str) -> str:
    try:
        parse(text)
    except ConfigError as error:
        raise ValueError(str(error)) from None
    return text


def _condition(text: str) -> str:
    if not parse(_formula(text)).tags:
        raise ValueError("it names no tag; write a condition such as feed > 20")
    if not parse(text).is_condition:
        raise ValueError("it compares nothing; write a condition such as feed > 20")
    return text


class _Threshold(Strict):
    tag: str
    above: float = -math.inf
    below: float = math.inf


def _as_text(given: object) -> object:
    """A condition may also be `{tag, above, below}`, or a list of conditions that must all hold."""
    if isinstance(given, list | tuple):
        terms = [_as_text(each) for each in given]
        return terms[0] if len(terms) == 1 else " and ".join(f"({each})" for each in terms)
    if not isinstance(given, Mapping):
        return given
    each = _Threshold.model_validate(given)
    sides = [(">", each.above), ("<", each.below)]
    terms = [f"{quoted(each.tag)} {sign} {x!r}" for sign, x in sides if math.isfinite(x)]
    if not (terms and each.above < each.below):
        raise ValueError("give `above`, `below`, or both with above < below")
    return " and ".join(map(str, terms))


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] <= ends[1] or ends[0] == math.inf or ends[1] == -math.inf:
        raise ValueError("give [lowest, highest]; either may be inf or -inf")
    return ends


FormulaText = Annotated[str, AfterValidator(_formula)]
Condition = Annotated[str, BeforeValidator(_as_text), AfterValidator(_condition)]
Interval = Annotated[tuple[float, float], AfterValidator(_ordered)]
Text = Annotated[str, Field(max_length=500)]


class Specification(Strict):
    low: float | None = Field(None, allow_inf_nan=False)
    high: float | None = Field(None, allow_inf_nan=False)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if (self.low, self.high) == (None, None) or not self.ends[0] < self.ends[1]:
            raise ValueError("give `low`, `high`, or both with low < high")
        return self

    @property
    def ends(self) -> tuple[float, float]:
        return (
            -math.inf if self.low is None else self.low,
            math.inf if self.high is None else self.high,
        )


class Label(Strict):
    unit: Text | None = None
    description: Text | None = None


class OutputSettings(Strict):
    """What the runtime's configuration may also set."""

    specification: Specification | None = None
    update: Literal["weights", "bias"] = "weights"
    max_lab_step: float | None = Field(None, gt=0)


class OutputDefinition(OutputSettings, Label):
    inputs: tuple[str, ...] | None = Field(None, max_length=MAX_TAGS)
    gains: dict[str, Interval] = Field(default_factory=dict, max_length=MOST_BOUNDED)
    range: Interval | None = None
    transform: Literal["none", "log"] = "none"
    formula: FormulaText | None = None
    incumbent: str | None = None
    sample_window: Annotated[Seconds, Field(le=LONGEST_SAMPLE_WINDOW)] | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.inputs is not None:
            if not (self.inputs or self.formula):
                raise ValueError("`inputs` is empty; name a tag, or give a `formula`")
            if stray := [name for name in self.gains if name not in self.inputs]:
                raise ValueError(f"`gains` names {stray[0]}, which is not among the `inputs`")
        if self.incumbent in (*(self.inputs or ()), *self.gains):
            raise ValueError(f"the incumbent {self.incumbent} cannot be an input; see `formula`")
        if self.range and self.range[0] == self.range[1]:
            raise ValueError("`range` needs its lowest below its highest")
        return self


class Definition(Strict):
    running: Condition | None = None
    grade: str | None = None
    calculated: dict[str, FormulaText] = Field(default_factory=dict, max_length=MAX_TAGS)
    tags: dict[str, Label] = Field(default_factory=dict)
    outputs: dict[str, OutputDefinition] = Field(default_factory=dict, max_length=MAX_OUTPUTS)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.check(read_toml(Path(path)), Path(path))

    @model_validator(mode="after")
    def _can_be_calculated(self) -> Self:
        try:
            self.formulas  # noqa: B018
        except CycleError as error:
            circle = " -> ".join(reversed(error.args[1]))
            raise ValueError(f"calculated inputs use each other in a circle: {circle}") from None
        except ConfigError as error:
            raise ValueError(str(error)) from None
        if self.grade in self.calculated:
            raise ValueError(f"the grade {self.grade} must be a tag, not a calculated input")
        return self

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """Each calculated input, over measured tags alone."""
        parsed = {name: parse(text) for name, text in self.calculated.items()}
        uses = {name: [x for x in each.tags if x in parsed] for name, each in parsed.items()}
        found: dict[str, Formula] = {}
        for name in TopologicalSorter(uses).static_order():
            found[name] = parsed[name].expanded(found)
        return {name: found[name] for name in parsed}

    def output(self, name: str) -> OutputDefinition:
        return self.outputs.get(name, _UNDEFINED)

    def label(self, name: str) -> Label:
        """Of an output, a tag or a calculated input."""
        return self.outputs.get(name) or self.tags.get(name, _UNDEFINED)

    def overridden(self, outputs: Mapping[str, OutputSettings]) -> "Definition":
        changed = {
            name: self.output(name).model_copy(
                update={key: getattr(given, key) for key in given.model_fields_set}
            )
            for name, given in outputs.items()
        }
        return self.model_copy(update={"outputs": self.outputs | changed})


def _loaded(given: Any) -> Any:
    return Definition.load(given) if isinstance(given, str | Path) else given


_UNDEFINED = OutputDefinition()
GivenDefinition = Annotated[Definition, BeforeValidator(_loaded)]  # or the path of its file
