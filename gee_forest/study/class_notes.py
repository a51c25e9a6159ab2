"""What a model of classes achieved, and what to beware of, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from gee_forest.errors import InputError, listing
from gee_forest.study.settings import Settings
from gee_forest.study.summary import fit_headline
from gee_forest.validation.comparison import SIGNIFICANCE

FEW_PLOTS = 10
# How far the winning class's mean probability may lie from how often it is right.
OVERCONFIDENCE = 0.1


def require_class_target(settings: Settings, has_classes: bool) -> None:
    """Refuse the keys that a map of amounts would ignore."""
    keys = {
        "[output] min_area_ha": settings.output.min_area_ha,
        "[output] colours": settings.output.colours,
        "[region] exclude_class": settings.region.exclude_class,
    }
    if not has_classes and (given := [key for key, value in keys.items() if value]):
        raise InputError(
            f"Remove {listing(given)}: the target '{settings.plots.target}' holds amounts, not "
            "classes."
        )


def class_facts(summary: Mapping[str, Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    """From validation.json and the facts that any model has."""
    accuracy, kappa = summary["overall_accuracy"], summary["kappa"]
    limits, classes = summary["intervals"]["overall_accuracy"], len(summary["classes"])
    model = facts["model"] + (" in a hierarchy" if summary["nodes"] else "")
    agreement = "undefined" if kappa is None else f"{kappa:.2f}"
    interval = f" ({100 * limits[0]:.0f} to {100 * limits[1]:.0f})" if limits else ""
    score = f"accuracy {100 * accuracy:.1f} %{interval}, kappa {agreement}"
    return {
        "overall_accuracy": accuracy,
        "kappa": kappa,
        "headline": fit_headline(facts, f"{model} of {classes} classes", score),
        "notes": [*_model_notes(summary), *_class_notes(summary)],
    }


def _model_notes(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["overall_accuracy"] <= summary["commonest_share"] + 1e-9:
        yield (
            "On held-out plots the model is right no more often than a map of the commonest class "
            "alone would be. See each class's accuracy before you use it."
        )
    elif (kappa := summary["intervals"]["kappa"]) and kappa[0] <= 0:
        yield "The held-out plots do not show that the model is any better than chance."
    mapped, *others = summary["alternatives"] or [None]
    for one in others:
        is_better = one["overall_accuracy"] > mapped["overall_accuracy"]
        if is_better and one["p_against_mapped"] <= SIGNIFICANCE:
            yield (
                f"The {one['label']} was clearly more accurate on the same folds "
                f"({100 * one['overall_accuracy']:.1f} %) than the model that is mapped."
            )
    if thirds := summary["uncertainty"] and summary["uncertainty"]["thirds"]:
        said = sum(third["mean_probability"] for third in thirds) / len(thirds)
        found = sum(third["accuracy"] for third in thirds) / len(thirds)
        if said - found > OVERCONFIDENCE:
            yield (
                f"The winning class has a probability of {said:.2f} on average, but is right at "
                f"{found:.2f} of held-out plots. Use `probability` only to rank pixels."
            )


def _class_notes(summary: Mapping[str, Any]) -> Iterator[str]:
    classes, untrained = summary["classes"], summary["untrained"]
    if empty := summary["without_plots"]:
        yield f"No usable plot is labelled {listing(empty)}, so the model never predicts that."
    if few := [f"{one['label']} ({one['plots']})" for one in classes if one["plots"] < FEW_PLOTS]:
        yield f"Classes with few plots are learned and scored only roughly: {listing(few, 20)}."
    if untrained:
        yield (
            f"All plots of {listing(untrained)} lie in one fold, whose model could not know the "
            "class, so they count as errors. Add plots of it in other places."
        )
    if untested := [one["label"] for one in classes if not one["observed"]]:
        yield f"No plot of {listing(untested)} was held out, so its accuracy is unknown."
    missed = [one["label"] for one in classes if one["producers_accuracy"] == 0]
    if missed := [label for label in missed if label not in untrained]:
        yield f"No held-out plot of {listing(missed)} was recognised; the map will miss most."
