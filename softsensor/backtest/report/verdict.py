"""Set the sensor beside the simple methods, on the same labs, and say which does better."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from softsensor.backtest.baselines import LAST_LAB, LOCAL_PLS, Baseline
from softsensor.backtest.report.wording import number, percent
from softsensor.backtest.scores import Scores, score
from softsensor.data.notes import counted
from softsensor.tables import Array
from softsensor.training.assembly import believable

Kind = Literal["better", "tied", "worse", "useless", "too few"]

FEWEST_LABS = 20
MARGIN = 0.05  # a smaller difference in RMSE is no reason to prefer a method
CONFIDENCE, BATCHES, BATCH_LABS = 0.95, 20, 3
TYPO_GAP = 3  # times as far from the median as the next lab
LOW_COVERAGE = 0.8  # of an interval that should hold 90%

HEADLINES: dict[Kind, str] = {
    "better": "Better than the simple methods",
    "tied": "A simple method does as well",
    "worse": "A simple method does better",
    "useless": "No better than a constant",
    "too few": "Too few labs to judge",
}


class Rival(NamedTuple):
    name: str
    settings: str
    scores: Scores
    ratio: float  # the sensor's RMSE over this one's
    beaten: bool  # by a margin, and steadily enough to rule out chance

    @property
    def phrase(self) -> str:
        """The name within a sentence."""
        phrases = {LAST_LAB: "the last lab", LOCAL_PLS: "locally weighted PLS"}
        return phrases.get(self.name, self.name)


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    reason: str
    scores: Scores
    rivals: tuple[Rival, ...] = ()
    cautions: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        return HEADLINES[self.kind]

    @property
    def best(self) -> Rival | None:
        return max(self.rivals, key=lambda rival: rival.ratio, default=None)


def untested(reason: str) -> Verdict:
    return Verdict("too few", reason, score(np.zeros(0), np.zeros((0, 3))))


def explicable(values: Array, predictions: Array) -> np.ndarray:
    """False for labs far outside the rest that no method came near: most likely typos.

    One of them would swamp every method's RMSE, and make them all look alike. The real peaks of a
    spiky output come in all sizes, so only labs beyond an empty gap count as far outside.
    """
    distances = np.abs(values - np.median(values))
    ordered = np.sort(distances)
    beyond_gap = ordered[1:][ordered[1:] > TYPO_GAP * ordered[:-1]]
    unusual = distances[~believable(values)].min(initial=np.inf)
    far = distances >= beyond_gap[beyond_gap >= unusual].min(initial=np.inf)
    return ~far | (np.abs(predictions - values).min(axis=0) < 0.5 * distances)


def judge(values: Array, numbers: Array, baselines: Sequence[Baseline]) -> Verdict:
    """`numbers` has the sensor's value, low and high for each lab, in order of sample time."""
    own = score(values, numbers)
    rivals = tuple(_rival(each, values, numbers[:, 0], own) for each in baselines)
    kind, reason = _conclude(own, rivals)
    cautions = []
    if kind != "too few" and own.coverage < LOW_COVERAGE:
        cautions.append(
            f"The interval is too narrow: it held {percent(own.coverage)} of the labs, not 90%."
        )
    if kind != "too few" and abs(own.bias) > 0.5 * own.rmse:
        side = "high" if own.bias > 0 else "low"
        cautions.append(f"The sensor read {side}, by {number(abs(own.bias))} on average.")
    return Verdict(kind, reason, own, rivals, tuple(cautions))


def _rival(baseline: Baseline, values: Array, predicted: Array, own: Scores) -> Rival:
    scores = score(values, baseline.values[:, None].repeat(3, axis=1))._replace(coverage=np.nan)
    floor = 1e-12 * float(np.abs(values).max()) + 1e-150  # errors below this are rounding
    ratio = max(own.rmse, floor) / max(scores.rmse, floor)
    beaten = ratio < 1 - MARGIN and _steadily_lower(
        np.hypot(predicted - values, floor), np.hypot(baseline.values - values, floor)
    )
    return Rival(baseline.name, baseline.settings, scores, ratio, beaten)


def _steadily_lower(own: Array, other: Array) -> bool:
    """A one-sided t-test on the log ratio of squared errors, in batches of consecutive labs.

    Neighbouring labs err alike, so single labs would overstate the evidence.
    """
    count = min(len(own) // BATCH_LABS, BATCHES)
    if count < 3:
        return False
    batches = np.array_split(np.c_[own, other] ** 2, count)
    gains = np.diff(np.log([batch.sum(axis=0) for batch in batches]), axis=1)
    return bool(gains.mean() > stdtrit(count - 1, CONFIDENCE) * gains.std(ddof=1) / count**0.5)


def _conclude(own: Scores, rivals: Sequence[Rival]) -> tuple[Kind, str]:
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
    best = max(rivals, key=lambda rival: rival.ratio)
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
        return "tied", (
            f"Over {labs}, the errors of the sensor and of {best.phrase} were within "
            f"{MARGIN:.0%} of each other. Accuracy alone is no reason to prefer the sensor."
        )
    if close := [rival for rival in rivals if not rival.beaten]:
        return "tied", (
            f"Over {labs}, the sensor's error was {percent(1 - close[0].ratio)} lower than that of "
            f"{close[0].phrase}, but not steadily: the difference could be chance."
        )
    return "better", (
        f"Over {labs}, the sensor's error was {percent(1 - best.ratio)} lower than that of the "
        f"best simple method, {best.phrase}, and the lead was too steady to be chance."
    )
