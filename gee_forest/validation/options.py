"""The choices of how to validate. They are also the keys of `[validation]`."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gee_forest.errors import InputError, suggestion

METHODS = ("auto", "k-fold", "knndm", "spatial-blocks", "leave-one-out", "hold-out")
# The share held out if none is given.
TEST_SHARES = {"regression": 0.2, "classification": 0.3}
DESIGNS = ("purposive", "random", "systematic")
FOLDS = 5

Share = Annotated[float, Field(gt=0, lt=1)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: str = "auto"
    folds: Annotated[int, Field(ge=2)] = FOLDS
    test_share: Share | None = None
    block_size_m: Annotated[float, Field(gt=0)] | None = None
    ranges: tuple[float, ...] = ()  # Where to cut the target; by default at its quartiles.
    outlier_sd: Annotated[float, Field(ge=1.5)] = 3.0
    drop_outliers: bool = False
    precision: Share = 0.1
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    select_first: bool = False
    uncertainty: bool = True

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        try:
            return cls(**keywords)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(": ".join(map(str, [*problem["loc"], problem["msg"]]))) from error

    @model_validator(mode="after")
    def _keys_suit_the_method(self) -> Self:
        if self.method not in METHODS:
            raise ValueError(f"no method is '{self.method}'. {suggestion(self.method, METHODS)}")
        for key, method in (("test_share", "hold-out"), ("block_size_m", "spatial-blocks")):
            if getattr(self, key) is not None and self.method != method:
                raise ValueError(f'`{key}` needs method = "{method}"')
        return self
