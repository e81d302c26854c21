"""Frames and labs from a data frame of any library, and predictions back into one."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from softsensor.errors import DataError
from softsensor.grades import grade_code
from softsensor.tables import Array, Frames, Lab, iso

Time = float | datetime | str
_LAB_COLUMNS = ("sampled_at", "output", "value")


def seconds(time: Time) -> float:
    """Since 1970. A time with no zone is UTC."""
    try:
        time = datetime.fromisoformat(time) if isinstance(time, str) else time
        if isinstance(time, datetime):
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        return (
            _datetimes(np.array([time])).item() if isinstance(time, np.datetime64) else float(time)
        )
    except (TypeError, ValueError):
        raise DataError(f"{time!r} is not a time; give seconds, a datetime or ISO 8601") from None


def as_frames(data: Any, grade: str | None = None) -> Frames:
    """A row a time and a column a tag. Columns that hold neither numbers nor times are left out,
    except for that of the `grade`, whose text becomes codes."""
    if isinstance(data, Frames):
        return data
    table = _table(data, "frames")
    column = _time_column(table)
    tags = [
        name
        for name, kind in table.schema.items()
        if name != column and (_is_numeric(kind) or name == grade)
    ]
    values = np.empty((len(table), len(tags)))
    for place, tag in enumerate(tags):
        cells = table[tag]
        values[:, place] = (
            cells.cast(nw.Float64).to_numpy() if _is_numeric(cells.dtype) else _grade_codes(cells)
        )
    for name in (x for x in table.columns if x != column and x not in tags):
        if any(map(_is_number, table[name].drop_nulls().head(100).to_list())):
            raise DataError(f"the column {name} holds numbers as text; convert it, or drop it")
    times = _times(table[column] if column else _index(table))
    return Frames(times, tuple(map(str, tags)), values)


def _is_numeric(kind: nw.dtypes.DType) -> bool:
    return kind.is_numeric() or kind == nw.Boolean


def _grade_codes(column: nw.Series[Any]) -> Array:
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    texts = ("" if empty else str(cell) for cell, empty in cells)
    return np.array([grade_code(text) for text in texts])


def as_labs(data: Any) -> list[Lab]:
    """A row a result, with the columns of a clean lab file."""
    if not nw.dependencies.is_into_dataframe(data):
        labs = list(data) if isinstance(data, Iterable) else [data]
        if not all(isinstance(lab, Lab) for lab in labs):
            raise DataError("labs must be a data frame, or a list of softsensor.Lab")
        return labs
    table = _table(data, "labs")
    if missing := [name for name in _LAB_COLUMNS if name not in table.columns]:
        raise DataError(f"the labs need the columns {', '.join(_LAB_COLUMNS)}; add {missing[0]}")
    columns: dict[str, list[Any]] = {}
    for name in set(Lab._fields) & set(table.columns):
        cells = _times(table[name]).tolist() if name.endswith("_at") else table[name].to_list()
        empty = table[name].is_null().to_list()
        columns[name] = [None if e or x != x else x for x, e in zip(cells, empty, strict=True)]
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    labs = [_lab(number, row) for number, row in enumerate(rows)]
    if len({(lab.output, lab.id, lab.rank) for lab in labs}) < len(labs):
        raise DataError("two labs have the same output, id and revision; give each its own `id`")
    return [lab for lab in labs if lab.withdrawn or not np.isnan(lab.value)]


def _lab(number: int, row: Mapping[str, Any]) -> Lab:
    try:
        time = float(row["sampled_at"])
        value = np.nan if row["value"] is None else float(row["value"])
        revision, name = int(row.get("revision") or 0), row.get("id")
    except (TypeError, ValueError):
        raise DataError(f"row {number} of the labs needs a sample time and a number") from None
    if row.get("censored") not in (None, "below", "above") or row["output"] is None:
        raise DataError(f"row {number} of the labs needs an output; `censored` is below or above")
    withdrawn = str(row.get("withdrawn")).lower() in ("true", "1", "1.0")
    return Lab(
        iso(time) if name is None else str(name), str(row["output"]), time, value,
        row.get("reported_at"), revision, row.get("censored"), withdrawn,
    )  # fmt: skip


def like(data: Any, columns: Mapping[str, np.ndarray]) -> Any:
    """These columns beside the times of that data frame, in its library."""
    table = _table(data, "frames")
    backend, column = nw.get_native_namespace(table), _time_column(table)
    given = {name: x.astype(str) if x.dtype == object else x for name, x in columns.items()}
    series = [nw.new_series(name, x, backend=backend) for name, x in given.items()]
    if column:
        return table.select(column).with_columns(_aligned(x, table) for x in series).to_native()
    return nw.from_dict({x.name: x for x in series}).to_native().set_axis(data.index)


def _aligned(series: nw.Series[Any], table: nw.DataFrame[Any]) -> nw.Series[Any]:
    index = nw.maybe_get_index(table)
    return (
        series
        if index is None
        else nw.from_native(series.to_native().set_axis(index), series_only=True)
    )


def _table(data: Any, what: str) -> nw.DataFrame[Any]:
    try:
        return nw.from_native(data, eager_only=True)
    except (TypeError, nw.exceptions.NarwhalsError) as error:
        raise DataError(f"the {what} must be a pandas or polars data frame ({error})") from None


def _time_column(table: nw.DataFrame[Any]) -> str | None:
    """None if the times are a pandas index."""
    dated = [name for name, kind in table.schema.items() if kind in (nw.Datetime, nw.Date)]
    if "time" in table.columns or len(dated) == 1:
        return "time" if "time" in table.columns else dated[0]
    index = nw.maybe_get_index(table)
    if index is None or not (index.dtype.kind == "M" or index.name == "time"):
        raise DataError("the frames need their times in a column named `time`, or in the index")
    return None


def _index(table: nw.DataFrame[Any]) -> nw.Series[Any]:
    return nw.from_native(table.to_native().index.to_series(), series_only=True)


def _times(column: nw.Series[Any]) -> Array:
    if column.dtype in (nw.Datetime, nw.Date):
        zoned = getattr(column.dtype, "time_zone", None)
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zoned else column
        return _datetimes(utc.to_numpy())
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return np.array([np.nan if empty else seconds(cell) for cell, empty in cells])


def _datetimes(times: np.ndarray) -> Array:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
