"""The default model's error on public plant data, as given and with other lab schedules.

uv run python -m benchmarks.accuracy [CASES] [--optimizer NAME] [--schedule NAME ...]

CASES, or SOFTSENSOR_CASES, names a folder of cases. Each has frames.csv, labs.csv, truth.csv,
case.json with `train_until`, and peers.json with each peer's RMSE on the schedule as given.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from softsensor import Frames, Lab, ReadOptions, TrainOptions, read_history, replay, train
from softsensor.backtest.baselines import PLS_BIAS, run_baselines
from softsensor.backtest.replay import unseen
from softsensor.cli.output import print_table
from softsensor.data import parse_time, read_frames
from softsensor.tables import Array

SCHEDULES = ("given", "sparse", "later", "slow")
SPARSE_LABS, LATER_SHARE, SLOW_TIMES = 100, 0.6, 4
BASELINE_VALUES = 400  # the baselines are slow, so other schedules are scored at this many times


class Score(NamedTuple):
    case: str
    output: str
    rmse: float
    best_peer: str
    over_best: float
    over_pls: float
    over_classic: float
    covered: float
    answered: float
    good: float
    retrains: int


def rescheduled(
    schedule: str, frames: Frames, labs: list[Lab], until: float
) -> tuple[list[Lab], float]:
    if schedule == "later":
        return labs, max(until, float(frames.times[int(LATER_SHARE * len(frames))]))
    if schedule == "sparse":
        times = np.unique([lab.sampled_at for lab in labs])
        kept = set(times[:: max(round((times < until).sum() / SPARSE_LABS), 2)].tolist())
        return [lab for lab in labs if lab.sampled_at in kept], until
    if schedule == "slow":
        delays = [SLOW_TIMES * ((lab.reported_at or 0) - lab.sampled_at) for lab in labs]
        pairs = zip(labs, delays, strict=True)
        return [lab._replace(reported_at=lab.sampled_at + delay) for lab, delay in pairs], until
    return labs, until


def rmse(estimates: Array, truth: Array) -> float:
    return float(np.sqrt(np.mean((estimates - truth) ** 2)))


def score_case(case: Path, schedule: str, optimizer: str) -> Iterator[Score]:
    history = read_history([case / "frames.csv"], [case / "labs.csv"])
    until = parse_time(json.loads((case / "case.json").read_text())["train_until"], ReadOptions())
    labs, until = rescheduled(schedule, history.frames, list(history.labs), until)
    bundle = train(history.frames, labs, TrainOptions(optimizer=optimizer), until)
    run = replay(bundle, history.frames.between(until), unseen(labs, until))
    truths = read_frames([case / "truth.csv"])[0].between(until).select(run.outputs)
    for index, output in enumerate(run.outputs):
        known = np.flatnonzero(np.isfinite(truths.values[:, index]))
        known = known[:: 1 if schedule == "given" else -(-len(known) // BASELINE_VALUES)]
        times, truth = truths.times[known], truths.values[known, index]
        if schedule == "given":
            peers = json.loads((case / "peers.json").read_text())[output]
            pls, classic = peers["pls, bias"], peers["classic rbf"]
        else:
            found = run_baselines(bundle, history.frames, labs, until, {output: times})[output]
            peers = {each.name: rmse(each.values, truth) for each in found}
            pls, classic = peers[PLS_BIAS], np.nan
        rows, values = run.times.searchsorted(times), run.values(output)
        # Where nothing was published, the last value stands.
        standing = np.maximum.accumulate(np.arange(len(values)) * np.isfinite(values))
        error, best = rmse(values[standing[rows]], truth), min(peers, key=peers.__getitem__)
        value, low, high = run.numbers[rows, :, index].T
        started = [each["output"] for each in run.events if each["kind"] == "retrain_started"]
        shares = ((low <= truth) & (truth <= high), np.isfinite(value), run.flags[rows, index] == 0)
        covered, answered, good = (float(each.mean()) for each in shares)
        yield Score(
            case.name, output, error, best, error / peers[best], error / pls, error / classic,
            covered, answered, good, started.count(output),
        )  # fmt: skip


def overall(scores: Iterable[Score], ratio: str) -> float:
    """The geometric mean, in which each case counts equally."""
    by_case = defaultdict(list)
    for score in scores:
        by_case[score.case].append(np.log(getattr(score, ratio)))
    return float(np.exp(np.mean([np.mean(logs) for logs in by_case.values()])))


@click.command(help=__doc__)
@click.argument("cases", envvar="SOFTSENSOR_CASES", type=click.Path(True, False, path_type=Path))
@click.option("--optimizer", default="lbfgs")
@click.option("--schedule", "schedules", type=click.Choice(SCHEDULES), multiple=True)
def main(cases: Path, optimizer: str, schedules: tuple[str, ...]) -> None:
    folders = sorted(file.parent for file in cases.glob("*/case.json"))
    if not folders:
        raise click.UsageError(f"no folder in {cases} has a case.json")
    for schedule in schedules or SCHEDULES:
        scores = [score for case in folders for score in score_case(case, schedule, optimizer)]
        means = [overall(scores, ratio) for ratio in ("over_best", "over_pls", "over_classic")]
        print_table(Score._fields, [*scores, (schedule, "all", None, "", *means, *[None] * 4)])
        print(flush=True)


if __name__ == "__main__":
    main()
