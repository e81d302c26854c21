"""What passes between the runtime and a retraining worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softsensor.formats.codec import stored
from softsensor.model.grades import Grades
from softsensor.model.layer import Layer
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples
from softsensor.model.state import ModelState
from softsensor.model.structure import Structure
from softsensor.model.windows import Windows
from softsensor.tables import Array


@stored("job")
@dataclass(frozen=True, eq=False)
class Job:
    number: int  # counts this output's attempts; it also varies the seed
    output: str
    options: Mapping[str, Any]  # training options: strategies travel as names
    windows: Windows
    limits: Array  # (2, features), the range known so far
    samples: Samples
    trusted: NDArray[np.bool_]  # false for labs that are being held
    changed_at: float
    final_through: float  # labs sampled up to this time can no longer be corrected
    level: float  # of the live model's errors
    fewest_labs: int  # since the change, for a candidate from those alone
    structure: Structure
    grades: Grades | None = None  # the live model's
    layer: Layer | None = None  # the live one, whose centres a selector may start from


@stored("candidate")
@dataclass(frozen=True, eq=False)
class Candidate:
    variant: str
    model: OutputModel  # having learned all of the job's labs
    base: ModelState  # its state before the labs sampled after `since`
    since: float
    held: tuple[int, ...]  # keys of the later labs that it holds
    short_history: bool  # it was fitted only to the labs since a change
