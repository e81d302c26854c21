"""Frame messages to arrays. This runs for every frame, so msgspec checks them and not pydantic."""

import reprlib
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, groupby, starmap
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from softsensor.errors import Refused
from softsensor.grades import LONGEST_GRADE, grade_code
from softsensor.tables import Array, Block, Mark
from softsensor.wire import LATEST_TIME, MAX_FRAME_TAGS, MAX_LIST, unpack_map

MOST_SOURCES = 1000
# A run of this many frames with the same tags gets a decoder of its own. With more tags than this,
# a frame that had them in another order would be slow to read.
LONG_RUN, MOST_USUAL_TAGS = 32, 500
QUALITY_MARKS = {"good": Mark.GOOD, "uncertain": Mark.UNCERTAIN}  # any other word means bad
_NUMBERS = (float, int, bool)
_Cell = float | int | bool | str | None
_quality = attrgetter("quality")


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


class _Frame(msgspec.Struct, gc=False):
    """Nothing in it nests. A message that does not fit is read with limits, and checked by hand."""

    t: Annotated[float, msgspec.Meta(ge=0, lt=LATEST_TIME)]
    values: Annotated[dict[str, _Cell], msgspec.Meta(min_length=1, max_length=MAX_FRAME_TAGS)]
    quality: dict[str, str | None] | None = None
    seq: int | None = None
    source: str | None = None


_decode = msgspec.msgpack.Decoder(_Frame).decode


def _decoder_for(tags: tuple[str, ...]) -> Callable[[bytes], _Frame]:
    """It takes only frames with just these tags, and gives their `values` as a struct. That takes
    half the time of a dict."""
    names = {f"_{column}": tag for column, tag in enumerate(tags)}
    values = msgspec.defstruct(
        "Values", [(name, _Cell) for name in names], rename=names, forbid_unknown_fields=True,
        gc=False,
    )  # fmt: skip
    quality: Any = dict[Literal[tags], str | None] | None  # type: ignore[valid-type]
    fields = [("values", values), ("quality", quality, None)]
    return msgspec.msgpack.Decoder(msgspec.defstruct("Frame", fields, bases=(_Frame,))).decode  # type: ignore[arg-type,return-value]


class FrameReader:
    def __init__(self, counts: Counter[str], refuse: Callable[[Refused], None]) -> None:
        self._counts, self._refuse = counts, refuse
        self._sequences: dict[str | None, int] = {}
        self._usual: tuple[tuple[str, ...], Callable[[bytes], _Frame]] | None = None

    def read(self, bodies: Sequence[bytes]) -> list[Batch]:
        """A bad message is passed to `refuse` and left out."""
        found = self._read_usual(bodies)
        frames: list[_Frame] = []
        for body in bodies[len(found[0].block.times) :] if found else bodies:
            try:
                frames.append(_decode(body))
            except Exception:  # it is a block, or needs a message that says what is wrong
                found += self._batches(frames)
                found, frames = found + self._read_other(body), []
        return found + self._batches(frames) if frames else found

    def _read_usual(self, bodies: Sequence[bytes]) -> list[Batch]:
        """The leading frames that have the tags of the last long run."""
        if not self._usual:
            return []
        (tags, decode), frames = self._usual, list[_Frame]()
        with suppress(Exception):
            frames.extend(map(decode, bodies))
        self._follow_all(frames)
        rows = [msgspec.structs.astuple(frame.values) for frame in frames]  # type: ignore[arg-type]
        return [_batch(tags, frames, rows)] if frames else []

    def _read_other(self, body: bytes) -> list[Batch]:
        try:
            message = unpack_map(body)
            self._follow(message.get("seq"), message.get("source"))
            values, qualities = message.get("values"), message.get("quality")
            if type(values) is not dict and "rows" in message:
                return [_block(message)]
            time = _time(message.get("t"))
            if type(values) is not dict or not values:
                raise Refused("a frame needs `values`, a map from tag to number")
            if not isinstance(qualities, dict | None):
                raise Refused("a frame's `quality` must be a map from tag to quality")
            return self._batches([_Frame(time, values, qualities)])
        except Refused as error:
            self._refuse(error)
        except Exception as error:  # whatever a message holds, it must not end the process
            self._refuse(Refused(f"the frame cannot be read ({type(error).__name__})"))
        return []

    def _batches(self, frames: list[_Frame]) -> list[Batch]:
        self._follow_all(frames)
        found = []
        for tags, alike in groupby(frames, _tags):
            run = list(alike)
            found.append(_batch(tags, run, [frame.values.values() for frame in run]))
            if len(run) >= LONG_RUN and len(tags) <= MOST_USUAL_TAGS:
                self._expect(tags)
        return found

    def _expect(self, tags: tuple[str, ...]) -> None:
        if not (self._usual and self._usual[0] == tags):
            with suppress(ValueError, TypeError):  # a struct cannot have a quote in a name
                self._usual = tags, _decoder_for(tags)

    def _follow_all(self, frames: list[_Frame]) -> None:
        sequences = self._sequences
        for frame in frames:
            if (number := frame.seq) is not None:
                if sequences.get(source := frame.source) == number - 1:
                    sequences[source] = number
                else:
                    self._follow(number, source)

    def _follow(self, number: object, source: object) -> None:
        if type(number) is not int or not isinstance(source, str | None):
            return
        last = self._sequences.get(source)
        if last is not None and number > last + 1:
            self._counts["sequence_gaps"] += 1
            self._counts["frames_missed"] += min(number - last - 1, 10**9)
        if last is not None or len(self._sequences) < MOST_SOURCES:
            self._sequences[source] = number


