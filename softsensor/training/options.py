"""The choices that shape training. A bundle remembers them, and retraining uses them again."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from softsensor.errors import ConfigError
from softsensor.model.tags import Running
from softsensor.training.plugins import explain


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def check(cls, values: Mapping[str, Any], source: str = "options") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise ConfigError(f"{source}: {explain(error)}") from None


class RunningCondition(Strict):
    """The unit runs while this tag is above one value, below another, or both."""

    tag: str
    above: float = -math.inf
    below: float = math.inf

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.above < self.below or (math.isinf(self.above) and math.isinf(self.below)):
            raise ValueError("give `above`, `below`, or both with above < below")
        return self

    def plain(self) -> Running:
        return Running(self.tag, self.above, self.below)


class TrainOptions(Strict):
    centers: str = "kmeans"
    center_options: dict[str, Any] = {}
    optimizer: str = "lbfgs"
    optimizer_options: dict[str, Any] = {}
    seed: int = Field(0, ge=0, lt=2**63)
    units: int = Field(64, ge=1, le=2000)  # in each hidden layer
    budget: int | None = Field(None, ge=1)  # points that the optimizer may score in each search
    reach: float | None = Field(None, ge=0, allow_inf_nan=False)  # longest dead time, in seconds
    running: RunningCondition | None = None
