"""What `predict` uses of a model's `recipe` and `training`, which a model file holds as any JSON.

A file may come from anyone. No node here names a path or an address, so features are made only
from the rasters that the user gave.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, Operation, Operator
from gee_forest.features.neighbourhoods import FineWindow, Shift, Texture, Window
from gee_forest.features.sources import Position
from gee_forest.frozen.model import FrozenModel

MAX_NODES = 200_000
Metres = Annotated[float, Field(ge=1e-3, le=1e6)]
Side = Annotated[int, Field(ge=1, le=101)]
Step = Annotated[int, Field(ge=-101, le=101)]


class _Kept(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


_WINDOW = {"input": str, "size": Side, "statistic": str, "round": bool}
# The nodes that can be computed from rasters alone, and their fields. An input is named by its key.
_FIELDS: dict[type[Expression], Any] = {
    Constant: {"value": float},
    Operation: {"operator": Operator, "operands": list[str]},
    Position: {"axis": Literal["longitude", "latitude"]},
    Shift: {"input": str, "down": Step, "across": Step},
    Window: _WINDOW,
    FineWindow: _WINDOW,
    Texture: {"input": str, "size": Side, "levels": int, "measure": str},
}


def _schema(fields: dict[str, Any]) -> type[_Kept]:
    required: dict[str, Any] = {name: (kind, ...) for name, kind in fields.items()}
    return create_model("Node", __base__=_Kept, **required)


NODES = {kind.__name__: (kind, _schema(fields)) for kind, fields in _FIELDS.items()}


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
