"""Training and replay for Python users. They take `Frames` and `Lab`s, or data frames."""

from typing import Any

import numpy as np

from softsensor.backtest import replay as replaying
from softsensor.data.dataframes import Time, as_frames, as_labs, like, seconds
from softsensor.engine.settings import Settings
from softsensor.model.bundle import Bundle
from softsensor.tables import Frames
from softsensor.training import train as training
from softsensor.training.fitting import Progress
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry


def train(
    frames: Any,
    labs: Any,
    options: TrainOptions | None = None,
    until: Time = np.inf,
    progress: Progress = lambda share, step: None,
    registry: Registry | None = None,
) -> Bundle:
    """Fit every output that has labs, from the frames before `until` and labs reported by then."""
    options = TrainOptions.given(options)
    table = as_frames(frames, options.definition.grade if options.definition else None)
    return training.train(table, as_labs(labs), options, seconds(until), progress, registry)


def predict(bundle: Bundle, frames: Any) -> Any:
    """What the bundle would publish for these frames, with no labs."""
    return _returned(replaying.predict(bundle, _frames_for(bundle, frames)), frames)


def replay(
    bundle: Bundle,
    frames: Any,
    labs: Any = (),
    settings: Settings | None = None,
    progress: Progress = lambda share, step: None,
    registry: Registry | None = None,
) -> Any:
    """What a live sensor would have published, with each lab released at its report time."""
    given = _frames_for(bundle, frames), as_labs(labs), Settings.given(settings)
    return _returned(replaying.replay(bundle, *given, progress, registry), frames)


def _frames_for(bundle: Bundle, frames: Any) -> Frames:
    return as_frames(frames, bundle.definition.grade)


def _returned(run: replaying.Run, frames: Any) -> Any:
    return run if isinstance(frames, Frames) else like(frames, run.columns())
