"""Says which values each quality, sign or unit column is about, and which columns are in doubt."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from softsensor.data.details import (
    KINDS,
    might_qualify,
    owners_by_name,
    owners_by_place,
    says_good,
)
from softsensor.data.excerpt import Excerpt
from softsensor.data.roles import Roles
from softsensor.data.timing import content
from softsensor.data.words import GOOD, SWITCH, is_called, plain

_DIGITS = set("0123456789")


class Attached(NamedTuple):
    values: list[int]
    details: dict[tuple[str, int], list[int]]  # a kind and a value column: the columns about it
    doubts: list[int]  # columns that may change what the values mean


def attach(
    excerpt: Excerpt, roles: Roles, spare: list[int], told: set[int], labs: bool, grade: int | None
) -> Attached:
    """`spare` columns have no role. The role of those in `told` was given by the user."""
    if "tag" not in roles.single:
        return _Wide(excerpt, roles, told, labs, grade).attached()
    details = defaultdict(list)
    for column, kind in sorted(roles.details.items()):
        details[kind, roles.values[0]].append(column)
    judged = not labs and "quality" in roles.details.values()
    doubts = [i for i in spare if not judged and might_qualify(excerpt, i, roles.keys, labs)]
    return Attached(roles.values, dict(details), doubts)


class _Wide:
    """In a wide table a detail belongs to one column of values, or to the whole row."""

    def __init__(
        self, excerpt: Excerpt, roles: Roles, told: set[int], labs: bool, grade: int | None
    ) -> None:
        self.excerpt, self.names, self.told, self.labs = excerpt, excerpt.names, told, labs
        self.keys, self.kinds = roles.keys, dict(roles.details)
        self.holds = {i: content(excerpt.header, i) for i in (*roles.values, *roles.details)}
        self.kinds |= {i: "quality" for i in roles.values if self._is_named_quality(i)}
        self.values = [i for i in roles.values if i not in self.kinds]
        if grade is not None:  # its words are values, as numbers are
            self.values, self.holds[grade] = sorted({*self.values, grade}), "number"
        self.texts = [i for i in self.values if self._holds_words(i)]
        self.measures = sorted(set(self.values) - set(self.texts))

    def attached(self) -> Attached:
        details, doubts, values = defaultdict(list), self._unknown_states(), list(self.values)
        for kind in KINDS:
            columns = sorted(i for i, held in self.kinds.items() if held == kind)
            owners = self._owners(kind, columns)
            for i in columns:
                for value in owners.get(i, ()):
                    details[kind, value].append(i)
                if i not in owners:
                    values.append(i)
                    doubts += [i] * self._matters(kind, i)
        return Attached(sorted(values), dict(details), doubts)

    def _holds_words(self, column: int) -> bool:
        if self.holds[column] != "text":
            return False
        return not all(word.lower() in SWITCH for word in self.excerpt.words(column))

    def _is_named_quality(self, column: int) -> bool:
        name, cells = self.names[column], set(self.excerpt.header.samples[column])
        if self.holds[column] == "number":
            return "192" in cells and len(cells) < 6 and _ends_in_quality(name)
        if self.holds[column] != "text" or not _ends_in_quality(name):
            return False
        states = {cell.lower() for cell in cells} - {"true", "y", "yes"}
        return any(map(GOOD.fullmatch, states)) or (self.labs and is_called("quality", name))

    def _owners(self, kind: str, columns: list[int]) -> dict[int, list[int]]:
        columns = [i for i in columns if not self._is_dead_tag(kind, i)]
        named = owners_by_name(self.names, columns, self.measures)
        rest = [i for i in columns if i not in named]
        owners = {i: [value] for i, value in named.items()}
        if len(rest) == 1 and self._is_for_the_row(kind, rest[0]):
            return owners | {rest[0]: self.measures}
        if len(rest) > 1 or kind == "qualifier":
            owners |= {i: [value] for i, value in self._placed(kind, rest).items()}
        return owners

    def _placed(self, kind: str, columns: list[int]) -> dict[int, int]:
        """The neighbour that each column is about. A sign may stand on either side of it."""
        numeric = [i for i in self.measures if self.holds[i] != "nothing"]
        left, right = (owners_by_place(columns, self.measures, step) for step in (-1, 1))
        alike = {*self.kinds, *self.texts, *self.measures} - set(numeric)  # some may be empty
        after, before = ({i + step for i in numeric} <= alike for step in (1, -1))
        if kind == "qualifier" and left and right:
            return {} if after == before else left if after else right
        stated = all(i in self.told or _ends_in_quality(self.names[i]) for i in columns)
        # Unless every tag has one, a column of OK and Fault may be a tag of its own.
        return (left or right) if stated or after or before or kind != "quality" else {}

    def _is_dead_tag(self, kind: str, column: int) -> bool:
        """Whether its cells may stand in for a tag's own values, as "Bad Input" and "ND" do."""
        name, excerpt = self.names[column], self.excerpt
        if column in self.told or _ends_in_quality(name) or is_called(kind, name):
            return False
        if kind == "qualifier":
            return not excerpt.words(column) & {"<", ">", "<=", ">=", "≤", "≥", "U"}
        return kind == "quality" and not says_good(excerpt, column)

    def _is_for_the_row(self, kind: str, column: int) -> bool:
        lone = sum(self.holds[i] != "nothing" for i in self.measures) <= 1
        if kind == "qualifier":
            return lone
        if column in self.told or is_called(kind, self.names[column]):
            return True
        return lone and self.holds[column] == "text"

    def _matters(self, kind: str, column: int) -> bool:
        """Whether a detail that belongs to no known value could change one."""
        excerpt = self.excerpt
        if not self._is_dead_tag(kind, column):
            return excerpt.varies(column, self.keys) or kind == "qualifier"
        one_word = all(word.isalpha() for word in excerpt.words(column))
        return kind == "quality" and one_word and excerpt.varies(column, self.keys)

    def _unknown_states(self) -> list[int]:
        """Columns of unknown words or codes that mark exceptions, where every value has one."""
        excerpt, measures = self.excerpt, self.measures
        if len(measures) == 1:
            marks = [i for i in self.texts if self.labs or _comes_back(excerpt.cells(i))]
        elif beside := owners_by_place(measures, self.texts, 1):
            marks = list(beside.values())
        else:
            coded = [i for i in measures[1::2] if i not in self.told]
            owners = owners_by_name(self.names, coded, measures[::2])
            paired = len(coded) == len(owners) > 1
            marks = coded if paired and all(excerpt.words(i) <= _DIGITS for i in coded) else []
        return [i for i in marks if might_qualify(excerpt, i, self.keys, self.labs)]


def _comes_back(cells: list[str]) -> bool:
    """Whether some cell returns after another, as a quality does and a product's name need not."""
    return len(list(groupby(cells))) > len(set(cells))


def _ends_in_quality(name: str) -> bool:
    last = plain(name).rpartition(" ")[2]
    return last == "q" or is_called("quality", last)
