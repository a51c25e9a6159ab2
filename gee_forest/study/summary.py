"""What the steps found, in words, for the console and the report."""

from collections.abc import Mapping
from typing import Any

from gee_forest.errors import listing
from gee_forest.report.numbers import figure, percent
from gee_forest.study.settings import Settings
from gee_forest.study.years import written_year

Facts = Mapping[str, Any]

FEW_GROUPS = 10
# Even where the plots represent the map, a few pixels in a hundred are outside.
MUCH_OUTSIDE = 0.1


def headline(step: str, facts: Facts, unit: str | None) -> str:
    if "headline" in facts:
        return facts["headline"]
    match step:
        case "sample":
            counts = ", ".join(f"{count:,} {status}" for status, count in facts["statuses"].items())
            total = sum(facts["statuses"].values())
            return f"{total:,} plots ({counts}), {len(facts['features']):,} features"
        case "fit":
            rmse = " ".join(filter(None, [figure(facts["rmse"]), unit]))
            r2 = "undefined" if facts["r2"] is None else f"{facts['r2']:.2f}"
            return fit_headline(facts, facts["model"], f"R² {r2}, RMSE {rmse}")
        case "map":
            pixels = f"{facts['mapped']:,} pixels of {facts['pixel_size_m']:g} m"
            if facts["outside"] is None:
                return pixels
            share = percent(facts["outside"] / facts["mapped"])
            return f"{pixels}, {share} outside the area of applicability"
    return "written"


def fit_headline(facts: Facts, model: str, score: str) -> str:
    features = f"{len(facts['features'])} feature" + "s" * (len(facts["features"]) != 1)
    best = f", best of {facts['candidates']} compared" if facts["candidates"] else ""
    how = f"{facts['method']}, {facts['n']:,} plots"
    return f"{model} on {features}{best}; held-out {score} ({how})"


def cautions(settings: Settings, facts: Mapping[str, Facts]) -> list[str]:
    """What someone should know before relying on the results."""
    notes = [note for step in facts.values() for note in step.get("notes", ())]
    notes += dict.fromkeys(warning for step in facts.values() for warning in step["warnings"])
    notes += _year_cautions(settings, facts["sample"]["years"])
    if gaps := facts["sample"]["gaps"]:
        counts = listing((f"{name} ({count:,})" for name, count in gaps.items()), 5)
        notes.append(f"Plots were left out for cloud or nodata in: {counts}.")
    if "fit" in facts:
        notes += _fit_cautions(settings, facts["fit"])
    if "map" in facts:
        notes += _map_cautions(facts["map"])
        if settings.region.mask is None:
            # The estimates' own note names the key.
            remedy = "" if "estimate" in facts else ' Set [region] mask, if only to "none".'
            notes.append(f"No mask is set, so land that no plot stands for is mapped too.{remedy}")
    elif not settings.has_sources:
        notes.append("There is no map: add [[imagery]] or [[rasters]] that give the predictors.")
    elif not settings.makes_map:
        notes.append("There is no map: add a [region] with the outline of the area to map.")
    return notes


def _year_cautions(settings: Settings, years: list[int]) -> list[str]:
    """`years` are those of the plots that were used."""
    written, notes = written_year(settings), []
    if len(years) > 1:
        notes.append(f"Each plot met the imagery of its own year: {listing(years)}.")
    elif years and years != [written]:
        notes.append(f"The plots date from {years[0]}, but met the imagery of {written}.")
    shown = settings.output.year or written
    if settings.makes_map and shown not in (years if len(years) > 1 else [written]):
        notes.append(
            f"The map shows {shown}, a year whose imagery the model has not seen. The score "
            "leaves out any difference between years."
        )
    return notes


def _fit_cautions(settings: Settings, facts: Facts) -> list[str]:
    notes = []
    if "r2" in facts and (facts["r2"] or 0) <= 0:
        notes.append("On held-out plots the model does no better than their mean. Do not use it.")
    if dropped := facts.get("outliers", {}).get("dropped"):
        notes.append(
            f"The model was fitted without {dropped:,} outliers. If their values are real, the map "
            f"is biased: on held-out plots it is off by {figure(facts['bias'])} on average."
        )
    design, has_sizes = settings.design, settings.design.weight or settings.estimate.has_strata
    if design.kind != "purposive" and design.stratum and not has_sizes:
        notes.append(
            "The scores count all plots alike. If some strata were sampled more densely, give "
            "[design] weight or the strata's areas, or the scores describe only the plots."
        )
    if facts["groups"] < FEW_GROUPS:
        notes.append(
            f"The score rests on {facts['groups']} independent plots or groups of plots, so it "
            "is rough, and its interval may be too narrow."
        )
    distances = facts["distances_m"]
    if distances and settings.makes_map and distances["area"] > 2 * distances["held_out"]:
        notes.append(
            f"The map lies typically {figure(distances['area'])} m from a plot, but validation "
            f"could test only {figure(distances['held_out'])} m. Far from the plots, errors may "
            "be larger than the score and the intervals say."
        )
    if settings.validation.uncertainty and not facts["has_uncertainty"]:
        notes.append(
            f"There are no prediction intervals: {facts['n']} held-out plots are too few. Raise "
            "[validation] test_share, or cross-validate."
        )
    return notes


def _map_cautions(facts: Facts) -> list[str]:
    notes = []
    if (outside := (facts["outside"] or 0) / facts["mapped"]) > MUCH_OUTSIDE:
        notes.append(
            f"{percent(outside)} of the map is unlike any plot. The score and the intervals do "
            "not hold there; see the band `applicable` of uncertainty.tif."
        )
    if unmapped := facts["wanted"] - facts["mapped"]:
        share = percent(unmapped / facts["wanted"])
        notes.append(f"{unmapped:,} pixels ({share}) lack a feature, so the map is empty there.")
    if beyond := facts["region_beyond_rasters"]:
        notes.append(f"{percent(beyond)} of the region lies beyond the rasters and is not mapped.")
    return notes
