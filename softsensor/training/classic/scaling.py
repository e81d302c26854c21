"""Min-max scaling of tags and outputs."""

from dataclasses import replace

import numpy as np

from softsensor.model.tags import Tags
from softsensor.model.transform import OutputTransform
from softsensor.tables import Array
from softsensor.training.assembly import deviation


def to_unit_range(tags: Tags, ranges: Array) -> tuple[Tags, Array]:
    """The same tags, with the same screening, scaled so that their trained range is 0 to 1."""
    quantity = tags.column("is_grade") == 0
    low, span = ranges[0], np.where(quantity, ranges[1] - ranges[0], 1.0)
    each = tuple(
        replace(
            tag, offset=tag.offset + least * tag.scale, scale=size * tag.scale,
            mean=(tag.mean - least) / size, spread=tag.spread / size,
            unexplained=tag.unexplained / size,
        )
        for tag, least, size in zip(tags.each, low.tolist(), span.tolist(), strict=True)
    )  # fmt: skip
    return replace(tags, each=each, peers=tags.peers * span / span[:, None]), (ranges - low) / span


def scale_of(values: Array, scaling: str) -> OutputTransform:
    if scaling == "minmax":
        return OutputTransform(float(values.min()), max(float(np.ptp(values)), deviation(values)))
    return OutputTransform(float(values.mean()), deviation(values))
