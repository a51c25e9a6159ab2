"""The sections that say how to fit and validate."""

from typing import Annotated

from pydantic import Field, JsonValue

from gee_forest.ensembles.recipes import CLASSIFIER_NAMES, MODEL_NAMES, SELECTION_NAMES
from gee_forest.study.settings.section import Many, Name, Names, Section, one_of
from gee_forest.validation.options import DESIGNS, METHODS, Options

Model = Annotated[str, one_of(*MODEL_NAMES, *CLASSIFIER_NAMES)]
Selection = Annotated[str, one_of(*SELECTION_NAMES)]


class ModelSettings(Section):
    name: Many[Model] = ("auto",)
    selection: Many[Selection] = ("auto",)
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    selection_parameters: dict[str, JsonValue] = Field(default_factory=dict)
    feature_sets: dict[Name, Names] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0


class ValidationSettings(Section, Options):
    # A file may spell the method loosely, and give one cut without brackets.
    method: Annotated[str, one_of(*METHODS)] = "auto"
    ranges: Many[float] = ()
    by: Names = ()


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
