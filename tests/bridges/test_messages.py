"""MQTT payloads, as different publishers write them."""

import json
import math
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softsensor.bridges.inbound import BAD, Frame, Reading
from softsensor.bridges.mqtt.messages import read_frame, read_lab, read_tag
from softsensor.errors import Refused
from softsensor.tables import Lab

T = 1_772_344_800.0  # 2026-03-01 06:00 UTC


@pytest.mark.parametrize(
    "payload",
    [
        '{"t": 1772344800, "values": {"a": 1.5, "b": 7}, "quality": {"b": "Bad"}}',
        '{"timestamp": 1772344800000, "a": "1.5", "b": null}',
        '\ufeff{"time": "2026-03-01T07:00:00+01:00", "a": 1.5, "b": NaN}\r\n',
        '{"t": "2026-03-01T06:00:00Z", "values": {"a": 1.5}, "quality": {"b": "bad"}}',
        '{"t": 1772344800, "a": {"value": 1.5}, "b": {"value": 7, "quality": 0}}',
        '{"t": 1772344800, "a": 1.5, "b": "I/O Timeout", "seq": 4}',
    ],
)
def test_each_form_of_a_frame_reads_the_same(payload):
    assert read_frame(payload.encode()) == Frame(T, {"a": Reading(1.5), "b": BAD})


def test_one_quality_for_a_whole_frame_marks_each_tag():
    assert read_frame(b'{"a": 1, "b": 2, "quality": "bad"}').readings == {"a": BAD, "b": BAD}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b"81.2\n", (Reading(81.2), None)),
        (b"true", (Reading(1.0), None)),
        (b"null", (BAD, None)),
        (b'{"value": 3, "quality": "UNCERTAIN", "t": 5}', (Reading(3.0, "uncertain"), 5.0)),
        (b'{"value": 3, "quality": false}', (BAD, None)),
    ],
)
def test_a_tag_is_a_number_or_an_object(payload, expected):
    assert read_tag(payload) == expected


def test_a_lab_keeps_its_sensor_revision_and_limit():
    body = {"sensor": "column", "output": "butane", "id": 7, "sampled_at": "2026-03-01T06:00Z"}
    body |= {"value": 1, "revision": 2, "censored": "below"}
    expected = Lab("7", "column/butane", T, 1.0, None, 2, "below")
    assert read_lab(json.dumps(body).encode()) == expected


@pytest.mark.parametrize(
    ("read", "payload", "words"),
    [
        (read_frame, b'{"t": "2026-03-01 06:00", "a": 1}', "with its zone"),
        (read_frame, b"[" * 100_000, "not JSON"),
        (read_frame, b" " * (2 << 20), "at most"),
        (read_frame, b'{"\\ud800": 1}', "not JSON"),
        (read_tag, b"81,2", "not JSON"),
        (read_lab, b'{"output": "butane", "value": 1}', "needs `sampled_at`"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, payload, words):
    with pytest.raises(Refused, match=words):
        read(payload)


KEYS = st.sampled_from(["t", "values", "value", "quality", "output", "sampled_at", "id", "a"])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, JSON) | JSON)
def test_any_json_is_refused_or_fit_for_the_wire(body):
    payload = json.dumps(body).encode()
    for read in (read_tag, read_lab):
        with suppress(Refused):
            msgpack.packb(read(payload))
    with suppress(Refused):
        frame = read_frame(payload)
        assert 0 <= frame.t < 1e11
        assert all(each == BAD or math.isfinite(each.value) for each in frame.readings.values())
