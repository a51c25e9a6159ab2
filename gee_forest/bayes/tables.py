"""A fitted model's posterior and diagnostics, as the report's tables in the data's own units."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from gee_forest.bayes.design import Design
from gee_forest.bayes.sampler import CHAINS, LEAST_ESS, MOST_RHAT, Diagnostics, Draws, mixing
from gee_forest.errors import listing
from gee_forest.models.base import table

SUMMARY = ["mean", "SD", "2.5 %", "97.5 %"]


def parameters(design: Design, draws: Draws, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The draws of everything but the groups' own effects."""
    *by_factor, population = design.numbers()
    units = design.units()
    coefficients = (draws.coefficients * units)[:, population[:, 0]].T
    coefficients[0] += design.target.mean
    found = list(zip(_effect_names(design.terms, names), coefficients, strict=True))
    for at, (factor, numbers) in enumerate(zip(design.factors, by_factor, strict=True)):
        root, effects = draws.roots[:, at], _effect_names(factor.terms, names)
        sd, by = np.linalg.norm(root, axis=2), f"by {names[factor.column]}"
        for one, effect in enumerate(effects):
            found.append((f"SD of {effect} {by}", sd[:, one] * units[numbers[0, one]]))
        for one, other in combinations(range(factor.width), 2):
            correlation = np.vecdot(root[:, one], root[:, other]) / sd[:, one] / sd[:, other]
            found.append((f"correlation of {effects[one]} and {effects[other]} {by}", correlation))
    return dict(found) | {"residual SD": draws.sigma * design.target.scale}


def posterior(
    design: Design, draws: Draws, names: Sequence[str], omitted: Sequence[str]
) -> dict[str, Any]:
    rows = []
    for name, values in parameters(design, draws, names).items():
        rhat, bulk, _ = mixing(values)
        rows.append([name, *_summary(values), round(rhat, 3), round(bulk)])
    means = listing((f"{names[at]} {design.standard.mean[at]:.4g}" for at in design.terms), 30)
    note = (
        f"Slopes are per unit of their term. Intercepts hold at the terms' means: {means}."
        if design.terms
        else "The model has no terms, only intercepts."
    )
    if omitted:
        note += f" Left out as constant, not selected or in another set: {listing(omitted, 30)}."
    if not design.factors:
        note += " The model has no factor, so it is a plain linear regression."
    note += " If the terms were chosen on these plots, their intervals are too narrow."
    return table("Posterior", ["parameter", *SUMMARY, "R-hat", "effective draws"], rows, note)


def group_effects(
    design: Design,
    draws: Draws,
    names: Sequence[str],
    categories: Mapping[str, Mapping[str, int]],
    min_plots: int,
) -> Iterator[dict[str, Any]]:
    """A table for each factor. Its `intervals` are drawn, with a panel for each effect."""
    coefficients = draws.coefficients * design.units()
    note = (
        "Each is added to the population's intercept or slope. A group that has under "
        f"{min_plots} plots, or none, is predicted by the population, with wider intervals."
    )
    for factor, numbers in zip(design.factors, design.numbers(), strict=False):
        name, rows = names[factor.column], []
        panels: dict[str, list] = {}
        label = {code: label for label, code in categories.get(name, {}).items()}
        for effect, own in zip(_effect_names(factor.terms, names), numbers[:-1].T, strict=True):
            # All groups share the doubt about the population, which would hide how they differ.
            average = np.average(coefficients.T[own], axis=0, weights=factor.counts)
            for code, plots, at in zip(factor.codes, factor.counts, own, strict=True):
                group = label.get(code, f"{code:.9g}")
                rows.append([effect, group, plots, *_summary(coefficients[:, at])])
                mean, _, low, high = _summary(coefficients[:, at] - average)
                panels.setdefault(effect, []).append([f"{group} ({plots})", mean, low, high])
        columns = ["effect", "group", "plots", *SUMMARY]
        caption = (
            f"How each group of {name} differs from the average over all plots: means and 95 % "
            "intervals, with the number of plots in brackets."
        )
        figure = {"intervals": panels, "caption": caption}
        yield table(f"Group effects of {name}", columns, rows, note) | figure


def diagnostics(attempts: Sequence[Diagnostics]) -> dict[str, Any]:
    rows = [
        [
            "used" if one.converged else "discarded",
            one.acceptance,
            one.draws,
            round(one.rhat, 3),
            *np.nan_to_num([one.bulk_ess, one.tail_ess]).round().astype(int),
            one.divergences,
        ]
        for one in attempts
    ]
    columns = ["attempt", "target acceptance", "draws", "largest R-hat"]
    columns += ["fewest effective draws", "the same in the tails", "divergences"]
    note = (
        f"{CHAINS} chains. Every fit, also in validation, needs R-hat of at most {MOST_RHAT}, "
        f"{LEAST_ESS} effective draws and no divergence."
    )
    return table("Sampler diagnostics", columns, rows, note)


def _effect_names(terms: Sequence[int], names: Sequence[str]) -> list[str]:
    return ["intercept", *(f"{names[column]} slope" for column in terms)]


def _summary(values: np.ndarray) -> list[float]:
    limits = np.quantile(values, [0.025, 0.975])
    return [float(values.mean()), float(values.std(ddof=1)), *limits.tolist()]
