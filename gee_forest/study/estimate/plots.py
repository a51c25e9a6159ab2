"""The plots as the estimators take them: field values, held-out predictions and the design."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gee_forest.errors import InputError, listing
from gee_forest.estimation.survey import WHOLE, Design, Sample, in_whole, membership
from gee_forest.estimation.zonal_zones import M2_PER_HA, Zones, centres_in_pixels
from gee_forest.frozen.model import load_model
from gee_forest.plots import status
from gee_forest.plots.output import read_written_csv
from gee_forest.study.inputs import Inputs
from gee_forest.study.refits import Refits
from gee_forest.study.results import Outcome
from gee_forest.study.sample import feature_table, read_samples
from gee_forest.study.steps import MODEL, PREDICTIONS
from gee_forest.study.years import plot_years, written_year

EQUAL_AREA = "EPSG:6933"


class FieldPlots:
    """Every array has an entry for each row of the plot file. `notes` collects cautions."""

    def __init__(self, inputs: Inputs, done: Mapping[str, Outcome]) -> None:
        self.inputs, self.done, self.plots = inputs, done, inputs.plots
        self.samples = read_samples(done["sample"])
        self.is_used = (self.samples["status"] == status.OK).to_numpy()
        self.model = load_model(done["fit"].folder / MODEL)
        self.refits = Refits(inputs, done)
        self.is_probability = inputs.settings.design.kind != "purposive"
        self.notes: list[str] = []

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value that the model has seen."""
        observed = self.plots.target[self.is_used]
        return float(observed.min()), float(observed.max())

    @cached_property
    def features(self) -> pd.DataFrame:
        """The model's features, with categories as codes."""
        return feature_table(self.samples, self.done["sample"].facts)[list(self.model.features)]

    @cached_property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The fractional row and column of each plot's centre, or NaN without coordinates."""
        if self.plots.geometry is None:
            return np.full(len(self.plots), np.nan), np.full(len(self.plots), np.nan)
        return centres_in_pixels(self.plots.geometry, self.inputs.grid)

    @cached_property
    def fitted(self) -> np.ndarray:
        """The final model's predictions."""
        return self.model.predict_pixels(self.features.to_numpy(np.float32).T)

    @cached_property
    def validated(self) -> pd.Series:
        """For the usable plots. A hold-out validation leaves most of them without a value."""
        keys = self.done["sample"].facts["keys"]
        texts = [*keys, "prediction"] if self.plots.has_classes else keys
        saved = read_written_csv(self.done["fit"].folder / PREDICTIONS, text_columns=texts)
        used = self.samples.loc[self.is_used, keys]
        return used.merge(saved, "left", on=keys, validate="1:1")["prediction"].set_axis(used.index)

    @cached_property
    def held_out(self) -> np.ndarray:
        """Predictions by models that did not see the plot, or NaN without all of its features."""
        predicted = self.validated
        if predicted.isna().any() and not self.plots.has_classes:
            predicted = predicted.fillna(pd.Series(self.refits.held_out(), predicted.index))
        predicted = predicted.reindex(self.samples.index)
        # A plot that lacks only features that the model dropped lies on mapped land.
        unseen = ~self.is_used & ~np.isnan(self.fitted)
        return predicted.mask(unseen, self._labelled(self.fitted)).to_numpy()

    def follow_map(self, mapped: np.ndarray, members: csr_array) -> None:
        """A residual corrects the map only if the plot's prediction is made as its pixel's is.

        Their clouds differ if the plot is of another year, or covers several pixels.
        """
        shown, on_land = self._labelled(mapped), in_whole(members) & ~np.isnan(self.pixels[0])
        # The model never saw a plot that was unusable, so there the map itself is held out.
        takes_map = ~self.is_used
        if self.model.classes and self.inputs.settings.output.min_area_ha:
            takes_map |= mapped != self.fitted  # The sieve changed the class.
        self.held_out = np.where(takes_map & pd.notna(shown), shown, self.held_out)
        self.held_out[on_land & np.isnan(mapped)] = np.nan

    def _labelled(self, values: np.ndarray) -> np.ndarray:
        """A map's values as the plot file would give them."""
        if not self.model.classes:
            return values
        labels = {value: label for label, value in self.model.classes.items()}
        return pd.Series(values).map(labels).to_numpy(object)

    @cached_property
    def is_measured(self) -> np.ndarray:
        """Whether a row has a field value and is the one visit of its plot that counts."""
        has_value = ~self.plots.status.isin([status.NO_TARGET, status.REPEATED])
        counts = self.nearest_visits(has_value.to_numpy())
        if others := np.count_nonzero(has_value & ~counts):
            self.notes.append(
                f"One visit of each plot counts in the estimates. {others:,} others, with the same "
                "id or place, serve the model only."
            )
        return counts

    @cached_property
    def _places(self) -> pd.Series:
        """Equal for rows at one place, and missing without coordinates."""
        places = self.plots.geometry
        return pd.Series(None, self.plots.ids.index) if places is None else places.to_wkb(hex=True)

    def nearest_visits(self, among: np.ndarray) -> np.ndarray:
        """Of each plot's visits `among` the rows, the nearest to the map's year, or the last."""
        settings, plots = self.inputs.settings, self.plots
        if plots.dates is None:
            return among
        years, shown = plot_years(settings, plots), settings.output.year or written_year(settings)
        gaps = 0 if years is None or shown is None else np.abs(years - shown)
        visits = pd.DataFrame({"id": plots.ids, "gap": gaps, "date": plots.dates})[among]
        visits = visits.sort_values(["gap", "date"], ascending=[True, False], kind="stable")
        visits = visits[~visits["id"].duplicated() | (visits["id"] == "")]
        # A plot may get a new id at each visit, while subplots may share one place in one year.
        year = visits["date"].str[:4]
        chosen = year.groupby(self._places[visits.index]).transform("first")
        return self.samples.index.isin(visits.index[chosen.isna() | (year == chosen)])

    def in_zones(self, zones: Zones) -> csr_array:
        """The zones' membership of all rows."""
        members, is_unplaced = zones.holding(*self.pixels), np.isnan(self.pixels[0])
        if count := self.is_measured[is_unplaced].sum():
            # If the sample reaches beyond the land, there is no telling on which side these lie.
            counts = in_whole(members)[self.is_measured & ~is_unplaced].all()
            fate = "count in `all`, but in no unit" if counts else "are left out of the estimates"
            self.notes.append(f"Plots without coordinates ({count:,}) {fate}.")
            if counts:
                unplaced = np.flatnonzero(is_unplaced)
                members += membership(np.full_like(unplaced, WHOLE), unplaced, members.shape)
        return members

    def design(self, rows: np.ndarray, stratum_areas: Mapping[str, float] | None) -> Design:
        plots = self.plots
        stratum, cluster, weight = (
            None if column is None else column.to_numpy()[rows]
            for column in (plots.stratum, plots.cluster, plots.weight)
        )
        if cluster is None and (places := self._places[rows]).dropna().duplicated().any():
            cluster = places.to_numpy()  # Subplots or copies, which are not independent.
        return Design(
            kind=self.inputs.settings.design.kind,
            stratum=stratum,
            cluster=cluster,
            weight=weight,
            stratum_areas=stratum_areas,
        )

    def lacks_design(self) -> np.ndarray:
        """Whether a row has no stratum, cluster or weight, though the design names the column."""
        plots = self.plots
        gaps = [one == "" for one in (plots.stratum, plots.cluster) if one is not None]
        gaps += [] if plots.weight is None else [~(plots.weight > 0)]
        return np.any([np.zeros(len(plots), bool), *gaps], axis=0)

    def _note_losses(self, is_inside: np.ndarray) -> None:
        """A blank that stands for no trees would bias a probability sample upwards."""
        settings, ids = self.inputs.settings, self.plots.ids
        is_lost = is_inside & (self.plots.status == status.NO_TARGET)
        is_lost &= ~ids.isin(ids[self.is_measured])
        if is_lost.any() and self.is_probability and not settings.estimate.has_first_phase:
            self.notes.append(
                f"The estimates take the plots without a target ({listing(ids[is_lost], 3)}) to be "
                "like the rest. If they have no trees, give them 0 or a class of their own."
            )

    def _plot_ha(self) -> float:
        """The size of a plot, or 0 if it is not known."""
        settings, places = self.inputs.settings.plots, self.plots.geometry
        drawn_m2 = 0 if places is None else places[self.is_used].to_crs(EQUAL_AREA).area.median()
        given_m2 = np.pi * (settings.radius_m or 0) ** 2 or (settings.side_m or 0) ** 2
        return float(np.nan_to_num(drawn_m2) or given_m2) / M2_PER_HA

    def _tested(self) -> np.ndarray:
        """The held-out plots, which are a random part, and as large a part of the unusable."""
        is_held_out = self.validated.notna()
        chances = np.random.default_rng(self.inputs.settings.model.seed).random(len(self.plots))
        is_tested = chances < is_held_out.mean()
        is_tested[self.is_used] = is_held_out
        if not is_held_out.all():
            self.notes.append(
                f"The areas rest on the {is_held_out.sum():,} plots that were held out. "
                "Cross-validation would use all plots, for narrower intervals."
            )
        return is_tested

    def sample(
        self,
        members: csr_array,
        stratum_areas: Mapping[str, float] | None = None,
        positions: np.ndarray | None = None,
    ) -> Sample:
        """The measured plots. `members` and `positions` are for all rows."""
        is_inside = in_whole(members)
        rows = self.is_measured & (is_inside | self.is_used)
        gaps = rows & self.lacks_design()
        if gaps.any() and self.is_probability:
            raise InputError(
                f"The plots {listing(self.plots.ids[gaps])} lack features but count in the "
                "estimates, so they need their stratum, cluster and weight. Fill them in."
            )
        rows &= ~gaps
        if self.plots.has_classes and self.is_probability:
            rows &= self._tested()
        self._note_losses(is_inside)
        places = self._places[rows].dropna()
        if len(again := places.index[places.duplicated()]) and self.plots.cluster is None:
            self.notes.append(
                f"{len(again):,} plots ({listing(self.plots.ids[again], 3)}) lie on others, so "
                "each place counts as one cluster. Set [plots] date if they are visits."
            )
        if outside := np.count_nonzero(rows & ~is_inside):
            self.notes.append(f"Plots outside the estimated land serve the model only: {outside}.")
        return Sample(
            observed=self.plots.target.to_numpy()[rows],
            predicted=self.held_out[rows],
            members=members[:, rows],
            design=self.design(rows, stratum_areas),
            positions=None if positions is None else positions[rows],
            plot_ha=self._plot_ha(),
            maximum=self.model.limits[1],
        )
