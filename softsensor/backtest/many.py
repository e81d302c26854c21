"""The job of a many-sensor backtest: one sensor's training and replay, in any process."""

from collections.abc import Sequence
from typing import NamedTuple

from softsensor.backtest.replay import Run, replay, require_report_times, unseen
from softsensor.backtest.scores import Scores, at_labs, score
from softsensor.engine.settings import Settings
from softsensor.errors import ConfigError, SoftsensorError
from softsensor.tables import Frames, Lab, iso
from softsensor.training.options import TrainOptions
from softsensor.training.train import train


class Case(NamedTuple):
    """It holds the data itself, so a worker needs no access to the files."""

    frames: Frames
    labs: Sequence[Lab]
    until: float
    options: TrainOptions
    retrain: bool = True


class Row(NamedTuple):
    output: str
    scores: Scores
    retrains: int
    promoted: int


class Result(NamedTuple):
    run: Run
    rows: list[Row]
    warnings: Sequence[str]


def backtest(case: Case | str) -> Result | str:
    """A failure comes back as its reason, so that it ends no other sensor's backtest.

    A case that could not be read is already such a reason, and keeps its place among the results.
    """
    try:
        return case if isinstance(case, str) else _backtest(case)
    except Exception as error:
        return str(error) if isinstance(error, SoftsensorError) else f"internal error: {error!r}"


def _backtest(case: Case) -> Result:
    require_report_times(case.labs)
    frames, labs = case.frames.between(case.until), unseen(case.labs, case.until)
    if not len(frames):
        raise ConfigError(f"no frames come after {iso(case.until)}; choose an earlier train_until")
    bundle = train(case.frames, case.labs, case.options, case.until)
    run = replay(bundle, frames, labs, Settings(retrain=case.retrain))
    return Result(run, score_outputs(run, labs), bundle.report["warnings"])


def score_outputs(run: Run, labs: Sequence[Lab]) -> list[Row]:
    rows = []
    for name in run.outputs:
        kinds = [event["kind"] for event in run.events if event.get("output") == name]
        scores = score(*at_labs(run, labs, name)[1:])
        rows.append(Row(name, scores, kinds.count("retrain_started"), kinds.count("promoted")))
    return rows
