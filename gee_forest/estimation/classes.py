"""Areas of classes and the map's accuracy: error-adjusted where the sample allows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee_forest.errors import InputError
from gee_forest.estimation import methods
from gee_forest.estimation.design import Estimate, Layout, Pairs, ratio
from gee_forest.estimation.error_matrix import Partition
from gee_forest.estimation.survey import WHOLE, ClassAreas, Estimates, Sample

MIN_PLOTS = 30
MOST_UNCHECKED = 0.1  # The share of a map that may lie in classes with fewer than two plots.


@dataclass(frozen=True)
class _Plots:
    """Classes are numbers here. The number after the last class stands for unmapped land."""

    field: np.ndarray
    mapped: np.ndarray
    classes: int
    layout: Layout
    follows_map: bool  # Whether there are no strata, or they are the map's classes.
    has_weights: bool

    def partition(self, plots: np.ndarray, sizes: np.ndarray) -> tuple[Partition, str] | None:
        """The best cut of a unit's land, whose hectares by map class are `sizes`."""
        if self.follows_map:
            layout = self.layout
            if not layout.has_clusters:  # Then the parts can serve as strata.
                layout = replace(layout, stratum=self.mapped[np.argsort(layout.cluster)])
            cut = _sampled(plots, self.mapped[plots], sizes, layout)
            unchecked = (sizes - cut.sizes)[:-1].sum()
            if len(cut.plots) and unchecked <= MOST_UNCHECKED * sizes[:-1].sum():
                return cut, methods.ERROR_ADJUSTED
        if not self.has_weights:
            return None
        is_hidden = (self.mapped[plots] == self.classes) & (sizes[-1] > 0)
        halves = np.array([sizes[:-1].sum(), sizes[-1]])
        cut = _sampled(plots, is_hidden.astype(int), halves, self.layout)
        return (cut, methods.SAMPLE_SHARE) if len(cut.plots) else None


def _sampled(plots: np.ndarray, part: np.ndarray, sizes: np.ndarray, layout: Layout) -> Partition:
    """The parts that have land and two clusters. The others get no size."""
    is_sampled = (layout.clusters_in(Pairs(part, plots, len(sizes))) > 1) & (sizes > 0)
    keep = is_sampled[part]
    return Partition(plots[keep], part[keep], sizes * is_sampled, layout)


def estimate_classes(
    areas: ClassAreas, sample: Sample, *, model_based: bool = False, min_plots: int = MIN_PLOTS
) -> Estimates:
    """Each class's area in each unit, and the map's accuracies, with 95 % intervals.

    A purposive sample, a unit with fewer than `min_plots` plots or clusters, and `model_based`
    give pixel counts. A class that only the plots have is added after those of the map.
    """
    sample.check(len(areas.mapped_ha))
    seen = pd.Series([*areas.labels, *sample.observed, *sample.predicted], dtype=object)
    labels = pd.Index(seen.dropna().unique(), dtype=object)
    mapped, hidden, painted = _hectares(areas, len(labels))
    land = mapped.sum(axis=1, keepdims=True) + hidden

    # For each unit and class: hectares, their standard error, and the two limits.
    found = np.full((4, *mapped.shape), np.nan)
    found[0] = np.where(land > 0, ratio(mapped * land, land - hidden), 0)
    method = np.full(mapped.shape, methods.PIXEL_COUNT, dtype=object)
    accuracy, notes = pd.DataFrame(), []
    pairs = Pairs.of(sample.members)
    if sample.design.kind != "purposive" and not model_based:
        plots = _numbered(sample, labels)
        clusters, notes = plots.layout.clusters_in(pairs), plots.layout.notes()
        is_enough = clusters >= min_plots
        is_enough[WHOLE] = clusters[WHOLE] >= min(min_plots, len(plots.layout.stratum) / 2)
        for unit in np.flatnonzero(is_enough):
            sizes = np.r_[mapped[unit], hidden[unit]]
            if chosen := plots.partition(pairs.plot[pairs.unit == unit], sizes):
                cut, method[unit] = chosen
                found[:, unit] = _adjusted(plots, cut, sizes, chosen[1])
                if unit == WHOLE:
                    accuracy = _accuracy(plots, cut, labels)
                    notes += _unseen_notes(plots, cut, labels, mapped[WHOLE])
    if method[WHOLE, 0] == methods.PIXEL_COUNT:
        notes = [methods.METHODS[methods.PIXEL_COUNT].description]

    in_sample = labels.isin(sample.observed) | (mapped[WHOLE] > 0)
    is_mask = ~in_sample & (painted[WHOLE] > 0)
    found[0][:, is_mask], found[1:, :, is_mask], method[:, is_mask] = 0, np.nan, methods.MASK
    found[[0, 2, 3]] += painted
    area = land + painted.sum(axis=1, keepdims=True)
    method[area[:, 0] == 0] = methods.NO_LAND
    ends = dict(zip(("", "_se", "_lower", "_upper"), found, strict=True))
    columns = {
        "row": np.repeat(np.arange(len(mapped)), len(labels)),
        "class": np.tile(labels, len(mapped)),
        "plots": np.repeat(pairs.sum(), len(labels)),
        "mapped_ha": (mapped + painted).ravel(),
        **{f"mean{end}": ratio(one, area).ravel() for end, one in ends.items()},
        **{f"total{end}": one.ravel() for end, one in ends.items()},
        "method": method.ravel(),
    }
    return Estimates(pd.DataFrame(columns), notes, accuracy)


