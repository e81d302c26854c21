"""A grade's text becomes its code in every layout, and the units that files state are kept."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from softsensor.cli import main
from softsensor.data import ReadOptions, read_frames, read_history
from softsensor.data.dataframes import as_frames
from softsensor.grades import grade_code
from softsensor.tables import iso
from tests.data.books import workbook

OPTIONS = ReadOptions(grade="product")
TIMES = [iso(1.7e9 + 60 * row) for row in range(60)]
# Each pair could pass for something else: tags, qualities, units, states, signs or zones.
NAMES = [
    ("PP-1100", "PP-2200"), ("Good", "Reject"), ("10 W", "5%"), ("on", "off"), ("<5", "ND"),
    ("kg", "bar"), ("UTC", "CET"), ("192", "0"), ("101", "B 7"),
]  # fmt: skip


def campaign(names):
    return [names[row // 7 % 2] if row != 20 else "" for row in range(len(TIMES))]


def rows_of(names):
    return [
        (time, 1.5 + row, grade)
        for row, (time, grade) in enumerate(zip(TIMES, campaign(names), strict=True))
    ]


def lines(layout, names):
    if layout == "wide":
        return ["time,flow,product", *(f"{t},{x},{g}" for t, x, g in rows_of(names))]
    if layout == "long":
        pairs = ((f"{t},flow,{x}", f"{t},product,{g}") for t, x, g in rows_of(names))
        return ["time,tag,value", *(line for pair in pairs for line in pair)]
    pairs = ((f"{t},flow,{x},{g}", f"{t},level,{x * x},{g}") for t, x, g in rows_of(names))
    return ["time,tag,value,product", *(line for pair in pairs for line in pair)]


def check(frames, names):
    flows, codes = frames.select(["flow", "product"]).values.T
    np.testing.assert_array_equal(codes, [grade_code(name) for name in campaign(names)])
    np.testing.assert_array_equal(flows, 1.5 + np.arange(len(TIMES)))


@pytest.mark.parametrize("names", NAMES, ids="/".join)
@pytest.mark.parametrize("layout", ["wide", "long", "beside"])
def test_text_becomes_codes_whatever_it_looks_like(save, layout, names):
    frames, notes = read_frames(save(*lines(layout, names)), OPTIONS)
    check(frames, names)
    assert not notes


def test_workbooks_and_parquet_give_the_same_codes(tmp_path):
    header, rows = ("time", "flow", "product"), rows_of(NAMES[0])
    check(read_frames(workbook(tmp_path / "a.xlsx", Data=[header, *rows]), OPTIONS)[0], NAMES[0])
    table = pl.DataFrame(rows, header, orient="row").cast({"product": pl.Categorical})
    table.write_parquet(tmp_path / "a.parquet")
    check(read_frames([tmp_path / "a.parquet"], OPTIONS)[0], NAMES[0])


def test_a_file_of_grade_changes_is_held_by_resampling_under_its_alias(save):
    changes = save("time,Recipe", f"{TIMES[0]},A", f"{TIMES[30]}, b ", name="changes.csv")
    flows = save("time,flow", *(f"{time},{row}" for row, time in enumerate(TIMES)))
    options = ReadOptions(grade="product", aliases={"Recipe": "product"}, resample=600)
    codes = read_frames(flows + changes, options)[0].select(["product"]).values[:, 0]
    assert codes.tolist() == [grade_code("a")] * 3 + [grade_code("B")] * 4


def test_a_historians_word_for_no_value_and_a_bad_quality_are_no_grade(save):
    cells = ["A,Good", "I/O Timeout,Good", "#N/A,Good", "B,Bad", "B,Good"]
    rows = (f"{time},1.5,{cell}" for time, cell in zip(TIMES, cells, strict=False))
    frames, _ = read_frames(save("time,flow,product,product.Quality", *rows), OPTIONS)
    assert np.isnan(frames.values).tolist() == [[False, gone] for gone in (0, 1, 1, 1, 0)]


def test_padding_and_the_form_of_an_accent_do_not_make_another_grade(save):
    cells = ["Caf\u00e9 7", "CAFE\u0301  7", "caf\u00e9 7\0"]
    rows = (f"{time},{cell}" for time, cell in zip(TIMES, cells, strict=False))
    frames, _ = read_frames(save("time,product", *rows), OPTIONS)
    assert frames.values[:, 0].tolist() == [grade_code(cells[0])] * 3


def test_what_convert_writes_reads_back_to_the_same_codes(save, tmp_path):
    (file,), out = save(*lines("long", NAMES[0])), tmp_path / "clean.csv"
    CliRunner().invoke(main, ["convert", str(file), "--grade", "product", "--out", str(out)])
    for options in (OPTIONS, ReadOptions()):
        check(read_frames([out], options)[0], NAMES[0])


@pytest.mark.parametrize("names", [NAMES[0], ("101", "B 7")], ids="/".join)
def test_text_and_categories_in_data_frames_become_codes(names):
    rows = [(time, flow, grade or None) for time, flow, grade in rows_of(names)]
    header = ["time", "flow", "product"]
    pandas, polars = pd.DataFrame(rows, columns=header), pl.DataFrame(rows, header, orient="row")
    categories = pandas.astype({"product": "category"}), polars.cast({"product": pl.Categorical})
    for table in (pandas, polars, *categories):
        check(as_frames(table, "product"), names)


def test_units_are_found_in_titles_rows_columns_and_cells(save):
    wide = save("time,T,F,P [bar],L (west)", ",°C,[t/h],,", f"{TIMES[0]},1,2,3,4", name="w.csv")
    long = save("time,tag,value,unit", f"{TIMES[0]},W,1,kW", f"{TIMES[0]},V,2,m3/h", name="l.csv")
    labs = save("sampled_at,output,value", f"{TIMES[0]},S,3 ppm", name="labs.csv")
    history = read_history(wide + long, labs, options=ReadOptions(aliases={"W": "power"}))
    expected = {"T": "°C", "F": "t/h", "P [bar]": "bar", "power": "kW", "V": "m3/h", "S": "ppm"}
    assert history.units == expected
