"""Predict product quality from plant sensors, and keep learning from late lab results.

Names load on first use, so that the command line and the client start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from softsensor.data import ReadOptions as ReadOptions
    from softsensor.data import read_history as read_history
    from softsensor.definition.schema import Definition as Definition
    from softsensor.engine.settings import Settings as Settings
    from softsensor.errors import SoftsensorError as SoftsensorError
    from softsensor.library import predict as predict
    from softsensor.library import replay as replay
    from softsensor.library import train as train
    from softsensor.model.bundle import Bundle as Bundle
    from softsensor.streaming import Sensor as Sensor
    from softsensor.tables import Frames as Frames
    from softsensor.tables import Lab as Lab
    from softsensor.training.options import TrainOptions as TrainOptions

_MODULES = {
    "Bundle": "model.bundle",
    "Definition": "definition.schema",
    "Frames": "tables",
    "Lab": "tables",
    "ReadOptions": "data",
    "Sensor": "streaming",
    "Settings": "engine.settings",
    "SoftsensorError": "errors",
    "TrainOptions": "training.options",
    "predict": "library",
    "read_history": "data",
    "replay": "library",
    "train": "library",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
