"""Frame messages to arrays. This runs for every frame, so it checks by hand and not by pydantic."""

import reprlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgpack
import numpy as np

from softsensor.errors import Refused
from softsensor.grades import grade_code
from softsensor.tables import Array, Block, Mark
from softsensor.wire import LATEST_TIME, MAX_LIST, unpack_map
from softsensor.wire.template import Template

MOST_SOURCES, LONGEST_GRADE = 1000, 500
FEWEST_ALIKE = 32  # frames in a row that repay reading them through a template
QUALITY_MARKS = {"good": Mark.GOOD, "uncertain": Mark.UNCERTAIN}  # any other word means bad


def mark_of(quality: object) -> Mark:
    if type(quality) is str:
        return QUALITY_MARKS.get(quality.lower(), Mark.BAD)
    return Mark.GOOD if quality is None else Mark.BAD


def text_code(value: object) -> float:
    """Text may be a grade. For any other tag it is a fault, whatever the number."""
    return grade_code(value) if type(value) is str and len(value) <= LONGEST_GRADE else np.nan


class Batch(NamedTuple):
    """Consecutive frames that carry the same tags."""

    tags: tuple[str, ...]
    block: Block


class _Run:
    __slots__ = ("marks", "tags", "times", "values")

    def __init__(self, tags: tuple[str, ...]) -> None:
        self.tags, self.times, self.values = tags, array("d"), array("d")
        self.marks: dict[int, int] = {}

    def add_mixed(self, values: Iterable[object]) -> None:
        """One value that is not a number costs its own tag, not the frame."""
        del self.values[len(self.times) * len(self.tags) :]
        for value in values:
            if not isinstance(value, float | int | None):
                self.marks[len(self.values)] = Mark.TEXT
            self.values.append(value if isinstance(value, float | int) else text_code(value))

    def add_qualities(self, qualities: dict[str, object]) -> None:
        for place, tag in enumerate(self.tags, len(self.times) * len(self.tags)):
            mark = mark_of(qualities.get(tag))
            if mark is Mark.BAD or (mark and place not in self.marks):
                self.marks[place] = mark

    def batch(self) -> Batch:
        values = np.ndarray((len(self.times), len(self.tags)), float, self.values)
        marks = np.zeros(values.shape, np.uint8)
        if self.marks:
            marks.flat[list(self.marks)] = list(self.marks.values())
        return Batch(self.tags, Block(np.frombuffer(self.times), values, marks))


class FrameReader:
    def __init__(self, counts: Counter[str], refuse: Callable[[Refused], None]) -> None:
        self._counts, self._refuse = counts, refuse
        self._sequences: dict[str | None, int] = {}

    def read(self, bodies: Sequence[bytes]) -> list[Batch]:
        """A bad message is passed to `refuse` and left out."""
        if len(bodies) < FEWEST_ALIKE:
            return self._read_each(bodies)
        found: list[Batch] = []
        unread: list[bytes] = []
        for _, group in groupby(bodies, len):
            run = list(group)
            if len(run) >= FEWEST_ALIKE and (numbers := _varying(run)):
                found += self._read_each(unread)
                first, unread = self._read_each(run[:1]), []
                if first:
                    found.append(_repeated(first[0], *numbers))
                    continue
                del run[0]
            unread += run
        return found + self._read_each(unread)

    def _read_each(self, bodies: Iterable[bytes]) -> list[Batch]:
        found: list[_Run | Batch] = []
        run = None
        for body in bodies:
            try:
                message = unpack_map(body)
                if "seq" in message:
                    self._follow(message)
                time, values = message.get("t"), message.get("values")
                if type(values) is not dict and "rows" in message:
                    found.append(_block(message))
                    run = None
                    continue
                if type(time) is not float or not 0 <= time < LATEST_TIME:
                    time = _time(time)
                if type(values) is not dict or not values:
                    raise Refused("a frame needs `values`, a map from tag to number")
                qualities = message.get("quality")
                if qualities is not None:
                    if type(qualities) is not dict:
                        raise Refused("a frame's `quality` must be a map from tag to quality")
                    values = _with_flagged(values, qualities)
            except Refused as error:
                self._refuse(error)
                continue
            except Exception as error:  # whatever a message holds, it must not end the process
                self._refuse(Refused(f"the frame cannot be read ({type(error).__name__})"))
                continue
            tags = tuple(values)
            if run is None or tags != run.tags:
                found.append(run := _Run(tags))
            try:
                run.values.fromlist([*values.values()])
            except TypeError:
                run.add_mixed(values.values())
            if qualities:
                run.add_qualities(qualities)
            run.times.append(time)
        return [each.batch() if type(each) is _Run else each for each in found]  # type: ignore[misc]

    def _follow(self, message: dict[str, Any]) -> None:
        number, source = message["seq"], message.get("source")
        if type(number) is not int or not isinstance(source, str | None):
            return
        last = self._sequences.get(source)
        if last is not None and number > last + 1:
            self._counts["sequence_gaps"] += 1
            self._counts["frames_missed"] += min(number - last - 1, 10**9)
        if last is not None or len(self._sequences) < MOST_SOURCES:
            self._sequences[source] = number


