"""Bring records of an earlier format version up to date, one version at a time.

A step gets each record, innermost first, and returns it as the next version has it. It sees plain
`Record`s and never the classes, so it keeps working however those change.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Record(NamedTuple):
    name: str
    fields: dict[str, Any]


def _record(name: str, /, **fields: Any) -> Record:
    return Record(name, fields)


# Version 1 named records after their classes.
_NAMES_1 = {
    "Block": "block", "Bundle": "bundle", "Checkpoint": "checkpoint", "Echo": "ar1",
    "Entry": "ledger_entry", "Lab": "lab", "Layer": "layer", "Layout": "layout",
    "Learning": "learning", "Member": "member", "Moment": "matched_sample", "Motion": "position",
    "OutputModel": "output_model", "Prior": "prior", "Region": "domain",
    "Samples": "samples", "SavedLane": "channel", "SavedStream": "stream", "State": "model_state",
    "Tag": "tag", "Tags": "tags", "Timeline": "timeline", "Track": "checkpointed_model",
    "Upkeep": "upkeep", "Version": "version", "Warp": "transform", "Weights": "weights",
    "Windows": "windows",
}  # fmt: skip
_FIELDS_1 = {
    "echo": "ar1", "lanes": "channels", "moment": "sample", "region": "domain",
    "wander": "drift_variance", "warp": "transform",
}  # fmt: skip
_SCREEN_1 = (
    "reading", "mark", "seen", "changed", "repeats", "good", "good_at", "suspect", "suspect_at",
    "filled", "residual", "fault",
)  # fmt: skip


def _from_1(record: Record) -> Any:
    if record.name == "Running":
        return _condition_from_1(**record.fields)
    name = _NAMES_1[record.name]
    old = {_FIELDS_1.get(key, key): value for key, value in record.fields.items()}
    match name:
        case "bundle":
            old |= {"lab_delay": old["report"]["lab_delay"], "lab_ids": {}}
        case "output_model":
            old["anchors"] = np.concatenate(old["anchors"])
            _add_guards(old)
        case "tag":
            old |= dict.fromkeys(("fixed_low", "fixed_high", "fixed_frozen_after"), False)
            old |= {"is_grade": False, "formula": None}
        case "prior":
            old["bounds"] = None
        case "model_state":
            old["weights"] = _joined([each.fields for each in old["weights"]])
        case "member":
            old["clips"] = None
        case "samples":
            old["imputation"] = np.zeros((len(old["times"]), 2), np.float32)
            old["bias_only"] = np.zeros(len(old["times"]), bool)
        case "matched_sample":
            old |= {"imputation": (0.0, 0.0), "bias_only": False}
        case "checkpointed_model":
            old |= {"short_history": old["name"] == "since_change", "old_base_labs": None}
            old["rests_on"] = ()
        case "ledger_entry":
            del old["changes_from"]
            old |= {"trained_row": None, "results": (), "screened": False}
        case "stream":
            columns = np.frombuffer(old["screen"], "<f8").reshape(-1, len(_SCREEN_1))
            old |= {"screen": (" ".join(_SCREEN_1), columns), "resume_from": {}}
        case "timeline":
            start, frames = old.pop("before_leap"), old.pop("since_leap")
            leaps = [
                _record("leap", start=before, end=after, confirmed=False)
                for before, after in old["jumps"]
                if before == start and frames < 1000
            ]
            old |= {"leaps": tuple(leaps), "heard_at": None, "stray": None, "returned_at": None}
        case "channel":
            return _channel_from_1(old)
        case "learning":
            _move_earlier_models(old)
    return Record(name, old)


def _joined(each: list[dict[str, Any]]) -> Record:
    triangles = [x["covariance"][np.tri(len(x["mean"]), dtype=bool)] for x in each]
    return _record(
        "joint_weights", sizes=tuple(len(x["mean"]) for x in each), unbounded=None,
        mean=np.concatenate([x["mean"] for x in each]), triangles=np.concatenate(triangles),
    )  # fmt: skip


def _condition_from_1(tag: str, above: float, below: float) -> str:
    name, sides = tag.replace("`", "``"), ((">", above), ("<", below))
    return " and ".join(f"`{name}` {sign} {x!r}" for sign, x in sides if math.isfinite(x))


def _add_guards(model: dict[str, Any]) -> None:
    """The familiar range of the features that matter most narrows to where there were labs, since
    version 1 counted a stop in the history as familiar."""
    state, features = model["state"].fields, len(model["sensitivity"])
    model["sensitivities"] = np.tile(model.pop("sensitivity"), (len(model["members"]), 1))
    domain = state["domain"].fields
    columns, moments = domain["columns"], domain["moments"] / domain["moments"][0, 0]
    low, high, means = domain["low"], domain["high"], moments[0, 1:]
    classic = not any(member.fields["prior"].fields["rate"].any() for member in model["members"])
    margin = (1e12 if classic else 0.5) * (high - low + 1e-9)
    model["bounds"] = np.array([low - margin, high + margin])
    reach = 5 * np.sqrt(np.maximum(moments.diagonal()[1:] - means**2, 0))
    low[columns] = np.maximum(low[columns], means - reach)
    high[columns] = np.minimum(high[columns], means + reach)
    inputs, covariance = np.zeros((len(columns), features)), np.zeros((3 + len(columns),) * 2)
    inputs[np.arange(len(columns)), columns], covariance[2, 2] = 1, 1
    model |= {"gain_inputs": inputs, "level_limit": math.inf, "learned_from": -math.inf}
    model |= {
        "past_values": np.full(len(model["past_scores"]), np.nan),
        "spiky": True,
        "first_losses": np.zeros(0),
    }
    model["structure"] = _record(
        "structure", free=np.ones(features, bool), bounded=(), grade=-1, log_between=None,
        range=(-math.inf, math.inf), sample_window=0.0, swings=None,
    )  # fmt: skip
    state |= {"grades": None, "fixed_gains": False}
    state["correction"] = _record(
        "correction", mean=np.zeros(len(covariance)), covariance=covariance,
        before=np.zeros(len(covariance)), changed_at=-math.inf, labs_since=10, seen_at=0.0,
        shift=np.zeros(features), confirmed=(True, False), imputed_at=0.0, imputed_memory=1.0,
    )  # fmt: skip
    state |= {
        "scale": state["squared_error"],
        "losses": state["losses"] / (state["losses"].min() + 1e-300),
    }
    state["agreement"] = _record("agreement", close=5, changed=False, error=0.0)
    state |= {
        "level": state["squared_error"] ** 0.5,
        "tail": 4.0,
        "lowest": math.inf,
        "vouched": np.zeros((0, features), np.float32),
    }


def _channel_from_1(old: dict[str, Any]) -> Record:
    upkeep = old["upkeep"].fields
    stage = (
        "awaiting_approval" if upkeep["approved"]
        else "shadow" if upkeep["shadows"]
        else "training" if upkeep["running"]
        else "idle"
    )  # fmt: skip
    kept = "attempts", "failures", "attempted_at", "job_through", "job_key", "changed_from"
    cycle = {key: upkeep.pop(key) for key in kept}
    cycle |= {"stage": stage, "cause": upkeep.pop("wanted"), "candidates": upkeep.pop("shadows")}
    matched, upkeep["uncured"] = upkeep.pop("labs"), upkeep.pop("passing")
    del upkeep["approved"], upkeep["running"]
    return _record(
        "channel", live=old["track"], earlier={}, drift=Record("drift_monitor", upkeep),
        cycle=Record("retrain_cycle", cycle), matched=matched, retired=old["retired"],
        served_from=math.inf, unconfirmed_from=math.inf, withheld=(0.0, math.inf),
    )  # fmt: skip


def _move_earlier_models(learning: dict[str, Any]) -> None:
    """A model that a promotion replaced now stays with its output."""
    for version in (each.fields for each in learning["versions"]):
        version["bundle"] = replaced = version.pop("replaced")
        if isinstance(replaced, Record):  # a bundle is stored apart, and is already built
            output = replaced.fields["checkpoints"][0].fields["model"].name
            learning["channels"][output].fields["earlier"][version["number"]] = replaced
            version["bundle"] = None


STEPS: dict[int, Callable[[Record], Record]] = {1: _from_1}  # by the version that they start from
