"""What the reader dropped and assumed, gathered into sentences."""

from collections.abc import Callable
from dataclasses import dataclass, field

EXAMPLES = 3


@dataclass
class _Note:
    sources: dict[str, None] = field(default_factory=dict)
    examples: dict[str, None] = field(default_factory=dict)
    count: int = 0


class Notes:
    """The same remark about many files or cells becomes one sentence."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, str], _Note] = {}
        # For times that state their zone (True) and times that do not, a file that has them.
        self.zoned: dict[bool, str] = {}
        self.units: dict[str, str] = {}  # the unit in which each tag or output is kept
        self.title_units: dict[str, str] = {}  # those that only a header gives; they change nothing

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back all that is noted from now on."""
        notes = {
            key: _Note(dict(note.sources), dict(note.examples), note.count)
            for key, note in self._notes.items()
        }
        zoned, units = dict(self.zoned), dict(self.units)

        def restore() -> None:
            self._notes, self.zoned, self.units = notes, zoned, units

        return restore

    def say(self, source: str, sentence: str) -> None:
        self._notes.setdefault(("", sentence), _Note()).sources[source] = None

    def count(self, source: str, count: int, noun: str, fate: str, *examples: str) -> None:
        """Add to a sentence such as "3 rows left out for having no time (line 4; line 9)"."""
        if count:
            note = self._notes.setdefault((noun, fate), _Note())
            note.count += int(count)
            note.sources[source] = None
            note.examples.update(dict.fromkeys(examples[: EXAMPLES - len(note.examples)]))

    def sentences(self) -> list[str]:
        return [_sentence(*key, note) for key, note in self._notes.items()]


def _sentence(noun: str, text: str, note: _Note) -> str:
    source, *others = note.sources
    if others:
        source += f" and {counted(len(others), 'other file')}"
    if noun:
        text = f"{counted(note.count, noun)} {text}"
    if note.examples:
        text += f" ({'; '.join(note.examples)}{'; ...' * (note.count > len(note.examples))})"
    return f"{source}: {text}." if source else f"{text[0].upper()}{text[1:]}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def quoted(text: str | None) -> str:
    return repr(text if text is None or len(text) <= 60 else text[:57] + "...")
