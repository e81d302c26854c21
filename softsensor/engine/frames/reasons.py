"""Name the tags at fault as the plant knows them."""

from collections.abc import Collection

from softsensor.model.screen import Codes, Fault
from softsensor.model.tags import Tags


class TagReasons:
    def __init__(self, tags: Tags, out_of_service: Collection[str] = ()) -> None:
        self._tags, self._out_of_service = tags, out_of_service

    def of(self, column: int, faults: Codes) -> list[str]:
        """A calculated input passes the blame to its faulty tags. If it has none, the tags that
        may have done it are named beside it."""
        tags, fault = self._tags, Fault(faults[column])
        name, formula = tags.names[column], tags.formulas.get(column)
        own = f"{'out_of_service' if name in self._out_of_service else fault.name.lower()}:{name}"
        if formula is None:
            return [own]
        sources = self._measured(formula.tags)
        faulty = [each for each in sources if faults[each]]
        if faulty and fault in (Fault.MISSING, Fault.UNCERTAIN, Fault.FROZEN, Fault.STALE):
            return [reason for each in faulty for reason in self.of(each, faults)]
        if fault is Fault.MISSING and (inner := self._undefined(column, faults)) != column:
            return self.of(inner, faults)
        suspects = self._measured(formula.hazards) if fault is Fault.NON_FINITE else sources
        return [own, *(f"in_formula:{tags.names[each]}" for each in suspects)]

    def _measured(self, names: Collection[str]) -> list[int]:
        tags, seen = self._tags, [self._tags.columns[name] for name in names]
        for column in seen:
            inner = tags.formulas[column].tags if column in tags.formulas else ()
            seen += [tags.columns[name] for name in inner if tags.columns[name] not in seen]
        return [column for column in seen if column not in tags.formulas]

    def _undefined(self, column: int, faults: Codes) -> int:
        """The faulty calculated input that this one uses, or else itself."""
        used = (self._tags.columns[name] for name in self._tags.formulas[column].tags)
        return next((each for each in used if faults[each]), column)
