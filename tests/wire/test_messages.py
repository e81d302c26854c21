"""Frames in and predictions out, against plain MessagePack."""

from collections import Counter

import msgpack
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from softsensor.engine.frames.predictions import Flag, Predictions
from softsensor.engine.frames.reasons import TagReasons
from softsensor.errors import Refused
from softsensor.model.tags import Tag, Tags
from softsensor.tables import Mark
from softsensor.wire.control import read_request
from softsensor.wire.frames import LONG_RUN, FrameReader, text_code
from softsensor.wire.predictions import PredictionWriter

NUMBERS = st.floats() | st.integers(-(2**63), 2**64 - 1) | st.booleans()
ANYTHING = st.recursive(
    NUMBERS | st.none() | st.text(max_size=5) | st.binary(max_size=17),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)

REASONS = TagReasons(Tags.bare([Tag("x")]))


def read(bodies):
    refused = []
    return FrameReader(Counter(), refused.append).read(list(bodies)), refused


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), NUMBERS | ANYTHING, min_size=1), max_size=6)
)
def test_each_value_is_read_by_itself(frames):
    batches, refused = read(
        msgpack.packb({"t": t, "values": each}) for t, each in enumerate(frames)
    )
    rows = [(tags, *row) for tags, block in batches for row in zip(*block, strict=True)]
    assert not refused and [row[1] for row in rows] == list(range(len(frames)))
    for frame, (tags, _, values, marks) in zip(frames, rows, strict=True):
        numbers = [x if isinstance(x, int | float) else text_code(x) for x in frame.values()]
        assert tags == tuple(frame) and np.array_equal(
            values, np.array(numbers, float), equal_nan=True
        )
        texts = [not isinstance(x, int | float | None) for x in frame.values()]
        assert (marks == Mark.TEXT).tolist() == texts


def test_a_huge_list_in_place_of_a_value_is_refused_unread():
    batches, refused = read([msgpack.packb({"t": 1, "values": {"a": [[]] * 100_000}})])
    assert not batches and len(refused) == 1


@given(
    st.dictionaries(
        st.sampled_from(
            ["t", "values", "quality", "seq", "source", "rows", "times", "tags", "marks"]
        ),
        ANYTHING,
    )
)
def test_any_frame_is_either_read_or_refused(message):
    batches, refused = read([msgpack.packb(message)])
    assert len(batches) + len(refused) == 1


@given(st.binary(max_size=40))
def test_any_bytes_are_refused_cleanly_as_a_request(body):
    try:
        assert read_request(body).op
    except Refused as error:
        assert str(error)


def rows_of(batches):
    return [
        (tags, *(part.tobytes() for part in row))
        for tags, block in batches
        for row in zip(*block, strict=True)
    ]


@given(
    st.dictionaries(st.sampled_from("abcd"), st.floats() | ANYTHING),
    st.dictionaries(
        st.sampled_from(["quality", "seq", "source", "other"]),
        st.just({"a": "bad", "z": "uncertain"}) | ANYTHING,
    ),
    st.dictionaries(st.integers(0, 99), st.tuples(st.sampled_from("tabz"), ANYTHING), max_size=2),
    st.randoms(),
)
def test_a_queue_of_frames_reads_as_they_would_one_at_a_time(values, extras, oddities, random):
    keys, bodies, rng = ["t", "values", *extras], [], np.random.default_rng(0)
    random.shuffle(keys)
    for row in range(100):
        now = {tag: rng.normal() if type(x) is float else x for tag, x in values.items()}
        message = extras | {"t": float(row), "values": now}
        if row in oddities:
            key, odd = oddities[row]
            (message if key == "t" else now)[key] = odd
        bodies.append(msgpack.packb({key: message[key] for key in keys}))
    (batches, refused), alone = read(bodies), [read([body]) for body in bodies]
    assert rows_of(batches) == [row for each, _ in alone for row in rows_of(each)]
    assert [*map(str, refused)] == [str(error) for _, errors in alone for error in errors]


FIELDS = st.sampled_from(["a", "b", 'c"', "t", "values"])


