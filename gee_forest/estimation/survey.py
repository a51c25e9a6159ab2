"""What the estimators take, of the land, the plots and the map's points, and what they give.

Positions are rows of metres in any space where straight lines are ground distances. A membership
is a sparse matrix with a row for each unit and a column for each plot or point, which holds 1
where it lies in the unit. Units may overlap.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gee_forest.errors import InputError

WHOLE = 0  # The row of the units that stands for the whole population.


@dataclass(frozen=True, kw_only=True)
class Units:
    """The land that gets estimates. The first row is the whole, and the others are its units."""

    area_ha: np.ndarray  # Of the population's land, mapped or not. NaN gives no total.
    map_mean: np.ndarray | None = None  # Over the mapped part, or NaN. None for a first phase.
    unmapped_ha: np.ndarray | float = 0
    pixels: np.ndarray | float = np.inf  # (Σw)² / Σw² of the shares w of its pixels, mapped or not.
    positions: np.ndarray | None = None  # (units, up to 16, axes): evenly spread, padded with NaN.

    def __len__(self) -> int:
        return len(self.area_ha)


@dataclass(frozen=True, kw_only=True)
class Design:
    """How plots or points were drawn. Each array has an entry for each of them."""

    kind: str = "purposive"  # Or random, or systematic.
    stratum: np.ndarray | None = None
    cluster: np.ndarray | None = None
    weight: np.ndarray | None = None  # Only their ratios matter.
    stratum_areas: Mapping[Any, float] | None = None  # These may stand in for weights.

    @property
    def lacks_weights(self) -> bool:
        """Whether there are strata, but nothing that tells how large they are."""
        is_sized = self.weight is not None or self.stratum_areas
        return not is_sized and self.stratum is not None and len(set(self.stratum)) > 1

    def require_weights(self) -> None:
        if self.lacks_weights:
            raise InputError(
                "The sample has strata, but their sizes are unknown, and estimates depend on them. "
                "Name a column in [design] weight that holds the area each plot stands for (its "
                "stratum's area over the stratum's plots; all 1 if every stratum was sampled "
                "equally densely), or give the strata's areas."
            )


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The plots that have a field value, with features or without."""

    observed: np.ndarray  # Numbers, or labels of classes.
    predicted: np.ndarray  # Held out. NaN or None for a plot without features.
    members: csr_array  # A plot outside the whole only helps to describe the model's errors.
    design: Design = Design()
    positions: np.ndarray | None = None
    plot_ha: float = 0.0  # The size of a plot, if known.
    maximum: float = np.inf  # The ceiling of a share.

    def check(self, units: int) -> None:
        plots = len(self.observed)
        if not plots or pd.isna(self.observed).any():
            raise InputError("An estimate needs plots, each with a field value.")
        if self.members.shape != (units, plots):
            raise InputError(
                f"The plots' membership must have {units} rows, for the whole and each unit, and "
                f"{plots} columns, not the shape {self.members.shape}."
            )
        columns = vars(self) | vars(self.design)
        for name in ("predicted", "positions", "stratum", "cluster"):
            if columns[name] is not None and (count := len(columns[name])) != plots:
                raise InputError(f"There are {plots} plots, but {name} has {count} entries.")


@dataclass(frozen=True, kw_only=True)
class Points:
    """Places where the features are known: a sample of the map's pixels, or a first phase.

    `deviations` is called only if a row is model-based. It returns (refits, points): how each
    refitted model differs from their mean, scaled so that the mean square is the model's variance.
    A shift that a refit shows at the plots as well is left out, as the residuals account for it.
    """

    predicted: np.ndarray  # By the final model. NaN where unmapped.
    members: csr_array
    positions: np.ndarray | None = None
    deviations: Callable[[], np.ndarray] | None = None
    design: Design = Design(kind="random")  # Of a first phase, which includes the plots' places.


@dataclass(frozen=True, kw_only=True)
class ClassAreas:
    """The map's hectares of each class. The first row is the whole, the others are its units."""

    labels: tuple[object, ...]
    mapped_ha: np.ndarray  # (units, classes), as the model predicted.
    unmapped_ha: np.ndarray | float = 0  # (units,)
    painted_ha: np.ndarray | float = 0  # (units, classes), set by a mask and taken as true.


@dataclass(frozen=True)
class Estimates:
    """What the estimators return. For classes, `mean` is a share and `total` is hectares."""

    table: pd.DataFrame  # A row for each row of the units, and class.
    notes: list[str]
    accuracy: pd.DataFrame = field(default_factory=pd.DataFrame)  # Of the whole's mapped classes.


def membership(units: np.ndarray, plots: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """From pairs of a unit and a plot or point, which may be given twice."""
    return csr_array((np.ones(len(units), bool), (units, plots)), shape).astype(float)


def in_whole(members: csr_array) -> np.ndarray:
    return members[[WHOLE]].toarray()[0] != 0
