"""The job of a many-sensor backtest: one sensor's training and replay, in any process."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from softsensor.backtest.fates import replayed_labs
from softsensor.backtest.replay import Run, replay, require_report_times, unseen
from softsensor.backtest.scores import Scores, caveats, score_labs
from softsensor.data.notes import counted
from softsensor.definition.schema import Definition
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
    caveats: list[str]

    @property
    def cells(self) -> tuple[object, ...]:
        """As a table of scores has them."""
        return self.output, *self.scores, self.retrains, self.promoted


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
    return Result(run, score_outputs(run, labs, bundle.definition), bundle.report["warnings"])


def score_outputs(run: Run, labs: Sequence[Lab], definition: Definition | None = None) -> list[Row]:
    rows, definition = [], definition or Definition()
    for name in run.outputs:
        own = [event for event in run.events if event.get("output") == name]
        counts = Counter(event["kind"] for event in own)
        replayed = replayed_labs(run, labs, name, definition.output(name).sample_window)
        notes = list(caveats(replayed))
        if failed := [event["reason"] for event in own if event["kind"] == "retrain_failed"]:
            notes.append(f"{counted(len(failed), 'retrain')} failed (the last: {failed[-1]}).")
        scores = score_labs(replayed)
        rows.append(Row(name, scores, counts["retrain_started"], counts["promoted"], notes))
    return rows