@given(
    st.lists(FIELDS, min_size=1, unique=True),
    st.data(),
    st.dictionaries(
        st.sampled_from(["t", "quality", "seq", "source", "rows"]),
        st.dictionaries(FIELDS, st.sampled_from(["good", "Uncertain", "bad", None])) | ANYTHING,
        max_size=2,
    ),
)
def test_a_frame_reads_the_same_after_a_long_run_of_its_tags(tags, data, extras):
    values = {tag: data.draw(NUMBERS | ANYTHING) for tag in data.draw(st.permutations(tags))}
    values |= data.draw(st.dictionaries(FIELDS, NUMBERS, max_size=1))
    usual = msgpack.packb({"t": 1.0, "values": dict.fromkeys(tags, 1.5), "seq": 0})
    bodies, found = [usual, msgpack.packb({"t": 2, "values": values} | extras), usual], []
    for run in (1, LONG_RUN):
        reader = FrameReader(counts := Counter(), (refused := []).append)
        reader.read([usual] * run)
        rows = [
            (time, dict(zip(names, zip(map(repr, row), marks, strict=True), strict=True)))
            for names, block in reader.read(bodies)
            for time, row, marks in zip(*block, strict=True)
        ]
        found.append((rows, counts, [*map(str, refused)]))
    assert found[0] == found[1]


def test_frames_of_one_length_keep_their_own_tags_and_times():
    frames = [{"t": float(t), "values": {"ab"[t == 50]: 0.5}} for t in range(100)]
    assert [tags for tags, _ in read(map(msgpack.packb, frames))[0]] == [("a",), ("b",), ("a",)]
    frames[50] = {"t": 1.7e12, "values": {"a": 0.5}}
    batches, refused = read(map(msgpack.packb, frames))
    assert (len(rows_of(batches)), len(refused)) == (99, 1)


def test_a_tag_that_is_flagged_bad_without_a_value_is_bad():
    frame = {"t": 1, "values": {"a": 1.0}, "quality": {"a": "Uncertain", "b": 0}}
    ((tags, block),), _ = read([msgpack.packb(frame)])
    assert (tags, block.marks.tolist()) == (("a", "b"), [[Mark.UNCERTAIN, Mark.BAD]])


def test_a_name_that_is_not_utf8_costs_one_tag():
    body = msgpack.packb({"t": 1, "values": {"a": 1.0, "zz": 2.0}}).replace(b"zz", b"\xff\xfe")
    ((tags, block),), _ = read([body])
    assert (tags[0], block.values[0, 0]) == ("a", 1.0)


@given(
    st.lists(st.text(min_size=1), min_size=1, max_size=20, unique=True),
    st.integers(1, 12),
    st.integers(1, 70_000),
)
def test_predictions_decode_to_their_numbers_however_many_are_written_at_once(outputs, rows, model):
    rng, shape = np.random.default_rng(rows), (rows, len(outputs))
    numbers, flags = rng.normal(size=(rows, 3, len(outputs))), np.zeros(shape, np.uint16)
    numbers[0, :, 0], flags[0, 0] = np.nan, Flag.STOPPED | Flag.BAD
    times, faults = rng.random(rows), np.zeros((rows, 1), np.uint8)
    published = Predictions(
        model,
        tuple(outputs),
        ("x",),
        times,
        numbers,
        flags,
        faults,
        np.ones((len(outputs), 1)),
        REASONS,
    )
    messages = [*map(msgpack.unpackb, PredictionWriter("s", outputs).each(published))]
    found = [
        [[each[part][name] for name in outputs] for part in ("values", "low", "high")]
        for each in messages
    ]
    assert np.array_equal(np.array(found, float), numbers, equal_nan=True)
    assert [(each["t"], each["model"]) for each in messages] == [(t, model) for t in times]
    assert messages[0]["values"][outputs[0]] is None
    assert [each.get("reasons") for each in messages] == [{outputs[0]: ["stopped"]}] + [None] * (
        rows - 1
    )


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_each_prediction_has_its_own_reasons_through_runs_of_faults(runs):
    lengths, kinds, codes = np.array(runs).T
    flags = np.array([0, Flag.INPUT, Flag.DRIFT, Flag.INPUT | Flag.BAD], np.uint16)
    flags = flags[kinds].repeat(lengths)[:, None]
    faults = codes.repeat(lengths).astype(np.uint8)[:, None]
    times, numbers = np.arange(len(flags), dtype=float), np.ones((len(flags), 3, 1))
    published = Predictions(
        1, ("y",), ("x",), times, numbers, flags, faults, np.ones((1, 1)), REASONS
    )
    messages = map(msgpack.unpackb, PredictionWriter("s", ["y"]).each(published))
    assert [(each["t"], each["quality"], each.get("reasons", {})) for each in messages] == [
        (row, *published.verdicts(row)) for row in range(len(times))
    ]