def _varying(bodies: list[bytes]) -> tuple[Array, list[int], Array] | None:
    """Times, columns and their values, if these frames differ in nothing else."""
    try:
        message = unpack_map(bodies[0])
        values = message.get("values")
        if type(values) is not dict or type(message.get("t")) is not float:
            return None
        columns = {tag: at for at, (tag, each) in enumerate(values.items()) if type(each) is float}
        template = Template(
            lambda x: msgpack.packb(
                message | {"t": x, "values": values | dict.fromkeys(columns, x)}
            )
        )
    except (
        Refused,
        ValueError,
        RecursionError,
    ):  # the packer allows less nesting than the unpacker
        return None
    if (numbers := template.read(bodies)) is None:
        return None
    time_first = [*message].index("t") < [*message].index("values")
    times, rest = (
        (numbers[:, 0], numbers[:, 1:]) if time_first else (numbers[:, -1], numbers[:, :-1])
    )
    return (times.copy(), [*columns.values()], rest) if _are_times(times) else None


def _repeated(frame: Batch, times: Array, columns: list[int], values: Array) -> Batch:
    block = frame.block.take(np.zeros(len(times), int))._replace(times=times)
    block.values[:, columns] = values
    return Batch(frame.tags, block)


def _are_times(times: Array) -> bool:
    return bool(((times >= 0) & (times < LATEST_TIME)).all())


def _time(time: object) -> float:
    if type(time) is not int or not 0 <= time < LATEST_TIME:
        raise Refused(f"a frame needs `t` in seconds since 1970 UTC, not {reprlib.repr(time)}")
    return float(time)


def _with_flagged(values: dict[str, Any], qualities: dict[str, Any]) -> dict[str, Any]:
    """A tag that is flagged but has no value has gone bad; it has not merely stayed the same."""
    if qualities.keys() <= values.keys():
        return values
    return values | {t: None for t, word in qualities.items() if t not in values and word != "good"}


def _block(message: dict[str, Any]) -> Batch:
    tags, times, rows, marks = (message.get(key) for key in ("tags", "times", "rows", "marks"))
    if type(tags) is not list or not tags or not all(type(tag) is str for tag in tags):
        raise Refused("a block needs `tags`, a list of names")
    if type(times) is not bytes or len(times) % 8 or not 0 < len(times) <= 8 * MAX_LIST:
        raise Refused(f"a block needs `times`: 1 to {MAX_LIST} little-endian doubles, as binary")
    shape = (len(times) // 8, len(tags))
    if type(rows) is not bytes or len(rows) != 8 * shape[0] * shape[1]:
        raise Refused("a block needs `rows`: a little-endian double for each time and tag")
    marks = bytes(len(rows) // 8) if marks is None else marks
    if type(marks) is not bytes or len(marks) != len(rows) // 8:
        raise Refused("a block's `marks` must be one byte for each time and tag")
    block = Block(
        np.frombuffer(times, "<f8").astype(float),
        np.frombuffer(rows, "<f8").astype(float).reshape(shape),
        np.minimum(np.frombuffer(marks, np.uint8), Mark.TEXT.value).reshape(shape),
    )
    if not _are_times(block.times):
        raise Refused("a block's `times` must be seconds since 1970 UTC")
    return Batch(tuple(tags), block)
