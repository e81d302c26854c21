"""What the figures of one output mean, and what to do about them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from softsensor.backtest.report.wording import number, percent
from softsensor.review.figures import Period, standard_error
from softsensor.review.sampling import Sampling

FEWEST_LABS = 20
SURE = 2.3  # standard errors: 95% for the means of ten batches
NOTABLE_BIAS = 0.3  # of the RMSE
NOTABLE_RISE = 2.0  # times the earlier error
NOTABLE_SHARE = 0.05  # of the time, or of the labs
LOW_COVERAGE = 0.8
SMALL_COST = 1.1  # times the error
# A cause of time that is not good: its words, and what to do.
CAUSES = {
    "no_data": ("No frames", "Check the link to the plant."),
    "input": ("Faulty tag", "Have the instrument checked."),
    "stopped": ("Unit stopped", None),
    "warming_up": ("Warming up after a gap or a stop", "Check the link to the plant for gaps."),
    "unfamiliar": ("Unfamiliar conditions", "Sample under those conditions, then train again."),
    "drift": ("Drift", "Find what changed in the plant, and train again on recent history."),
    "lab_disagrees": ("The last lab disagreed", "Check the labs' sample times."),
    "labs_overdue": ("Labs overdue", "Check that lab results reach the runtime."),
    "labs_stuck": ("Lab results stuck", "Have the analyser checked."),
    "unconfirmed": ("No lab had confirmed the model", "Take a sample soon after each change."),
    "new_grade": ("A grade that no lab had confirmed", "Take a sample soon after it starts."),
    "blending": ("Moving to a corrected model", None),
}


class Advice(NamedTuple):
    is_warning: bool
    text: str


def cause_words(cause: str) -> tuple[str, str | None]:
    kind, _, tag = cause.partition(":")
    words, action = CAUSES.get(kind, (kind.replace("_", " ").capitalize(), None))
    return f"{words} {tag}".strip(), action


def advise(period: Period, sampling: Sampling | None) -> list[Advice]:
    if len(period.rivals[0]) < FEWEST_LABS:
        few = f"There are too few labs to judge it by; that takes {FEWEST_LABS}."
        return [Advice(False, few), *_on_time(period)]
    found = [_on_accuracy(period), *_on_labs(period)]
    has_trouble = any(each.is_warning for each in found) or period.figures["drifts"] > 0
    return [*found, *_on_time(period), _on_sampling(sampling, has_trouble)]


def _on_accuracy(period: Period) -> Advice:
    own, _, filtered = period.rivals
    lead, ratio = filtered**2 - own**2, period.figures["error_ratio"]
    if ratio is not None and lead.mean() > SURE * standard_error(lead):
        return Advice(
            False, f"Keep it: its error is {percent(1 - ratio)} below that of filtered labs."
        )
    verdict = "worse" if lead.mean() < -SURE * standard_error(lead) else "not proven better"
    action = "Train it again on recent history, and look for tags that it lacks."
    return Advice(True, f"It is {verdict} than filtered labs, which need no tags. {action}")


def _on_labs(period: Period) -> Iterator[Advice]:
    figures, errors = period.figures, period.errors
    recent = errors[-max(len(errors) // 4, FEWEST_LABS) :]
    bias, usual = float(recent.mean()), figures["rmse_without_held"]
    if abs(bias) > max(SURE * standard_error(recent), NOTABLE_BIAS * usual):
        text = f"Over the last {len(recent):,} labs it read {number(abs(bias), 2)} too "
        action = "Check that it is learning, and whether the lab's method has changed."
        yield Advice(True, f"{text}{'high' if bias > 0 else 'low'}. {action}")
    earlier = errors[: -len(recent)]
    before = np.median(np.abs(earlier)) if len(earlier) >= FEWEST_LABS else 0.0
    if before and (rise := np.median(np.abs(recent)) / before) > NOTABLE_RISE:
        text = f"Its error over the last {len(recent):,} labs is {rise:.1f} times what it was."
        yield Advice(True, f"{text} {CAUSES['drift'][1]}")
    if figures["coverage"] < LOW_COVERAGE:
        text = f"Its interval held {percent(figures['coverage'])} of the labs."
        yield Advice(True, f"{text} Allow a wider margin if you rely on it to hold more.")
    if held := figures["held_labs"]:
        text = f"Labs held as implausible: {held:,}. Correct or withdraw any that are wrong."
        yield Advice(held > NOTABLE_SHARE * figures["labs"], text)


def _on_time(period: Period) -> Iterator[Advice]:
    for cause, share in period.figures["not_good"].items():
        words, action = cause_words(cause)
        if action and share >= NOTABLE_SHARE:
            yield Advice(True, f"{words}: {percent(share)} of the time. {action}")


def _on_sampling(sampling: Sampling | None, has_trouble: bool) -> Advice:
    if sampling is None:
        return Advice(
            False, "Too few of these labs are recent enough to say what fewer would cost."
        )
    half, quarter = (f"{ratio - 1:+z.0%}" for ratio in (sampling.half, sampling.quarter))
    text = (
        f"Over the last {sampling.labs} labs, sampling half as often would have changed its error "
        f"by {half}, and a quarter as often by {quarter}."
    )
    if has_trouble or sampling.half > SMALL_COST:
        why = "It has needed its labs in this period, so keep" if has_trouble else "Keep"
        return Advice(False, f"{text} {why} the present sampling.")
    return Advice(
        False,
        f"{text} You could sample {'a quarter' if sampling.quarter <= SMALL_COST else 'half'} as "
        "often, if you accept that a change in the plant takes that much longer to show.",
    )
