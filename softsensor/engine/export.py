"""A live sensor as a bundle, with the labs that it has learned. Nothing here changes a sensor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softsensor.engine.channel import OutputChannel
from softsensor.engine.labs.calibration import SHAPE_LABS
from softsensor.model.bundle import Bundle, LabIds
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples


def export(source: Bundle, channels: Sequence[OutputChannel], origin: dict[str, Any]) -> Bundle:
    models, memory, ids = zip(*map(_output, channels, source.outputs), strict=True)
    return replace(
        source, outputs=models, memory=memory,
        lab_ids=dict(zip(source.output_names, ids, strict=True)),
        tail_times=np.zeros(0), tail_values=source.tail_values[:0],
        report={**source.report, "exported": origin},
    )  # fmt: skip


def _output(channel: OutputChannel, first: OutputModel) -> tuple[OutputModel, Samples, LabIds]:
    model, ledger = channel.live.model, channel.ledger
    used = [entry for entry in ledger.usable if entry.state == "used"]
    labs, (_, errors, spreads, _, values) = channel.recent_labs(used), ledger.published(SHAPE_LABS)
    exact = ~np.isnan(spreads)
    # Keys belong to this ledger and would mean other labs in the next.
    state = replace(model.state, suspects=model.state.suspects[:0], suspect_errors=())
    model = replace(
        model,
        state=state,
        past_errors=np.r_[model.past_errors, errors][-SHAPE_LABS:],
        past_scores=np.r_[first.past_scores, (np.abs(errors) / spreads)[exact]][-SHAPE_LABS:],
        past_values=np.r_[first.past_values, values[exact]][-SHAPE_LABS:],
    )
    own = [x.lab for x in (*ledger.idle, *used) if x.is_usable or x.trained_row is not None]
    ids = {**channel.trained.ids, **{x.id: (x.sampled_at, x.value, x.revision) for x in own}}
    kept = set(zip(labs.times.tolist(), labs.values.tolist(), strict=True))
    ids = {name: lab for name, lab in ids.items() if lab[:2] in kept}
    return model, replace(labs, keys=np.zeros_like(labs.keys)), ids
