"""Check a definition against the history, and work out the inputs and structure of each output."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

import numpy as np

from softsensor.definition.formula import parse, quoted
from softsensor.definition.schema import Definition, OutputDefinition
from softsensor.errors import ConfigError, DataError
from softsensor.model.calculation import fill, held, program_of, with_calculated
from softsensor.model.structure import BoundedInput, Structure
from softsensor.model.tags import Tag, Tags, needed_for
from softsensor.model.windows import Windows
from softsensor.tables import Array, Frames, Lab

LOG_MARGIN = 3.0  # the transform is a true log for this many times beyond the labs
SLOPE_ROWS = 500  # at which a formula's own gains are measured


class Plan:
    def __init__(
        self,
        definition: Definition,
        running: str | None,
        tags: Sequence[str],
        labs: Mapping[str, Sequence[Lab]],
    ) -> None:
        """`running` must hold as well as the definition's condition. `labs` are by output."""
        self.definition, self.warnings = definition, list[str]()
        conditions = [each for each in (definition.running, running) if each]
        self.running = (
            " and ".join(f"({x})" for x in conditions) if conditions[1:] else "".join(conditions)
        )
        self._check(tags, conditions, labs)
        self.calculated = dict(definition.calculated)
        incumbents = {each.incumbent for each in definition.outputs.values()}
        usable = [x for x in (*tags, *self.calculated) if x not in (definition.grade, *incumbents)]
        self.inputs = {name: self._inputs(name, usable) for name in labs}
        self._logs = {name: self._log_between(name, each) for name, each in labs.items()}
        self.formulas = {name: self._add_formula(name) for name in labs if self._of(name).formula}

    def _of(self, output: str) -> OutputDefinition:
        return self.definition.output(output)

    def _check(self, tags: Sequence[str], conditions: list[str], outputs: Collection[str]) -> None:
        definition = self.definition
        known = {*tags, *definition.calculated}
        if both := [x for x in definition.calculated if x in tags or x in outputs]:
            raise DataError(f"{both[0]} is in the files and also under [calculated]; rename one")
        formulas = {f"calculated.{name}": text for name, text in definition.calculated.items()}
        for text in conditions:
            with _place("the running condition"):
                parse(text).require(known)
        for name, each in definition.outputs.items():
            if name not in outputs:
                # It may have been left out with --outputs, but a slip must not pass unseen.
                if get_close_matches(
                    name.casefold(),
                    [x.casefold() for x in outputs if x not in definition.outputs],
                    1,
                    0.8,
                ):
                    _require(f"outputs.{name}", [name], outputs, "labs of")
                self.warnings.append(f"The definition's output {name} has no labs here.")
                continue
            formulas |= {f"outputs.{name}.formula": each.formula} if each.formula else {}
            _require(
                f"outputs.{name}",
                [*(each.inputs or ()), *each.gains],
                known - {definition.grade or ""},
            )
            _require(f"outputs.{name}.incumbent", filter(None, [each.incumbent]), known)
        for place, text in formulas.items():
            with _place(f"the definition's {place}"):
                parse(text).require(known)
        _require("grade", filter(None, [definition.grade]), tags)
        if unknown := [name for name in definition.tags if name not in known]:
            self.warnings.append(
                f"The definition describes {', '.join(unknown)}, which the frames lack."
            )

    def _sources(self, name: str) -> set[str]:
        return {tag.name for tag in needed_for([name], self.calculated)} - {name}

    def _inputs(self, output: str, usable: list[str]) -> list[str]:
        """Unless they are listed, none is a second way from a bounded input to the output."""
        given = self._of(output)
        listed = list(dict.fromkeys(usable if given.inputs is None else given.inputs))
        if not given.gains:
            return listed
        around = [x for x in listed if x not in given.gains and self._sources(x) & set(given.gains)]
        if given.inputs is None:
            left_out = set(around).union(*map(self._sources, given.gains)) - set(given.gains)
            return [name for name in listed if name not in left_out]
        if around:
            raise ConfigError(
                f"the definition's outputs.{output}: {around[0]} is calculated from an input whose "
                "gain is bounded, and could undo the bound; bound its gain too, or leave it out"
            )
        return listed

    def _log_between(self, output: str, labs: Sequence[Lab]) -> tuple[float, float] | None:
        """On a log scale a gain grows with the value, so bounds on its size narrow the stretch."""
        given, values = self._of(output), np.array([lab.value for lab in labs])
        if given.transform != "log":
            return None
        if np.mean(values > 0) < 0.5:
            raise DataError(
                f"most labs of {output} are not above zero, so it cannot have a log transform"
            )
        low, middle, high = np.quantile(values[values > 0], [0.01, 0.5, 0.99]).tolist()
        ratio, through_formula = np.inf, self._formula_sources(output)
        for name, ends in given.gains.items():
            least, most = sorted(map(abs, ends))
            if name in through_formula and any(0 < abs(end) < np.inf for end in ends):
                ratio = 1.0
            elif ends[0] > 0 or ends[1] < 0:
                ratio = min(ratio, (most / least) ** 0.25)
        return max(low / LOG_MARGIN, middle / ratio), min(high * LOG_MARGIN, middle * ratio)

    def _formula_sources(self, output: str) -> set[str]:
        names = parse(text).tags if (text := self._of(output).formula) else ()
        return {tag.name for tag in needed_for(names, self.calculated)}

    def _add_formula(self, output: str) -> str:
        """The name of the input that has the formula on the scale of the output's transform."""
        name = f"{output} formula"
        self.calculated[name] = str(self._of(output).formula)
        if not (ends := self._logs[output]):
            return name
        inside = f"min(max({quoted(name)}, {ends[0]!r}), {ends[1]!r})"
        self.calculated[f"log {name}"] = f"log({inside}) + {quoted(name)} / {inside} - 1"
        return f"log {name}"

    def inputs_of(self, output: str) -> list[str]:
        """With its formula."""
        return self.inputs[output] + ([self.formulas[output]] if output in self.formulas else [])

    @property
    def all_inputs(self) -> list[str]:
        return list(dict.fromkeys(x for output in self.inputs for x in self.inputs_of(output)))

    def bare_tags(self) -> Tags:
        """Every column that the sensor needs, with the inputs first."""
        grade = self.definition.grade
        more = [*(parse(self.running).tags if self.running else ()), *filter(None, [grade])]
        each = needed_for([*self.all_inputs, *more], self.calculated)
        each = [Tag(x.name, is_grade=True) if x.name == grade else x for x in each]
        return Tags.bare(each, self.running or None)

    def structure(self, output: str, tags: Tags, windows: Windows, frames: Frames) -> Structure:
        """`frames` are some in which the unit runs."""
        given, log, formula = self._of(output), self._logs[output], self.formulas.get(output)

        def features(name: str) -> np.ndarray:
            found = np.flatnonzero(windows.tag == tags.columns.get(name, -1))
            if not len(found):
                raise DataError(
                    f"{output} cannot use {name}, which is constant or empty in training"
                )
            return found

        bounded = []
        for name, ends in given.gains.items():
            own, scale = features(name), tags.each[tags.columns[name]].scale
            low, high = _on_log_scale(ends, log) if log else ends
            slopes = np.zeros(1)
            if formula and name in self._formula_sources(output):
                slopes = _slopes(tags, frames, name, formula)
                with _place(f"the definition's outputs.{output}.gains.{name}"):
                    low, high = _left_by_formula(low, high, slopes)
            bounded.append(
                BoundedInput(
                    name, own, low * scale, high * scale, False, float(slopes.mean() * scale)
                )
            )
        if formula:
            own, scale = features(formula), tags.each[tags.columns[formula]].scale
            bounded.append(BoundedInput(formula, own, scale, scale, is_formula=True))
        free = [tags.columns.get(x, -1) for x in self.inputs[output] if x not in given.gains]
        is_free = np.isin(windows.tag, free)
        if not (is_free.any() or bounded):
            raise DataError(f"every input of {output} is constant or empty in the training frames")
        return Structure(
            is_free, tuple(bounded), int(features(tags.grade)[0]) if tags.grade else -1, log,
            given.range or (-np.inf, np.inf), given.sample_window or 0.0,
        )  # fmt: skip


