"""What `predict` uses of a model's `recipe` and `training`, which a model file holds as any JSON.

A file may come from anyone. No node here names a path or an address, so features are made only
from the rasters that the user gave.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gee_forest.errors import InputError
from gee_forest.features.expression import Operator
from gee_forest.frozen.model import FrozenModel

MAX_NODES = 200_000
Metres = Annotated[float, Field(ge=1e-3, le=1e6)]
Side = Annotated[int, Field(ge=1, le=101)]
Step = Annotated[int, Field(ge=-101, le=101)]


class _Kept(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Constant(_Kept):
    value: float


class _Operation(_Kept):
    operator: Operator
    operands: list[str]


class _Position(_Kept):
    axis: Literal["longitude", "latitude"]


class _Shift(_Kept):
    input: str
    down: Step
    across: Step


class _Window(_Kept):
    input: str
    size: Side
    statistic: str
    round: bool


class _Texture(_Kept):
    input: str
    size: Side
    levels: int
    measure: str


# The nodes that can be computed from rasters alone.
PARTS: dict[str, type[_Kept]] = {
    "Constant": _Constant,
    "Operation": _Operation,
    "Position": _Position,
    "Shift": _Shift,
    "Window": _Window,
    "FineWindow": _Window,
    "Texture": _Texture,
}


class _Options(_Kept):
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None
    resampling: Literal["auto", "classes", "smooth", "nearest", "bilinear", "average", "mode"]


class StoredBand(_Kept):
    name: str
    file: str
    dtype: str
    pixel_size_m: Metres
    is_repeated: bool
    options: _Options


class _Feature(_Kept):
    name: str
    expression: str | None = None


class Recipe(_Kept):
    pixel_size_m: Metres | None = None
    features: list[_Feature] = []
    nodes: Annotated[dict[str, dict[str, Any]], Field(max_length=MAX_NODES)] = {}
    constants: dict[str, float] = {}
    bands: dict[str, StoredBand] = {}


class _Magnitudes(_Kept):
    low: float
    high: float
    size: float


class Style(_Kept):
    """How the study finished its map of classes."""

    colours: dict[str, str] = {}
    excluded: str | None = None
    min_area_ha: Annotated[float, Field(ge=0, le=1e12)] | None = None


class _Training(_Kept):
    title: str = ""
    magnitudes: dict[str, _Magnitudes] = {}
    style: Style = Style()


def kept_in(model: FrozenModel) -> tuple[Recipe, Style]:
    """Also checks the rest of `training`, which others read as it is."""
    try:
        recipe = Recipe.model_validate(model.recipe, strict=True)
        return recipe, _Training.model_validate(model.training, strict=True).style
    except ValidationError as error:
        raise damaged(".".join(map(str, error.errors()[0]["loc"]))) from error


def damaged(part: str) -> InputError:
    return InputError(f"The model's recipe is damaged at {part}. Fit the model again.")
