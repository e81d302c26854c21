"""The cells of the grade's tag, where text is a value."""

import polars as pl

from softsensor.data.numbers import is_plain_number
from softsensor.data.words import clean_name
from softsensor.grades import grade_code, means_no_value


def with_codes(cells: pl.Series) -> pl.Series:
    """Each grade's name as the digits of its code. Numbers and words for no value are kept."""
    if cells.dtype != pl.String:
        return cells
    names = {cell: clean_name(cell) for cell in cells.drop_nulls().unique()}
    return cells.replace(
        {cell: f"{grade_code(name):.0f}" for cell, name in names.items() if _names_a_grade(name)}
    )


def _names_a_grade(text: str) -> bool:
    return not (is_plain_number(text) or text.lower() in ("true", "false") or means_no_value(text))