@contextmanager
def _place(name: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


def _require(
    place: str, names: Iterator[str] | list[str], known: Collection[str], kind: str = "input"
) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(name, known, 1) or [
                x for x in known if x.casefold() == name.casefold()
            ]
            advice = f"; is it {close[0]!r}?" if close else ""
            raise ConfigError(
                f"the definition's {place}: the files have no {kind} {name!r}{advice}"
            )


def _on_log_scale(ends: tuple[float, float], log: tuple[float, float]) -> tuple[float, float]:
    """The bounds on a slope that keep the gain within `ends` at every value."""
    return max(ends[0] / each for each in log), min(ends[1] / each for each in log)


def _slopes(tags: Tags, frames: Frames, name: str, formula: str) -> Array:
    """The formula's own gain for this input, at some of the frames."""
    every = -(-len(frames) // SLOPE_ROWS)
    some = Frames(frames.times[::every], frames.tags, frames.values[::every])
    values = np.array([*map(held, with_calculated(some, tags).values.T)]).T
    column, step = tags.columns[name], 1e-3 * tags.each[tags.columns[name]].scale
    ends = np.ascontiguousarray(np.concatenate([values, values]))
    ends[:, column] += np.repeat([-step, step], len(values))
    fill(*program_of(tags), np.array([each for each in tags.formulas if each != column]), ends)
    slopes = -np.subtract(*np.split(ends[:, tags.columns[formula]], 2)) / (2 * step)
    return slopes[np.isfinite(slopes)]


def _left_by_formula(low: float, high: float, slopes: Array) -> tuple[float, float]:
    """The bounds on what the model adds to a formula with these slopes."""
    least, most = np.quantile(slopes, [0.002, 0.998]).tolist()
    margin = 1e-6 * max(abs(least), abs(most))
    if most - least <= margin:  # it is straight, so the model can offset it everywhere
        return low - least, max(high - most, low - least)
    if least < low - margin or most > high + margin:
        raise ConfigError(
            f"the formula's own gain runs from {least:.3g} to {most:.3g}, outside these bounds"
        )
    # Where the formula flattens out, a model that worked against it would reverse the sign.
    return (0.0 if low >= 0 else min(low - least, 0.0)), (
        0.0 if high <= 0 else max(high - most, 0.0)
    )
