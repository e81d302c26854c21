"""Set the sensor beside the simple methods, on the same labs, and say which does better."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from softsensor.backtest.baselines import FILTERED_LABS, LAST_LAB, LOCAL_PLS, RIDGE_BIAS, Baseline
from softsensor.backtest.report.wording import number, percent
from softsensor.backtest.scores import Scores, score
from softsensor.data.notes import counted
from softsensor.tables import Array

Kind = Literal["better", "unproven", "worse", "no signal", "useless", "too few"]

FEWEST_LABS = 20
MARGIN = 0.05  # a smaller difference in RMSE is no reason to prefer a method
CONFIDENCE, BATCHES, BATCH_LABS = 0.95, 20, 3
LOW_COVERAGE = 0.8  # of an interval that should hold 90%

HEADLINES: dict[Kind, str] = {
    "better": "Better than the simple methods",
    "unproven": "Not proven better",
    "no signal": "The tags add nothing",
    "worse": "A simple method does better",
    "useless": "No better than a constant",
    "too few": "Too few labs to judge",
}
PHRASES = {LAST_LAB: "the last lab"} | {
    name: name[0].lower() + name[1:] for name in (FILTERED_LABS, RIDGE_BIAS, LOCAL_PLS)
}


class Rival(NamedTuple):
    name: str
    settings: str
    scores: Scores
    ratio: float  # the sensor's RMSE over this one's, on the labs at which both had a value
    beaten: bool  # by a margin, and steadily enough to rule out chance
    labs_only: bool  # it reads no tag

    @property
    def phrase(self) -> str:
        """The name within a sentence."""
        return PHRASES.get(self.name, re.sub("^The ", "the ", self.name))


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    reason: str
    scores: Scores
    rivals: tuple[Rival, ...] = ()
    cautions: tuple[str, ...] = ()
    tags_help: bool | None = None  # whether that was proven; None with too few labs to tell

    @property
    def headline(self) -> str:
        return HEADLINES[self.kind]

    @property
    def best(self) -> Rival | None:
        return max(self.rivals, key=lambda rival: rival.ratio, default=None)


def untested(reason: str) -> Verdict:
    return Verdict("too few", reason, score(np.zeros(0), np.zeros((0, 3))))


def judge(values: Array, numbers: Array, baselines: Sequence[Baseline]) -> Verdict:
    """`numbers` has the sensor's value, low and high for each lab, in order of sample time."""
    own = score(values, numbers)
    needed = min(len(values), FEWEST_LABS)
    present = [each for each in baselines if np.isfinite(each.values).sum() >= needed]
    rivals = tuple(_rival(each, values, numbers[:, 0]) for each in present)
    tags_help = do_tags_help(values, present, numbers[:, 0]) if own.labs >= FEWEST_LABS else None
    kind, reason = _conclude(own, rivals, bool(tags_help))
    cautions = []
    if kind != "too few" and own.coverage < LOW_COVERAGE:
        cautions.append(
            f"The interval is too narrow: it held {percent(own.coverage)} of the labs, not 90%."
        )
    if kind != "too few" and abs(own.bias) > 0.5 * own.rmse:
        side = "high" if own.bias > 0 else "low"
        cautions.append(f"The sensor read {side}, by {number(abs(own.bias))} on average.")
    for each in baselines:
        if absent := int(np.isnan(each.values).sum()):
            cautions.append(f"{each.name} had no value to compare at {counted(absent, 'lab')}.")
    return Verdict(kind, reason, own, rivals, tuple(cautions), tags_help)


def _rival(baseline: Baseline, values: Array, predicted: Array) -> Rival:
    both = np.isfinite(baseline.values)
    values, predicted, other = values[both], predicted[both], baseline.values[both]
    scores = score(values, other[:, None].repeat(3, axis=1))._replace(coverage=np.nan)
    own, others = _errors(values, predicted), _errors(values, other)
    ratio = float(np.linalg.norm(own) / np.linalg.norm(others))
    beaten = ratio < 1 - MARGIN and _steadily_lower(own, others)
    return Rival(baseline.name, baseline.settings, scores, ratio, beaten, baseline.source == "labs")