@lru_cache(maxsize=256)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _batch(tags: tuple[str, ...], frames: list[_Frame], rows: Sequence[Iterable[Any]]) -> Batch:
    shape = len(frames), len(tags)
    marks = np.zeros(shape, np.uint8)
    try:
        values = np.ndarray(shape, float, bytearray().join(starmap(_packer(len(tags)), rows)))
    except struct.error:
        values = _mixed([*chain.from_iterable(rows)], marks.reshape(-1)).reshape(shape)
    if any(map(_quality, frames)):
        _mark_qualities(tags, frames, marks)
    return Batch(tags, Block(np.array([frame.t for frame in frames]), values, marks))


def _mixed(cells: list[Any], marks: np.ndarray) -> Array:
    """One value that is not a number costs its own tag, not the frame."""
    for place in [place for place, cell in enumerate(cells) if type(cell) not in _NUMBERS]:
        if cells[place] is not None:
            marks[place] = Mark.TEXT
        cells[place] = text_code(cells[place])
    return np.array(cells, float)


def _mark_qualities(tags: tuple[str, ...], frames: Iterable[_Frame], marks: np.ndarray) -> None:
    first = 0
    for qualities, alike in groupby(frames, _quality):
        rows = marks[first : (first := first + len(list(alike)))]
        for column, tag in enumerate(tags if qualities else ()):
            if mark := mark_of(qualities.get(tag)):
                rows[:, column] = mark if mark is Mark.BAD else rows[:, column].clip(mark)


def _are_times(times: Array) -> bool:
    return bool(((times >= 0) & (times < LATEST_TIME)).all())


def _time(time: object) -> float:
    if not (type(time) is int or type(time) is float) or not 0 <= time < LATEST_TIME:
        raise Refused(f"a frame needs `t` in seconds since 1970 UTC, not {reprlib.repr(time)}")
    return float(time)


def _tags(frame: _Frame) -> tuple[str, ...]:
    """A tag that is flagged but has no value has gone bad; it has not merely stayed the same.
    It is added to the frame's values."""
    for tag, word in frame.quality.items() if frame.quality else ():
        if word != "good":
            frame.values.setdefault(tag, None)
    return tuple(frame.values)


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