def _hectares(areas: ClassAreas, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mapped, unmapped and painted hectares, with room for the classes that the map lacks."""
    mapped = np.asarray(areas.mapped_ha, float)
    if mapped.ndim != 2 or mapped.shape[1] != len(set(areas.labels)):
        raise InputError("mapped_ha needs a row for each unit and a column for each label.")
    hidden = np.zeros(len(mapped)) + areas.unmapped_ha
    painted = np.zeros(mapped.shape) + areas.painted_ha
    room = (0, 0), (0, classes - mapped.shape[1])
    return np.pad(mapped, room), hidden[:, None], np.pad(painted, room)


def _numbered(sample: Sample, labels: pd.Index) -> _Plots:
    design = sample.design
    field, mapped = (
        labels.get_indexer(pd.Index(one, dtype=object))
        for one in (sample.observed, sample.predicted)
    )
    follows_map = True
    if design.stratum is not None and len(set(design.stratum)) > 1:
        met = pd.DataFrame({"stratum": design.stratum, "mapped": mapped}).drop_duplicates()
        follows_map = met["stratum"].is_unique and met["mapped"].is_unique
    if not follows_map:
        design.require_weights()
    mapped = np.where(mapped < 0, len(labels), mapped)
    layout = Layout.of(design, sample.members)
    return _Plots(field, mapped, len(labels), layout, follows_map, not design.lacks_weights)


def _adjusted(plots: _Plots, cut: Partition, sizes: np.ndarray, method: str) -> np.ndarray:
    """A row each for the hectares of the classes, their standard errors and their limits."""
    is_class = plots.field[cut.plots] == np.arange(plots.classes)[:, None]
    (share, variance, _), margins = cut.areas(is_class)
    # A map class without plots keeps its pixels, of which any share may belong to the others.
    kept = np.zeros(plots.classes)
    if method == methods.ERROR_ADJUSTED:
        kept = (sizes - cut.sizes)[:-1]
    doubt = (kept**2 + (kept @ kept - kept**2) / max(1, plots.classes - 1)) / 3
    # Other land without plots is shared out like the rest, and may be one patch of any class.
    shared = sizes.sum() - kept.sum()
    doubt += (shared - cut.sizes.sum()) ** 2 * np.maximum(share * (1 - share), 0)
    total, se = shared * share + kept, np.sqrt(shared**2 * variance + doubt)
    below, above = np.hypot(shared * margins, Estimate(total, doubt, doubt + np.inf).margin())
    return np.array([total, se, total - below, total + above]).clip(0, sizes.sum())


def _accuracy(plots: _Plots, cut: Partition, labels: pd.Index) -> pd.DataFrame:
    field, mapped = plots.field[cut.plots], plots.mapped[cut.plots]
    classes, is_mapped = np.arange(plots.classes)[:, None], mapped < plots.classes
    # A class whose pixels went unchecked has no producer's accuracy, rather than one of zero.
    is_checked = np.isin(classes, mapped) | ~np.isin(classes, plots.mapped)
    among = np.vstack([is_mapped, mapped == classes, (field == classes) & is_mapped & is_checked])
    measures = ["overall", *["users"] * len(labels), *["producers"] * len(labels)]
    names = pd.Series([None, *labels, *labels], dtype=object)
    values = cut.accuracies(field == mapped, among).T
    table = pd.DataFrame({"measure": measures, "class": names})
    return table.join(pd.DataFrame(values, columns=["estimate", "se", "lower", "upper"]))


def _unseen_notes(plots: _Plots, cut: Partition, labels: pd.Index, mapped: np.ndarray) -> list[str]:
    is_unseen = (mapped > 0) & ~np.isin(np.arange(plots.classes), plots.mapped[cut.plots])
    return [
        f"Too few plots lie where the map shows '{label}' to check that class."
        for label in labels[is_unseen]
    ]