def do_tags_help(values: Array, baselines: Sequence[Baseline], *predicted: Array) -> bool:
    """Whether the sensor, or a simple method with its tags, steadily beats all that read none.

    The whole RMSE is not asked to be lower: one upset that nothing foresaw would level it.
    """
    blind = [_errors(values, each.values) for each in baselines if each.source == "labs"]
    sighted = [*predicted, *(each.values for each in baselines if each.source == "tags")]
    return any(
        all(_steadily_lower(_errors(values, one), other) for other in blind) for one in sighted
    )


def _errors(values: Array, predicted: Array) -> Array:
    """Their sizes. Any below the rounding of the values count as equal."""
    return np.hypot(predicted - values, 1e-12 * float(np.abs(values).max()) + 1e-150)


def _steadily_lower(own: Array, other: Array) -> bool:
    """A one-sided t-test on the log ratio of RMSEs, in batches of consecutive labs, whose mean
    must also reach the margin.

    Neighbouring labs err alike, so single labs would overstate the evidence.
    """
    count = min(len(own) // BATCH_LABS, BATCHES)
    if count < 3:
        return False
    batches = np.array_split(np.c_[own, other] ** 2, count)
    leads = np.diff(np.log([batch.sum(axis=0) for batch in batches]), axis=1) / 2
    chance = stdtrit(count - 1, CONFIDENCE) * leads.std(ddof=1) / count**0.5
    return bool(leads.mean() > max(chance, -np.log(1 - MARGIN)))


def _conclude(own: Scores, rivals: Sequence[Rival], tags_help: bool) -> tuple[Kind, str]:
    labs = counted(own.labs, "lab")
    if own.labs < FEWEST_LABS:
        return "too few", (
            f"The replay had {labs} to test on, and a comparison needs {FEWEST_LABS}. "
            "The figures here may be luck; replay a longer stretch."
        )
    if np.isnan(own.r2):
        return "useless", (
            f"All {labs} had the same value, so there was nothing to follow. Check that they are "
            "fresh results, and not one that was held or a limit of the method."
        )
    ranked = sorted(rivals, key=lambda rival: -rival.ratio)
    best, blind = ranked[0], next(rival for rival in ranked if rival.labs_only)
    if not tags_help and blind.ratio >= 1 - MARGIN:
        how = "better" if blind.ratio > 1 + MARGIN else "as well"
        return "no signal", (
            f"Over {labs}, {blind.phrase} did {how} without reading any tag, and no simple method "
            "was proven to gain from the tags. On this evidence, the labs alone are enough."
        )
    if best.ratio > 1 + MARGIN:
        advice = (
            "On this evidence the simple method is the better choice."
            if best.scores.r2 > 0
            else "Neither did better than a constant."
        )
        return "worse", (
            f"Over {labs}, the error of {best.phrase} was {percent(1 - 1 / best.ratio)} lower than "
            f"the sensor's. {advice}"
        )
    if not own.r2 > 0:
        return "useless", (
            f"Over {labs}, the sensor erred at least as much as the labs varied. The tags may not "
            "explain this output, or its variation in this stretch may be mostly lab noise."
        )
    if best.ratio >= 1 - MARGIN:
        return "unproven", (
            f"Over {labs}, the errors of the sensor and of {best.phrase} were within "
            f"{MARGIN:.0%} of each other. Accuracy alone is no reason to prefer the sensor."
        )
    if close := [rival for rival in ranked if not rival.beaten]:
        return "unproven", (
            f"Over {labs}, the sensor's error was {percent(1 - close[0].ratio)} lower than that of "
            f"{close[0].phrase}, but not steadily: the difference could be chance."
        )
    return "better", (
        f"Over {labs}, the sensor's error was {percent(1 - best.ratio)} lower than that of the "
        f"best simple method, {best.phrase}, and the lead was too steady to be chance."
    )
