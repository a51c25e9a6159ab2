"""The sections that say how to fit and validate."""

from typing import Annotated

from pydantic import Field, JsonValue

from gee_forest.ensembles.recipes import CLASSIFIER_NAMES, MODEL_NAMES, SELECTION_NAMES
from gee_forest.study.settings.section import Many, Name, Names, Positive, Section, one_of
from gee_forest.validation.options import DESIGNS, METHODS, Options

Model = Annotated[str, one_of(*MODEL_NAMES, *CLASSIFIER_NAMES)]
Selection = Annotated[str, one_of(*SELECTION_NAMES)]
Share = Annotated[float, Field(gt=0, lt=1)]


class ModelSettings(Section):
    name: Many[Model] = ("auto",)
    selection: Many[Selection] = ("auto",)
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    selection_parameters: dict[str, JsonValue] = Field(default_factory=dict)
    feature_sets: dict[Name, Names] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0


class ValidationSettings(Section):
    method: Annotated[str, one_of(*METHODS)] = Options.method
    folds: Annotated[int, Field(ge=2)] = Options.folds
    test_share: Share | None = Options.test_share
    block_size_m: Positive | None = Options.block_size_m
    by: Names = ()
    ranges: Many[float] = ()
    outlier_sd: Annotated[float, Field(ge=1.5)] = Options.outlier_sd
    drop_outliers: bool = Options.drop_outliers
    precision: Share = Options.precision
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = Options.confidence
    select_first: bool = Options.select_first
    uncertainty: bool = Options.uncertainty


class DesignSettings(Section):
    kind: Annotated[str, one_of(*DESIGNS)] = "purposive"
    cluster: Name | None = None
    stratum: Name | None = None
    weight: Name | None = None


class ClassSettings(Section):
    # Each group's members, which are labels or other groups.
    hierarchy: dict[Name, Names] = Field(default_factory=dict)
    models: dict[Name, Annotated[str, one_of(*CLASSIFIER_NAMES)]] = Field(default_factory=dict)
    compare_flat: bool = True
