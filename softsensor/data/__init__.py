"""Plant files to tables. Names load on first use, so `durations` imports without polars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softsensor.data.durations import parse_duration
from softsensor.data.options import ReadOptions

if TYPE_CHECKING:
    from softsensor.data.history import History, is_lab_file, read_frames, read_history, read_labs
    from softsensor.data.times import parse_time
    from softsensor.data.writing import write_labs, write_table

__all__ = [
    "History",
    "ReadOptions",
    "is_lab_file",
    "parse_duration",
    "parse_time",
    "read_frames",
    "read_history",
    "read_labs",
    "write_labs",
    "write_table",
]
_MODULES = {"parse_time": "times", "write_labs": "writing", "write_table": "writing"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'history')}"), name)
