import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softsensor.data import ReadOptions, read_frames, read_history, write_table
from softsensor.data.numbers import meanings
from softsensor.errors import ConfigError, DataError
from softsensor.tables import iso

nan = np.nan
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def column(save, cells, **options):
    lines = (f"{iso(60 * row)};{cell}" for row, cell in enumerate(cells))
    return read_frames(save("time;a", *lines), ReadOptions(**options))[0].values[:, 0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1\xa0234,5", "1'234.5", "−2", "2-", "12,5 %", " 7 "], [1234.5, 1234.5, -2, -2, 12.5, 7]),
        (["TRUE", "false"], [1, 0]),
        (["-9999.0", "3.4E+38", "inf", "#N/A", "about 5", "1.2.3", "<1", "1"], [nan] * 7 + [1]),
    ],
)
def test_numbers_as_people_write_them(save, cells, values):
    np.testing.assert_array_equal(column(save, cells), values)


@pytest.mark.parametrize("cells", [["1,234", "17"], ["1,234", "0.5", "0,5"]])
def test_a_number_with_two_meanings_is_refused(save, cells):
    with pytest.raises(DataError, match=r"line 2, column 'a'.*--decimal"):
        column(save, cells)
    assert column(save, cells, decimal=",")[0] == 1.234


@seeded
@given(st.floats(-1e12, 1e12), st.integers(0, 6))
def test_grouped_numbers_read_back_under_their_mark(number, decimals):
    english = f"{number:,.{decimals}f}"
    german = english.translate(str.maketrans(",.", ".,"))
    assert meanings(english)["."] == meanings(german)[","] == float(f"{number:.{decimals}f}")


def test_a_plant_can_add_its_own_sentinel(save):
    np.testing.assert_array_equal(column(save, [9999, 1], sentinels=[9999]), [nan, 1])


def test_files_join_in_time_and_by_tag_and_the_first_value_stands(save):
    files = [
        *save("time,a,b", f"{iso(60)},2,7", f"{iso(120)},3,7", name="late.csv"),
        *save("time,b,a", f"{iso(0)},7,1", f"{iso(60)},7,9", name="early.csv"),
        *save("time,c", f"{iso(60)},5", name="more.csv"),
    ]
    frames, notes = read_frames(files)
    assert frames.tags == ("a", "b", "c")
    np.testing.assert_array_equal(frames.values, [[1, 7, nan], [2, 7, 5], [3, 7, nan]])
    assert f"same tag and time ('a' at {iso(60)})" in " ".join(notes)


def test_times_that_mostly_repeat_are_refused(save):
    file = save("time,a", *(f"{iso(60 * (row // 4))},{row}" for row in range(12)))
    with pytest.raises(DataError, match="--keep-first"):
        read_frames(file)
    assert read_frames(file, ReadOptions(keep_first=True))[0].values.tolist() == [[0], [4], [8]]


def test_resampling_holds_values_but_never_looks_ahead(save):
    records = [("a", 5, 1), ("b", 70, 5), ("a", 110, "Bad"), ("a", 130, 2), ("a", 86400, 3)]
    file = save("tag,time,value", *(f"{tag},{iso(t)},{value}" for tag, t, value in records))
    frames, _ = read_frames(file, ReadOptions(resample=60))
    np.testing.assert_array_equal(frames.values[:3], [[1, nan], [nan, 5], [2, 5]])
    assert frames.times[[0, -2, -1]].tolist() == [60, 3720, 86400]


def test_resampling_treats_repeated_times_as_joining_does(save):
    early = save("time,a", f"{iso(0)},1", f"{iso(60)},2", f"{iso(120)},", name="early.csv")
    late = save("time,a", f"{iso(60)},9", f"{iso(120)},3", name="late.csv")
    frames, notes = read_frames(early + late, ReadOptions(resample=60))
    assert frames.values.tolist() == [[1], [2], [3]]
    assert f"same tag and time ('a' at {iso(60)})" in " ".join(notes)
    no_seconds = save("time,a", *(f"{iso(60 * (row // 4))},{row}" for row in range(12)))
    with pytest.raises(DataError, match="--keep-first"):
        read_frames(no_seconds, ReadOptions(resample=60))


def test_one_chattering_tag_does_not_stop_resampling(save):
    rows = [f"a,{iso(60 * n)},{n}" for n in range(40)] + [f"b,{iso(0)},{n}" for n in range(6)]
    frames, _ = read_frames(save("tag,time,value", *rows), ReadOptions(resample=60))
    assert frames.values[-1].tolist() == [39, 0]


def test_tags_and_times_can_be_chosen_and_renamed(save):
    file = save("time,U2.TI1,TI2,TI3,F [t/h],P", *(f"{iso(t)},1,2,3,4,5" for t in range(6)))
    options = ReadOptions(
        tags=["TI*", "F [t/h]"],
        exclude_tags=["TI3"],
        aliases={"U2.TI1": "TI1"},
        keep_times=[(1, 5)],
        exclude_times=[(2, 4)],
    )
    frames, _ = read_frames(file, options)
    assert (frames.tags, frames.times.tolist()) == (("TI1", "TI2", "F [t/h]"), [1, 4])
    with pytest.raises(DataError, match="no tag matches --tags 'T1'"):
        read_frames(file, ReadOptions(tags=["T1", "P"]))
    with pytest.raises(DataError, match="no values are left"):
        read_frames(file, ReadOptions(keep_times=[(10, 20)]))


def test_progress_rises_to_one(save):
    shares = []
    read_history(save("time,a", f"{iso(0)},1") * 2, progress=shares.append)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0.5, 1)


@pytest.mark.parametrize("wrong", [{"timezone": "Mars"}, {"period": 0}, {"columns": {"x": "y"}}])
def test_a_wrong_option_is_refused_at_once(wrong):
    with pytest.raises(ConfigError):
        ReadOptions(**wrong)


@seeded
@given(
    st.lists(st.text("ab=+-@'\",;%é<1", min_size=1, max_size=6), min_size=1, unique=True),
    st.integers(0, 2**32),
)
def test_what_is_written_reads_back_exactly(tmp_path_factory, tags, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("out") / "a.csv"
    times = 1.7e9 + np.cumsum(rng.integers(1, 1000, 5)) / 8
    values = rng.normal(size=(5, len(tags))) * 10.0 ** rng.integers(-20, 20, len(tags))
    values[1, 0] = nan
    write_table(path, times, dict(zip(tags, values.T, strict=True)))
    frames, _ = read_frames([path])
    assert (frames.tags, frames.times.tolist()) == (tuple(tags), times.tolist())
    np.testing.assert_array_equal(frames.values, values)


def test_written_text_is_never_a_formula(tmp_path):
    columns = {"=1+1": np.array([-1.5, nan]), "% Si-2": np.array(["@sum", "good"])}
    write_table(tmp_path / "a.csv", np.array([0, 0.25]), columns)
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "time,'=1+1,% Si-2",
        "1970-01-01T00:00:00Z,-1.5,'@sum",
        "1970-01-01T00:00:00.250Z,,good",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
