"""The sections that say how to fit and validate."""

from typing import Annotated

from pydantic import Field

from gee_forest.ensembles.recipes import MODEL_NAMES, SELECTION_NAMES
from gee_forest.study.settings.section import Name, Names, Section, one_of


class ModelSettings(Section):
    name: Annotated[str, one_of(*MODEL_NAMES)] = "auto"
    selection: Annotated[str, one_of(*SELECTION_NAMES)] = "auto"
    parameters: dict[str, bool | int | float | str] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0


class ValidationSettings(Section):
    method: Annotated[str, one_of("k-fold", "leave-one-out", "hold-out")] = "k-fold"
    folds: Annotated[int, Field(ge=2)] = 5
    by: Names = ()
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2


class DesignSettings(Section):
    kind: Annotated[str, one_of("purposive", "random", "systematic")] = "purposive"
    cluster: Name | None = None
    stratum: Name | None = None
    weight: Name | None = None
