"""The choices that shape training. A bundle remembers them, and retraining uses them again."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from softsensor.definition.schema import Condition, GivenDefinition
from softsensor.model.kernels import Kernel
from softsensor.strict import Strict
from softsensor.training.recipes import DEFAULT, RECIPES

Units = Annotated[int, Field(ge=1, le=2000)]
Spread = Annotated[float, Field(ge=1e-3, le=1e3)]


class ClassicOptions(Strict):
    """What only a classic recipe lets the user choose."""

    scaling: Literal["standard", "minmax"] = "standard"
    kernel: Kernel = "gaussian"
    widths: Literal["shared", "each"] = "shared"
    spread: Spread = 2.0  # the starting width, over the distance between neighbouring centres
    linear: bool = False  # whether each input also has a weight of its own
    ridge: float = Field(1e-3, ge=0, le=1e6)
    forgetting: float = Field(1.0, ge=0.5, le=1)  # the share of old labs' weight kept at each lab
    search: Literal["none", "grid", "scales", "weights", "widths", "all"] = "scales"
    seeded: bool = True  # whether the search starts from the plain network, or at random
    grid_units: tuple[Units, ...] = Field((10, 20, 40), min_length=1, max_length=20)
    grid_spreads: tuple[Spread, ...] = Field((1.0, 2.0, 4.0), min_length=1, max_length=20)
    folds: int = Field(4, ge=2, le=20)
    shuffle: bool = False  # whether folds are random, rather than in time order


class TrainOptions(ClassicOptions):
    recipe: str = DEFAULT
    centers: str = "kmeans"
    center_options: dict[str, Any] = Field(default_factory=dict)
    optimizer: str = "lbfgs"
    optimizer_options: dict[str, Any] = Field(default_factory=dict)
    seed: int = Field(0, ge=0, lt=2**63)
    units: Units = 64  # in each hidden layer
    budget: int | None = Field(None, ge=1)  # points that the optimizer may score in each search
    reach: float | None = Field(None, ge=0, allow_inf_nan=False)  # longest dead time, in seconds
    running: Condition | None = None  # it and that of the definition must both hold
    definition: GivenDefinition | None = None

    @property
    def classic(self) -> bool:
        return self.recipe != DEFAULT

    @model_validator(mode="before")
    @classmethod
    def _fill_from_recipe(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        recipe = str(given.get("recipe", DEFAULT))
        if recipe not in RECIPES:
            raise ValueError(f"there is no recipe {recipe!r}; choose from {', '.join(RECIPES)}")
        filled = RECIPES[recipe] | dict(given)
        if filled.get("search") != "grid":
            return filled
        # A count or a spread that is given fixes that axis of the grid.
        axes = {"grid_units": "units", "grid_spreads": "spread"}
        return {axis: [given[name]] for axis, name in axes.items() if name in given} | filled

    @model_validator(mode="after")
    def _fits_its_recipe(self) -> Self:
        changed = [name for name, usual in ClassicOptions() if getattr(self, name) != usual]
        if changed and not self.classic:
            raise ValueError(
                f"the default recipe does not take {', '.join(changed)}; "
                "choose a classic one, as with --recipe plain"
            )
        return self
